//! Stands in for a Service: hands each TCP connection to the next replica.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

/// Returns the URL to register. It serves until the test process ends.
pub fn balance(ports: Vec<u16>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut turns = ports.iter().cycle();
        for client in listener.incoming().flatten() {
            let connect = |port: &u16| TcpStream::connect(("127.0.0.1", *port)).ok();
            if let Some(replica) = turns.by_ref().take(ports.len()).find_map(connect) {
                pipe(&client, &replica);
                pipe(&replica, &client);
            }
        }
    });
    url
}

fn pipe(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
