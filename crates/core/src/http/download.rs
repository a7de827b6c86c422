//! Downloads that resume after a broken connection or a killed run, and check their digest.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::error::{Error, with_causes};
use crate::retry::{MAX_TRIES, backoff};
use crate::{BestEffort, Cancel, Digest, files};

const BUFFER_SIZE: usize = 256 << 10;

/// What a download is checked against.
#[derive(Clone, Copy)]
pub struct Expected {
    /// With none, nothing that an earlier call left is used.
    pub sha256: Option<Digest>,
    /// The download stops as soon as it has more bytes than this.
    pub max_size: u64,
}

/// Downloads to `path` from a source that `open` streams from any offset. `origin` names the
/// source in errors.
///
/// The bytes go to `path.part`, from which a later call resumes. `path` appears only once it has
/// the `expected` digest. An error from `open` is final, because `open` does its own retries.
pub fn download<E: From<Error>>(
    path: &Path,
    expected: Digest,
    origin: &str,
    cancel: &Cancel,
    open: impl Fn(u64) -> Result<Box<dyn Read + Send>, E>,
) -> Result<(), E> {
    let expected = Expected {
        sha256: Some(expected),
        max_size: u64::MAX,
    };
    download_if_matching(path, expected, origin, cancel, open)
}

/// Like [`download`], for a source that may state no digest, or send too much.
pub fn download_if_matching<E: From<Error>>(
    path: &Path,
    Expected {
        sha256: expected,
        max_size,
    }: Expected,
    origin: &str,
    cancel: &Cancel,
    open: impl Fn(u64) -> Result<Box<dyn Read + Send>, E>,
) -> Result<(), E> {
    let open = |offset| -> Result<Box<dyn Read + Send>, E> {
        let room = max_size.saturating_add(1).saturating_sub(offset);
        Ok(Box::new(open(offset)?.take(room)))
    };
    let mut partial = Partial::open(path).map_err(Error::Io)?;
    if expected.is_none() {
        partial.clear().map_err(Error::Io)?;
    }
    let is_resumed = partial.length > 0;
    let mut actual = partial.complete(origin, cancel, open)?;
    if Some(actual) != expected && is_resumed {
        // The bytes that an earlier run left may have been those of another file.
        partial.clear().map_err(Error::Io)?;
        actual = partial.complete(origin, cancel, open)?;
    }
    let is_too_long = partial.length > max_size;
    let partial_path = partial.close();
    if is_too_long {
        fs_err::remove_file(partial_path).map_err(Error::Io)?;
        let url = origin.to_owned();
        return Err(E::from(Error::TooLong { url, max_size }));
    }
    if let Some(expected) = expected.filter(|expected| *expected != actual) {
        fs_err::remove_file(partial_path).map_err(Error::Io)?;
        return Err(E::from(Error::WrongDigest {
            url: origin.to_owned(),
            expected,
            actual,
        }));
    }
    files::rename(partial_path.as_ref(), path).map_err(Error::Io)?;
    Ok(())
}

/// The `.part` file of a download, positioned at its end.
struct Partial {
    path: PathBuf,
    file: fs_err::File,
    length: u64,
}

/// How a stream ended.
enum StreamEnd {
    Complete,
    Broken(io::Error),
}

impl Partial {
    fn open(target: &Path) -> io::Result<Self> {
        let path = target.with_added_extension("part");
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .read(true)
            .write(true)
            .open(&path)?;
        let length = file.seek(io::SeekFrom::End(0))?;
        Ok(Self { path, file, length })
    }

    /// Appends the rest of the source, and returns the digest of the whole file. Progress resets
    /// the count of failures, so a large file gets through a link that breaks often.
    fn complete<E: From<Error>>(
        &mut self,
        origin: &str,
        cancel: &Cancel,
        open: impl Fn(u64) -> Result<Box<dyn Read + Send>, E>,
    ) -> Result<Digest, E> {
        let mut failures = 0;
        loop {
            let offset = self.length;
            let mut stream = open(offset).inspect_err(|_| self.remove_if_empty())?;
            let end = self.append(&mut stream, cancel).map_err(Error::Io)?;
            let StreamEnd::Broken(error) = end else {
                let (digest, _) = Digest::of_file(&self.path).map_err(Error::Io)?;
                return Ok(digest);
            };
            if self.length > offset {
                failures = 0;
            }
            failures += 1;
            if failures == MAX_TRIES {
                return Err(E::from(Error::Unreachable {
                    url: origin.to_owned(),
                    cause: with_causes(&error),
                }));
            }
            std::thread::sleep(backoff(failures));
        }
    }

    /// Appends all that `stream` has. An error is a local failure or the cancellation.
    fn append(&mut self, stream: &mut dyn Read, cancel: &Cancel) -> io::Result<StreamEnd> {
        let mut buffer = vec![0; BUFFER_SIZE];
        loop {
            let result = stream.read(&mut buffer);
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let count = match result {
                Ok(0) => return Ok(StreamEnd::Complete),
                Ok(count) => count,
                Err(error) => return Ok(StreamEnd::Broken(error)),
            };
            self.file.write_all(&buffer[..count])?;
            self.length += count as u64;
        }
    }

    fn clear(&mut self) -> io::Result<()> {
        self.length = 0;
        self.file.set_len(0)?;
        self.file.rewind()
    }

    fn remove_if_empty(&self) {
        if self.length == 0 {
            fs_err::remove_file(&self.path).best_effort("the download's own error matters more");
        }
    }

    /// Closes the file, so that Windows can rename it, and returns its path.
    fn close(self) -> PathBuf {
        self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTENT: &[u8] = b"0123456789";

    /// Downloads `CONTENT` where an earlier run left `leftover`. Returns the offsets requested.
    fn offsets_after(leftover: &str) -> Vec<u64> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        std::fs::write(folder.path().join("file.part"), leftover).unwrap();
        let offsets = std::cell::RefCell::new(Vec::new());
        let open = |offset: u64| -> Result<Box<dyn Read + Send>, Error> {
            offsets.borrow_mut().push(offset);
            Ok(Box::new(&CONTENT[usize::try_from(offset).unwrap()..]))
        };
        download(&path, Digest::of(CONTENT), "test", &Cancel::default(), open).unwrap();
        assert_eq!(std::fs::read(path).unwrap(), CONTENT);
        offsets.into_inner()
    }

    #[test]
    fn a_download_resumes_where_an_earlier_run_stopped() {
        assert_eq!(offsets_after("0123"), [4]);
    }

    #[test]
    fn a_leftover_of_another_file_is_discarded() {
        assert_eq!(offsets_after("abcd"), [4, 0]);
    }
}
