//! Makes a wheel straight from folders, for a library that has no Python build back end.
//!
//! The format is specified in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nightwheel_core::{ArchiveFormat, Hashing, Night, Version, WheelName};

use super::error::Error;
use crate::Inside;
use crate::archive::{Container, Headers, Kind, Member, Packer, Record};
use crate::audit::{Code, Finding};

/// What a wheel is made from, and what its metadata says.
pub struct FolderWheel<'a> {
    pub name: String,
    /// Its Python and ABI tags. By default they are `py3-none`.
    pub tag: Option<&'a str>,
    pub dir: Option<&'a Inside>,
    pub scripts: Option<&'a Inside>,
    pub summary: Option<&'a str>,
    pub requires_python: Option<&'a str>,
    pub dependencies: &'a [String],
}

/// Writes a wheel into `folder` from the folders of `source` that `settings` names, and returns its path.
///
/// The wheel is tagged `any`. That tag is a placeholder until the audit proves the real one.
pub fn wheel_from_folders(
    settings: &FolderWheel,
    source: &Path,
    version: &Version,
    night: Night,
    folder: &Path,
) -> Result<PathBuf, Error> {
    let project = &settings.name;
    let tag = settings.tag.unwrap_or("py3-none");
    let name: WheelName =
        format!("{}-{version}-{tag}-any.whl", project.replace('-', "_")).parse()?;
    fs_err::create_dir_all(folder)?;
    let path = folder.join(name.to_string());

    let mut writer = WheelWriter {
        packer: Packer::create(&path, ArchiveFormat::Zip, night.midnight_utc())?,
        record: Record::default(),
        dist_info: format!("{}.dist-info", name.stem()),
    };
    if let Some(dir) = &settings.dir {
        writer.add_folder(source, dir, "")?;
    }
    if let Some(scripts) = &settings.scripts {
        writer.add_folder(source, scripts, &format!("{}.data/scripts/", name.stem()))?;
    }
    writer.add_dist_file("METADATA", &metadata_file(settings, project, version))?;
    writer.add_dist_file("WHEEL", &wheel_file(&name))?;
    writer.finish()?;
    Ok(path)
}

/// Writes a wheel's members, and lists each one in its `RECORD`.
struct WheelWriter {
    packer: Packer,
    record: Record,
    dist_info: String,
}

impl WheelWriter {
    fn add(&mut self, member: &Member, content: &mut dyn Read) -> io::Result<()> {
        let mut hashing = Hashing::new(content);
        self.packer.add(member, &mut hashing)?;
        let (digest, size) = hashing.finish();
        self.record.add(&member.name, digest, size)
    }

    /// Adds every file in `folder`, with `prefix` in front of its path. An empty folder is an error.
    fn add_folder(&mut self, source: &Path, folder: &Inside, prefix: &str) -> Result<(), Error> {
        let mut is_empty = true;
        let container = Container::open(&source.join(&folder.0))?.without_git();
        container.for_each(|member, content| -> Result<(), Error> {
            if member.kind == Kind::Special {
                let message = format!("`{}` is a device, pipe or socket", member.name);
                return Err(Error::refused(
                    &folder.to_string(),
                    vec![Finding::new(Code::SpecialFile, message)],
                ));
            }
            if member.kind != Kind::Folder {
                is_empty = false;
                let renamed = Member {
                    name: format!("{prefix}{}", member.name),
                    ..member.clone()
                };
                self.add(&renamed, content.reader)?;
            }
            Ok(())
        })?;
        if is_empty {
            return Err(Error::Empty(folder.to_string()));
        }
        Ok(())
    }

    fn add_dist_file(&mut self, file: &str, mut bytes: &[u8]) -> io::Result<()> {
        let member = Member::file(format!("{}/{file}", self.dist_info), bytes);
        self.add(&member, &mut bytes)
    }

    /// Adds `RECORD` and closes the file.
    fn finish(mut self) -> io::Result<()> {
        let path = format!("{}/RECORD", self.dist_info);
        let record = self.record.finish(&path)?;
        self.packer
            .add(&Member::file(path, &record), &mut record.as_slice())?;
        self.packer.finish()?;
        Ok(())
    }
}

fn metadata_file(settings: &FolderWheel, project: &str, version: &Version) -> Vec<u8> {
    let mut headers = Headers::parse(b"");
    set(&mut headers, "Metadata-Version", &["2.1"]);
    set(&mut headers, "Name", &[project]);
    set(&mut headers, "Version", &[version.to_string()]);
    set(&mut headers, "Summary", settings.summary.as_slice());
    let requires_python = settings.requires_python.as_slice();
    set(&mut headers, "Requires-Python", requires_python);
    set(&mut headers, "Requires-Dist", settings.dependencies);
    headers.to_bytes()
}

fn wheel_file(name: &WheelName) -> Vec<u8> {
    let mut headers = Headers::parse(b"");
    set(&mut headers, "Wheel-Version", &["1.0"]);
    set(&mut headers, "Generator", &["nightwheel"]);
    set(&mut headers, "Root-Is-Purelib", &["true"]);
    set(&mut headers, "Tag", &name.tags());
    headers.to_bytes()
}

/// Sets a field, with each value on one line: a line break in a value would start another field.
fn set(headers: &mut Headers, field: &str, values: &[impl AsRef<str>]) {
    let lines: Vec<String> = values
        .iter()
        .map(|value| Vec::from_iter(value.as_ref().split_whitespace()).join(" "))
        .collect();
    headers.set(field, &lines);
}
