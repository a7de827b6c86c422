//! A package's members, needed libraries, exported symbols and requirements, in a form that is small enough to publish beside it.
//!
//! The format is a series of JSON values, compressed with Zstandard. Binaries are described under their digests, because the
//! audit reads them before the members have their published names.

use std::collections::HashSet;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use nightwheel_core::Digest;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use crate::archive::{Kind, Member};
use crate::binary::Image;
use crate::facts::{Contents, Facts};

const COMPRESSION_LEVEL: i32 = 7;
/// The exported names of a larger package can take much memory: TensorFlow's take over 100 MiB.
const LARGE_PACKAGE_BYTES: u64 = 64 << 20;

/// Makes large packages take turns. Hold the result for as long as the exported names of the one at `path` are in memory.
pub(crate) fn wait_for_turn(path: &Path) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let is_large = path
        .metadata()
        .is_ok_and(|it| it.len() > LARGE_PACKAGE_BYTES);
    is_large.then(|| TURN.lock())
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The `Needs` and `Exports` that follow are those of the binary with this digest.
    Binary(Digest),
    Needs(String),
    /// How many bytes the name shares with the start of the one before, and the rest of it. [`read`] gives the whole name.
    #[serde(rename = "e")]
    Exports(usize, String),
    /// A name, a size and a digest. Folders are left out, and a link counts as a file that holds its target.
    Member(String, u64, Digest),
    Requires(String),
    /// The last line, with the digest of the package itself.
    End(Digest),
}

/// Writes one part of a summary. Parts may be joined.
pub struct SummaryWriter(BufWriter<zstd::Encoder<'static, Vec<u8>>>);

impl SummaryWriter {
    pub fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::new(zstd::Encoder::new(
            Vec::new(),
            COMPRESSION_LEVEL,
        )?)))
    }

    pub fn add(&mut self, line: &Line) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, line)?;
        self.0.write_all(b"\n")
    }

    /// `name` is the member's published name, and `sha256` the digest of its published bytes.
    pub(crate) fn add_member(
        &mut self,
        name: &str,
        member: &Member,
        sha256: Digest,
    ) -> io::Result<()> {
        let (size, sha256) = match &member.kind {
            Kind::Folder => return Ok(()),
            Kind::Symlink(target) => (target.len() as u64, Digest::of(target)),
            Kind::File | Kind::HardLink(_) | Kind::Special => (member.size, sha256),
        };
        self.add(&Line::Member(name.to_owned(), size, sha256))
    }

    pub(crate) fn add_binaries(&mut self, facts: &Facts) -> io::Result<()> {
        let mut seen = HashSet::new();
        for entry in &facts.entries {
            if let Contents::Binary(binary) = &entry.contents
                && seen.insert(entry.sha256)
            {
                self.add(&Line::Binary(entry.sha256))?;
                for needed in binary.images.iter().flat_map(|image| &image.needed) {
                    self.add(&Line::Needs(needed.name.clone()))?;
                }
                self.add_exports(binary.images.iter().flat_map(Image::all_exports).collect())?;
            }
        }
        Ok(())
    }

    fn add_exports(&mut self, mut names: Vec<&str>) -> io::Result<()> {
        names.sort_unstable();
        names.dedup();
        let mut previous = "";
        for name in names {
            let shared = name
                .bytes()
                .zip(previous.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            let shared = name.floor_char_boundary(shared);
            self.add(&Line::Exports(shared, name[shared..].to_owned()))?;
            previous = name;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.0.into_inner()?.finish()
    }
}

/// Returns the whole summary of a package as it is. `sha256` is its digest.
pub fn of(facts: &Facts, sha256: Digest) -> io::Result<Vec<u8>> {
    let mut writer = SummaryWriter::new()?;
    writer.add_binaries(facts)?;
    for entry in &facts.entries {
        writer.add_member(&entry.member.name, &entry.member, entry.sha256)?;
    }
    for requirement in facts
        .dist_headers("METADATA")
        .iter()
        .flat_map(|it| it.all("Requires-Dist"))
    {
        writer.add(&Line::Requires(requirement))?;
    }
    writer.add(&Line::End(sha256))?;
    writer.finish()
}

/// Visits each line in turn.
pub fn read(summary: impl Read, mut visit: impl FnMut(Line) -> io::Result<()>) -> io::Result<()> {
    let text = BufReader::new(zstd::Decoder::new(summary)?);
    let mut previous = String::new();
    for line in serde_json::Deserializer::from_reader(text).into_iter() {
        match line? {
            Line::Exports(shared, rest) => {
                previous.truncate(previous.floor_char_boundary(shared));
                previous.push_str(&rest);
                visit(Line::Exports(0, previous.clone()))?;
            }
            other => visit(other)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_part_of_a_character_are_read_back_whole() {
        let names = ["a", "ab", "aè", "aé", "b"];
        let mut writer = SummaryWriter::new().unwrap();
        writer
            .add_exports(names.into_iter().rev().collect())
            .unwrap();
        let mut lines = Vec::new();
        let collect = |line| {
            lines.push(line);
            Ok(())
        };
        read(&writer.finish().unwrap()[..], collect).unwrap();
        assert_eq!(lines, names.map(|name| Line::Exports(0, name.into())));
    }
}
