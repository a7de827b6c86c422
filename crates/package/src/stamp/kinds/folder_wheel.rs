//! Makes a wheel straight from folders, for a library that has no Python build back end.
//!
//! The format is specified in <https://packaging.python.org/en/latest/specifications/binary-distribution-format/>.

use std::io;
use std::path::{Path, PathBuf};

use nightwheel_core::{ArchiveFormat, Night, Version, WheelName};

use crate::Inside;
use crate::archive::{Container, Format, Headers, Kind};
use crate::audit::{Code, Finding};
use crate::stamp::error::Error;
use crate::write::{self, Contents, Draft, Packer};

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

    let mut draft = Draft::new();
    if let Some(dir) = &settings.dir {
        add_folder(&mut draft, source, dir, "")?;
    }
    if let Some(scripts) = &settings.scripts {
        add_folder(
            &mut draft,
            source,
            scripts,
            &format!("{}.data/scripts/", name.stem()),
        )?;
    }
    let dist_info = format!("{}.dist-info", name.stem());
    draft.add_bytes(
        format!("{dist_info}/METADATA"),
        metadata_file(settings, project, version),
    );
    draft.add_bytes(format!("{dist_info}/WHEEL"), wheel_file(&name));
    draft.add_record(&dist_info);
    let packer = Packer::create(&path, ArchiveFormat::Zip, night.midnight_utc())?;
    write::write(draft, packer, &mut |_, _, _| Ok(()))?;
    Ok(path)
}

/// Adds every file in `folder`, with `prefix` in front of its path. An empty folder is an error.
fn add_folder(
    draft: &mut Draft<Error>,
    source: &Path,
    folder: &Inside,
    prefix: &str,
) -> Result<(), Error> {
    let mut is_empty = true;
    let root = source.join(&folder.0);

    let container = Container::open(&root)?.without_git();
    container.for_each(|member, content| -> Result<(), Error> {
        let contents = match member.kind {
            Kind::Folder => return Ok(()),
            Kind::Special => {
                let message = format!("`{}` is a device, pipe or socket", member.name);
                return Err(Error::refused(
                    &folder.to_string(),
                    vec![Finding::new(Code::SpecialFile, message)],
                ));
            }
            Kind::Symlink(_) | Kind::HardLink(_) => Contents::None,
            Kind::File if container.format() == Format::Folder => {
                Contents::File(Box::new(root.join(&member.name)))
            }
            // The path names a single file, or a zip or tar file.
            Kind::File => {
                let mut copy = tempfile::NamedTempFile::new()?;
                io::copy(content.reader, &mut copy)?;
                Contents::File(Box::new(copy.into_temp_path()))
            }
        };
        is_empty = false;
        draft.add(
            member.renamed(&format!("{prefix}{}", member.name)),
            contents,
        );
        Ok(())
    })?;
    if is_empty {
        return Err(Error::Empty(folder.to_string()));
    }
    Ok(())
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
