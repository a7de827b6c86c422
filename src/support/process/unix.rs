//! A process group, led by a guard that ends the group when this process dies, even by `kill -9`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::model::BestEffort;

const ENDED: &str = "it has ended already";

/// Only this process holds the guard's input open, so its death ends the `read`.
const GUARD: &str = "trap '' TERM INT HUP; read _; kill -s KILL 0";

pub(super) struct Group {
    /// While it is not reaped, no other group can get its id.
    guard: Child,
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
        group.child = Some(
            command
                .process_group(group.guard.id().cast_signed())
                .spawn()?,
        );
        Ok(group)
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.as_mut().map_or(Ok(None), Child::try_wait)
    }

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
