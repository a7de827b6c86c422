//! Wheels for tests, written without nightwheel's own code.

use std::io::Write;

use base64::Engine;
use sha2::Digest;

use super::Project;

pub(crate) fn zip(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .unix_permissions(0o755);
        zip.start_file(name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The members of a sound wheel. `metadata` are more lines of its `METADATA`.
pub(crate) fn members(
    name: &str,
    files: &[(&str, &[u8])],
    metadata: &str,
) -> Vec<(String, Vec<u8>)> {
    let parts: Vec<_> = name.trim_end_matches(".whl").split('-').collect();
    let info = format!("{}-{}.dist-info", parts[0], parts[1]);
    let mut members: Vec<(String, Vec<u8>)> = files
        .iter()
        .map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec()))
        .collect();
    members.push((
        format!("{info}/METADATA"),
        format!(
            "Metadata-Version: 2.1\nName: {}\nVersion: {}\n{metadata}",
            parts[0], parts[1]
        )
        .into(),
    ));
    members.push((
        format!("{info}/WHEEL"),
        format!(
            "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {}\n",
            parts[parts.len() - 3..].join("-")
        )
        .into(),
    ));
    let mut record = Vec::new();
    for (name, bytes) in &members {
        writeln!(
            record,
            "\"{name}\",sha256={},{}",
            base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(sha2::Sha256::digest(bytes)),
            bytes.len()
        )
        .unwrap();
    }
    writeln!(record, "{info}/RECORD,,").unwrap();
    members.push((format!("{info}/RECORD"), record));
    members
}

impl Project {
    /// A pure wheel with the module `PROJECT.py`.
    pub(crate) fn wheel(&self, name: &str, code: &str, metadata: &str) {
        let module = format!("{}.py", name.split('-').next().unwrap().to_lowercase());
        self.write(
            name,
            zip(&members(name, &[(&module, code.as_bytes())], metadata)),
        );
    }

    /// A wheel of files of this folder, each given as `FILE` or `MEMBER=FILE`.
    pub(crate) fn wheel_of(&self, name: &str, files: &str) {
        let pairs = files
            .split_whitespace()
            .map(|item| item.split_once('=').unwrap_or((item, item)));
        let files: Vec<_> = pairs
            .map(|(member, file)| (member, fs_err::read(self.root.join(file)).unwrap()))
            .collect();
        self.write(
            name,
            zip(&members(
                name,
                &Vec::from_iter(files.iter().map(|(member, bytes)| (*member, &bytes[..]))),
                "",
            )),
        );
    }
}
