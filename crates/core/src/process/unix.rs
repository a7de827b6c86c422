//! A Unix process group. Its leader is a guard process, which kills the group when nightwheel dies,
//! even by `kill -9`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::BestEffort;

const ENDED: &str = "it has ended already";

/// The guard's script. Only nightwheel holds its input open, so the `read` ends when nightwheel does.
const GUARD: &str = "trap '' TERM INT HUP; read _; kill -s KILL 0";

/// A program and every process that it starts. Dropping it kills them all.
pub(super) struct Group {
    /// Until the guard is reaped, no other group can be given this group's id.
    guard: Child,
    /// `None` only while it is being started, so that a failure to start still reaps the guard.
    child: Option<Child>,
}

impl Group {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard
            .args(["-c", GUARD])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        let mut group = Self {
            guard: guard.spawn()?,
            child: None,
        };
        command.process_group(group.guard.id().cast_signed());
        group.child = Some(command.spawn()?);
        Ok(group)
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.as_mut().map_or(Ok(None), Child::try_wait)
    }

    /// Sends `SIGTERM` to the whole group.
    pub(super) fn ask_to_stop(&mut self) {
        kill_process_group(Pid::from_child(&self.guard), Signal::TERM).best_effort(ENDED);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.guard), Signal::KILL).best_effort(ENDED);
        self.guard.wait().best_effort(ENDED);
        if let Some(child) = &mut self.child {
            // It may have left the group.
            child.kill().best_effort(ENDED);
            child.wait().best_effort(ENDED);
        }
    }
}
