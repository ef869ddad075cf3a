//! What a worker gives up before it reads its first order. None of it takes a privilege, and none can be undone.

use std::error::Error;
use std::os::fd::RawFd;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::script;

/// For the engine, the compiled scripts and one call's reply.
const HEADROOM: u64 = 24 << 20;

/// The most memory that a worker may hold for a run with this `limits.memory`. The allocator wastes some.
pub fn hard_limit(memory: u64) -> u64 {
    memory + memory / 4 + HEADROOM
}

/// Must come before any thread is started, since Landlock binds only the calling thread and its offspring.
pub fn restrict(memory: u64) -> Result<(), String> {
    #[cfg(target_os = "linux")]
    linux::forbid_files_if_possible();
    // The kernel counts the script's stack as data, used or not.
    let data = hard_limit(memory) + script::stack_size(memory) as u64;
    for (resource, most) in [(Resource::Data, data), (Resource::Core, 0), (Resource::Fsize, 0), (Resource::Nofile, 0)] {
        let limit = Rlimit { current: Some(most), maximum: Some(most) };
        setrlimit(resource, limit).map_err(|error| format!("its limit {resource:?} can't be set: {error}"))?;
    }
    Ok(())
}

/// Binds every thread.
pub fn filter_calls(socket: RawFd) -> Result<(), String> {
    apply_filter(socket).map_err(|error| format!("it needs seccomp, which this system doesn't allow: {error}"))
}

#[cfg(target_os = "linux")]
fn apply_filter(socket: RawFd) -> Result<(), Box<dyn Error>> {
    Ok(seccompiler::apply_filter_all_threads(&linux::allow_list(socket)?)?)
}

#[cfg(not(target_os = "linux"))]
fn apply_filter(_: RawFd) -> Result<(), Box<dyn Error>> {
    Err("only Linux has it".into())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;

    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, Scope};
    use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
    use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

    use super::*;

    /// These touch nothing outside the process.
    const HARMLESS: [i64; 17] = [
        libc::SYS_brk,
        libc::SYS_munmap,
        libc::SYS_mremap,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_sched_yield,
        libc::SYS_clock_gettime,
        libc::SYS_clock_nanosleep,
        libc::SYS_restart_syscall,
        libc::SYS_getrandom,
        libc::SYS_getpid,
        libc::SYS_gettid,
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigreturn,
        libc::SYS_sigaltstack,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];

    /// The allow-list already forbids all this, so a kernel without Landlock is no reason to stop.
    pub fn forbid_files_if_possible() {
        let rules = Ruleset::default().handle_access(AccessFs::from_all(ABI::V6));
        let rules = rules.and_then(|rules| rules.handle_access(AccessNet::from_all(ABI::V6)));
        let _ = rules.and_then(|rules| rules.scope(Scope::from_all(ABI::V6))?.create()?.restrict_self());
    }

    /// Any other call fails with EPERM. Libraries look for optional files, such as time zones, and must not die of that.
    pub fn allow_list(socket: RawFd) -> Result<BpfProgram, Box<dyn Error>> {
        let argument =
            |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
        let is_not_code = || argument(2, MaskedEq(libc::PROT_EXEC as u64), 0);
        let is_no_file = argument(3, MaskedEq(libc::MAP_ANONYMOUS as u64), libc::MAP_ANONYMOUS)?;
        let mut calls = BTreeMap::from(HARMLESS.map(|call| (call, Vec::new())));
        for (call, conditions) in [
            (libc::SYS_read, vec![argument(0, Eq, libc::STDIN_FILENO)?]),
            (libc::SYS_read, vec![argument(0, Eq, socket)?]),
            (libc::SYS_write, vec![argument(0, Eq, socket)?]),
            (libc::SYS_recvfrom, vec![argument(0, Eq, socket)?]),
            (libc::SYS_sendto, vec![argument(0, Eq, socket)?]),
            (libc::SYS_mmap, vec![is_not_code()?, is_no_file]),
            (libc::SYS_mprotect, vec![is_not_code()?]),
            // This is how it aborts when its memory runs out.
            (libc::SYS_tgkill, vec![argument(0, Eq, std::process::id().try_into()?)?]),
        ] {
            calls.entry(call).or_default().push(SeccompRule::new(conditions)?);
        }
        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        Ok(SeccompFilter::new(calls, refusal, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()?)
    }

    #[cfg(test)]
    mod tests {
        use std::io::{ErrorKind, Read, Write};
        use std::net::{TcpListener, TcpStream};
        use std::os::fd::AsRawFd;
        use std::os::unix::net::UnixStream;

        use rustix::process::{getpid, test_kill_process};

        use super::*;

        #[test]
        fn the_allow_list_leaves_a_thread_its_socket_and_nothing_else() {
            let (mut own, mut daemon) = UnixStream::pair().unwrap();
            let (mut foreign, _other_end) = UnixStream::pair().unwrap();
            let mut inherited = tempfile::tempfile().unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let confined = || {
                seccompiler::apply_filter(&allow_list(own.as_raw_fd()).unwrap()).unwrap();
                own.write_all(b"a").unwrap();
                [
                    std::fs::read("Cargo.toml").map(drop),
                    inherited.read(&mut [0]).map(drop),
                    foreign.write_all(b"a"),
                    TcpStream::connect(address).map(drop),
                    std::process::Command::new("true").status().map(drop),
                    test_kill_process(getpid()).map_err(Into::into),
                    setrlimit(Resource::Core, rustix::process::Rlimit { current: Some(0), maximum: None })
                        .map_err(Into::into),
                ]
            };
            let attempts = std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
            assert_eq!(
                attempts.map(|attempt| attempt.map_err(|error| error.kind())),
                [Err(ErrorKind::PermissionDenied); 7]
            );
            assert_eq!(daemon.read(&mut [0; 2]).unwrap(), 1);
        }
    }
}
