//! Applies a recipe's patches with `git apply`, which also works outside a repository.

use std::path::Path;

use nightwheel_core::Cancel;

use super::command::Git;
use crate::source::Error;

/// Applies a patch to `folder`. If it does not apply as it is, it is tried with Unix line endings,
/// because a patch that was checked out on Windows has gained CRLF.
pub(crate) fn apply_patch(patch: &Path, folder: &Path, cancel: &Cancel) -> Result<(), Error> {
    let git = Git::new(folder, cancel);
    let apply = |path: &Path| git.run(&["apply", "--whitespace=nowarn", &path.to_string_lossy()]);
    let Err(first_error) = apply(patch) else {
        return Ok(());
    };
    let converted = tempfile::NamedTempFile::new_in(folder)?;
    fs_err::write(converted.path(), to_unix_text(&fs_err::read(patch)?))?;
    if apply(converted.path()).is_ok() {
        return Ok(());
    }
    // The first error is the one about the file that the user has.
    let Error::Git { output, .. } = first_error else {
        return Err(first_error);
    };
    let name = patch.file_name().unwrap_or_default();
    Err(Error::Patch {
        patch: name.to_string_lossy().into_owned(),
        output,
    })
}

/// Drops a UTF-8 byte order mark, and turns CRLF into LF. It works on bytes, because a patch has
/// the encoding of the files that it changes, and decoding would damage any that is not UTF-8.
fn to_unix_text(bytes: &[u8]) -> Vec<u8> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let mut converted = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if let Some(content) = line.strip_suffix(b"\r\n") {
            converted.extend(content);
            converted.push(b'\n');
        } else {
            converted.extend(line);
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_byte_order_mark_and_the_line_endings_change() {
        let converted = to_unix_text(b"\xef\xbb\xbf+caf\xe9\r\n-a\rb\n end");
        assert_eq!(converted, b"+caf\xe9\n-a\rb\n end");
    }
}
