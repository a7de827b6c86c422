//! Reads the log of a job while it runs. The store gets a log only when its attempt has ended.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use nightwheel_build::WorkFolder;
use nightwheel_build::config::Config;
use nightwheel_core::Pattern;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The log, in the work folder, of a job that some process is running.
pub struct RunningLog {
    log: File,
    /// The file that the job's workspace keeps locked.
    lock: PathBuf,
}

impl RunningLog {
    /// Returns the newest log of a running job whose id matches, if there is one.
    pub fn find(config: &Config, job: &Pattern) -> io::Result<Option<Self>> {
        let entries = match fs_err::read_dir(config.work.logs()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let mut paths = entries
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        for path in paths.iter().rev() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let Some(id) = WorkFolder::job_of_log(&name) else {
                continue;
            };
            let lock = config.work.workspace_lock(id);
            if job.matches(id)
                && is_locked(&lock)
                && let Ok(log) = File::open(path)
            {
                return Ok(Some(Self { log, lock }));
            }
        }
        Ok(None)
    }

    /// Calls `show` with each line, until the job has ended.
    pub fn follow(self, mut show: impl FnMut(&str)) -> io::Result<()> {
        let mut reader = BufReader::new(self.log);
        let mut line = Vec::new();
        loop {
            let has_ended = !is_locked(&self.lock);
            while reader.read_until(b'\n', &mut line)? > 0 && (has_ended || line.ends_with(b"\n")) {
                show(&String::from_utf8_lossy(&line));
                line.clear();
            }
            if has_ended {
                return Ok(());
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn is_locked(path: &std::path::Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
