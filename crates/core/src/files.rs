//! File operations that Windows, or NFS, is stricter about than a local Unix file system.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use backon::BlockingRetryable;

use crate::{BestEffort, retry};

/// With these, the delays add up to between 6 and 13 seconds.
const MAX_TRIES_WHILE_IN_USE: u32 = 8;

/// `ERROR_ACCESS_DENIED`, `ERROR_SHARING_VIOLATION` and `ERROR_LOCK_VIOLATION`.
const WINDOWS_IN_USE: [i32; 3] = [5, 32, 33];

/// Opens or creates a file that is to be locked, and sets its time, which says when it was last used.
///
/// Windows locks no file that is open only for appending, and NFS none that is open only for reading.
pub fn open_lock(path: &Path) -> io::Result<File> {
    let mut options = fs_err::OpenOptions::new();
    let file = options
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?
        .into_file();
    file.set_modified(SystemTime::now())
        .best_effort("only its owner may set a file's time");
    Ok(file)
}

/// Runs an operation on `path`. Windows refuses to replace or remove a file that another program has
/// open, as a web server or a virus scanner briefly does, so there the operation is retried.
pub fn when_not_in_use<T>(
    verb: &str,
    path: &Path,
    operation: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let is_in_use = |error: &io::Error| {
        cfg!(windows)
            && error
                .raw_os_error()
                .is_some_and(|code| WINDOWS_IN_USE.contains(&code))
    };
    let result = operation
        .retry(retry::delays(MAX_TRIES_WHILE_IN_USE))
        .when(is_in_use)
        .call();
    result.map_err(|error| {
        let guess = if is_in_use(&error) {
            "; another program may have it open"
        } else {
            ""
        };
        io::Error::new(
            error.kind(),
            format!("failed to {verb} `{}`: {error}{guess}", path.display()),
        )
    })
}

/// Renames a file or folder, and replaces a file that is at `to`.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    when_not_in_use("put in place", to, || std::fs::rename(from, to))
}

/// Returns why Windows cannot have a file of this relative path, if that is so. It would not always
/// refuse: `aux.h` opens a device, `a:b` a hidden stream of `a`, and `a.` the file `a`.
pub fn windows_objection(path: &str) -> Option<String> {
    path.split(['/', '\\']).find_map(|name| {
        let stem = name
            .split('.')
            .next()
            .unwrap_or(name)
            .trim_end()
            .to_uppercase();
        let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
        let is_port = port
            .is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number));
        if is_port || ["CON", "PRN", "AUX", "NUL"].contains(&stem.as_str()) {
            Some(format!("Windows reserves the name `{name}` for a device"))
        } else if name.contains(|c: char| c.is_ascii_control() || r#"<>:"|?*"#.contains(c)) {
            Some(format!(
                "Windows forbids a character of the name `{}`",
                name.escape_debug()
            ))
        } else if name != "." && name.ends_with(['.', ' ']) {
            Some(format!(
                "Windows drops the dot or space at the end of `{name}`"
            ))
        } else {
            None
        }
    })
}

/// Fails if this machine cannot have a file of this relative path.
pub fn check_name(path: &str) -> io::Result<()> {
    match cfg!(windows).then(|| windows_objection(path)).flatten() {
        Some(objection) => Err(io::Error::new(io::ErrorKind::InvalidFilename, objection)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_objects_to_devices_streams_and_trailing_dots() {
        for path in [
            "include/aux.h",
            "NUL",
            "a/com1.tar.gz/b",
            "a:b",
            "a./b",
            "a ",
            "what?",
        ] {
            assert!(windows_objection(path).is_some(), "{path}");
        }
        for path in ["auxiliary.h", "com10", "./a/.b", "a+b/é.txt", "console/com"] {
            assert_eq!(windows_objection(path), None, "{path}");
        }
    }
}
