//! A Windows job object, which takes the place of a process group.

use std::io;
use std::process::{Command, ExitStatus};

use process_wrap::std::{ChildWrapper, CommandWrap, JobObject};

use crate::model::BestEffort;

const ENDED: &str = "it has ended already";

/// A program and every process that it starts. Dropping it kills them all.
pub(super) struct Group(Box<dyn ChildWrapper>);

impl Group {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        CommandWrap::from(command).wrap(JobObject).spawn().map(Self)
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.inner_mut().try_wait()
    }

    /// Windows has nothing like `SIGTERM`, so this kills the processes at once.
    pub(super) fn ask_to_stop(&mut self) {
        self.0.start_kill().best_effort(ENDED);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.start_kill().best_effort(ENDED);
        self.0.inner_mut().wait().best_effort(ENDED);
    }
}
