//! Background processes, and waiting for what they do.

use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Long enough for a cron minute and a restart on a busy machine.
const MAX_WAIT: Duration = Duration::from_secs(150);

/// A background process. Dropping it sends SIGKILL, so it never outlives its test.
pub(crate) struct Process(pub(super) Child);

impl Process {
    pub(crate) fn send_sigterm(&self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
    }

    /// Sends SIGTERM, and returns the exit code.
    pub(crate) fn terminate(&mut self) -> Option<i32> {
        self.send_sigterm();
        self.wait()
    }

    /// Sends SIGKILL, as a crash would.
    pub(crate) fn kill(self) {
        drop(self);
    }

    /// Returns the exit code, or `None` if a signal ended the process.
    pub(crate) fn wait(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }

    /// Like [`Self::wait`], but fails the test if the process hangs.
    #[track_caller]
    pub(crate) fn wait_with_timeout(&mut self) -> Option<i32> {
        eventually("the process ends", || self.0.try_wait().unwrap().is_some());
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The process may have ended already.
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Polls until `condition` is true, and fails the test if that takes too long.
#[track_caller]
pub(crate) fn eventually(description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < MAX_WAIT,
            "timed out waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Whether the process exists and is not a zombie.
pub(crate) fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

/// Kills the process whose id a test's own script has written to `file`.
pub(crate) fn kill_process_of(file: &Path) {
    let number = std::fs::read_to_string(file)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    kill_process(Pid::from_raw(number).unwrap(), Signal::KILL).unwrap();
}

/// Kills the processes whose working folder is `folder`: those that a test's server has detached from itself.
pub(crate) fn kill_processes_in(folder: &Path) {
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        if std::fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd == folder)
            && let Ok(number) = entry.file_name().to_string_lossy().parse()
            && let Some(pid) = Pid::from_raw(number)
        {
            // The process may have ended already.
            kill_process(pid, Signal::KILL).ok();
        }
    }
}
