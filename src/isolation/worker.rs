//! The worker's side: it carries out one order at a time, until the daemon goes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Instant;

use super::confine;
use super::messages::{self, Answer, Compiled, Greeting, Order, RunOrder, Source, Step};
use crate::effect::{Effect, Handler, Note, Reply};
use crate::fault::{ErrorKind, Fault};
use crate::run::{Deadline, RunError};
use crate::script::{self, Outcome, Program, SharedMemory, Terms};

type Socket = Rc<RefCell<BufReader<UnixStream>>>;

/// `memory` is the `limits.memory` of all its runs. Standard output is the socket.
pub fn serve(memory: u64) -> io::Result<()> {
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let restricted = confine::restrict(memory);
    script::thread("script", memory).spawn(move || {
        let greeting = restricted.and_then(|()| confine::filter_calls(socket.as_raw_fd()));
        let _ = follow_orders(&Rc::new(RefCell::new(BufReader::new(socket))), greeting, memory);
        std::process::exit(1);
    })?;
    // Nothing comes in here. It closes when the daemon ends, however that happens and whatever the script is doing.
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn follow_orders(socket: &Socket, greeting: Greeting, memory: u64) -> io::Result<()> {
    messages::write(socket.borrow_mut().get_mut(), &greeting)?;
    greeting.map_err(io::Error::other)?;
    let mut programs = HashMap::new();
    loop {
        let order = messages::read_from_daemon(&mut *socket.borrow_mut())?;
        match order {
            Order::Compile(source) => messages::write(socket.borrow_mut().get_mut(), &compile(&source))?,
            Order::Run(order) => {
                let outcome = run(socket, order, &mut programs, memory);
                let cause = outcome.as_ref().err().and_then(|error| error.cause);
                messages::write(socket.borrow_mut().get_mut(), &Step::End(outcome, cause))?;
            }
        }
    }
}

fn compile(source: &Source) -> Compiled {
    match script::compile_here(&source.outline, &source.scripts) {
        Ok(program) => Compiled { files: program.files(), problems: program.warnings().into() },
        Err(problems) => Compiled { files: Vec::new(), problems },
    }
}

fn run(
    socket: &Socket,
    order: RunOrder,
    programs: &mut HashMap<u64, Program>,
    memory: u64,
) -> Result<Outcome, RunError> {
    let RunOrder { id, source, event, timeout, time_left, dry_run, ownership, params } = order;
    let deadline = Deadline::under_way(timeout, time_left);
    programs.extend(source.and_then(|source| Some((id, script::compile_here(&source.outline, &source.scripts).ok()?))));
    let program = programs.get(&id).ok_or_else(|| Fault::new(ErrorKind::Script, "the script no longer compiles"))?;
    let daemon = Daemon { socket: socket.clone(), deadline: deadline.clone(), held_bytes: Cell::new(0) };
    let terms = Terms { memory, shared_memory: Some(Rc::new(daemon.clone())), deadline, dry_run, ownership };
    script::run(program, &event, &params, terms, Rc::new(RefCell::new(daemon)))
}

/// Stands in for the guard, and for the memory that runs share.
#[derive(Clone)]
struct Daemon {
    socket: Socket,
    deadline: Deadline,
    held_bytes: Cell<usize>,
}

impl Daemon {
    fn ask(&self, step: &Step) -> Result<Reply, Fault> {
        let mut socket = self.socket.borrow_mut();
        let answer = messages::write(socket.get_mut(), step).and_then(|()| messages::read_from_daemon(&mut *socket));
        let Answer { reply, held_bytes, time_left } =
            answer.map_err(|error| Fault::new(ErrorKind::Cancelled, format!("the daemon didn't answer: {error}")))?;
        self.held_bytes.set(held_bytes);
        self.deadline.excuse((Instant::now() + time_left).saturating_duration_since(self.deadline.at()));
        reply
    }
}

impl Handler for Daemon {
    fn handle(&mut self, effect: &mut Effect) -> Result<Reply, Fault> {
        let cause = if let Effect::Note(Note::Fail(error)) = effect { error.cause } else { None };
        let step = Step::Effect(std::mem::replace(effect, Effect::Now), cause);
        let reply = self.ask(&step);
        if let Step::Effect(lent, _) = step {
            *effect = lent;
        }
        reply
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes.get()
    }
}

impl SharedMemory for Daemon {
    fn resize(&self, bytes: usize) -> Result<(), Fault> {
        self.ask(&Step::Grow(bytes)).map(drop)
    }
}
