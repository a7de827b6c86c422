//! Wheels for tests, written without nightwheel's own code.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::project::Project;

/// One file in a zip archive.
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Member {
    pub(crate) fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.to_owned(),
            bytes: bytes.into(),
        }
    }
}

/// Returns a zip archive whose members are executable and not compressed.
pub(crate) fn zip(members: &[Member]) -> Vec<u8> {
    let options = zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .unix_permissions(0o755);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for member in members {
        zip.start_file(&member.name, options).unwrap();
        zip.write_all(&member.bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Adds `METADATA`, `WHEEL` and `RECORD` to `members`, so that they make a valid wheel.
///
/// `more_metadata` goes at the end of `METADATA`.
pub(crate) fn with_dist_info(
    file_name: &str,
    mut members: Vec<Member>,
    more_metadata: &str,
) -> Vec<Member> {
    let parts: Vec<_> = file_name.trim_end_matches(".whl").split('-').collect();
    let name = parts[0];
    let version = parts[1];
    let tag = parts[parts.len() - 3..].join("-");
    let dist_info = format!("{name}-{version}.dist-info");

    let metadata = format!(
        r"Metadata-Version: 2.1
Name: {name}
Version: {version}
{more_metadata}"
    );
    members.push(Member::new(&format!("{dist_info}/METADATA"), metadata));
    let wheel = format!(
        r"Wheel-Version: 1.0
Root-Is-Purelib: false
Tag: {tag}
"
    );
    members.push(Member::new(&format!("{dist_info}/WHEEL"), wheel));

    let mut record = Vec::new();
    for Member { name, bytes } in &members {
        let hash = URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
        writeln!(record, r#""{name}",sha256={hash},{}"#, bytes.len()).unwrap();
    }
    writeln!(record, "{dist_info}/RECORD,,").unwrap();
    members.push(Member::new(&format!("{dist_info}/RECORD"), record));
    members
}

impl Project {
    /// Writes a wheel with one module, which is named after the project and contains `code`.
    pub(crate) fn wheel(&self, file_name: &str, code: &str, more_metadata: &str) {
        let project = file_name.split('-').next().unwrap().to_lowercase();
        let module = Member::new(&format!("{project}.py"), code);
        let members = with_dist_info(file_name, vec![module], more_metadata);
        self.write(file_name, zip(&members));
    }

    /// Writes a wheel of files from this folder. Each word of `files` is `FILE` or `MEMBER=FILE`.
    pub(crate) fn wheel_from_files(&self, file_name: &str, files: &str) {
        self.wheel_from_files_with(file_name, files, "");
    }

    /// Like [`Self::wheel_from_files`]. `more_metadata` goes at the end of `METADATA`.
    pub(crate) fn wheel_from_files_with(&self, file_name: &str, files: &str, more_metadata: &str) {
        let mut members = Vec::new();
        for word in files.split_whitespace() {
            let (member, file) = word.split_once('=').unwrap_or((word, word));
            members.push(Member::new(member, self.read_bytes(file)));
        }
        self.write(
            file_name,
            zip(&with_dist_info(file_name, members, more_metadata)),
        );
    }
}
