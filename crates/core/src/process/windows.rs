//! A Windows job object, which takes the place of a process group.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;

use process_wrap::std::{ChildWrapper, CommandWrap, CommandWrapper, CreationFlags, JobObject};
use win32job::{ExtendedLimitInfo, Job};
use windows::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::BestEffort;

const ENDED: &str = "it has ended already";

/// A program and every process that it starts. Dropping it kills them all.
pub(super) struct Group {
    child: Box<dyn ChildWrapper>,
    _guard: Guard,
}

/// A second job object, whose processes Windows kills when nightwheel dies, however that happens.
/// The one that `process_wrap` makes can only be ended by a call.
#[derive(Debug, Clone)]
struct Guard(Arc<Job>);

impl CommandWrapper for Guard {
    /// The process is still suspended here, so it has started no others.
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let result = self.0.assign_process(child.as_raw_handle() as isize);
        if result.is_err() {
            child.kill().best_effort(ENDED);
        }
        Ok(result?)
    }
}

impl Group {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        let guard = Guard(Arc::new(job));
        // With a console of its own, the program gets no Ctrl-C that is meant for nightwheel, and it
        // cannot change the code page of another job.
        let child = CommandWrap::from(command)
            .wrap(CreationFlags(CREATE_NO_WINDOW))
            .wrap(guard.clone())
            .wrap(JobObject)
            .spawn()?;
        Ok(Self {
            child,
            _guard: guard,
        })
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.inner_mut().try_wait()
    }

    /// Windows has nothing like `SIGTERM`, so this kills the processes at once.
    pub(super) fn ask_to_stop(&mut self) {
        self.child.start_kill().best_effort(ENDED);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.child.start_kill().best_effort(ENDED);
        self.child.inner_mut().wait().best_effort(ENDED);
    }
}
