//! Makes a wheel straight from folders, for a library with no Python build back end.

use std::path::{Path, PathBuf};

use super::Error;
use crate::inspect::archive::{Container, Headers, Kind, Member, Packer, Record};
use crate::model::{ArchiveFormat, Hashing, Night, Version, WheelName};
use crate::project::WheelSettings;

/// Writes a wheel into `folder`, tagged `any` until the audit proves what it is.
pub fn wheel_from_folders(
    settings: &WheelSettings,
    source: &Path,
    version: &Version,
    night: Night,
    folder: &Path,
) -> Result<PathBuf, Error> {
    let project = settings
        .name
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    let name: WheelName = format!(
        "{}-{version}-{}-any.whl",
        project.replace('-', "_"),
        settings.tag.as_deref().unwrap_or("py3-none")
    )
    .parse()?;
    fs_err::create_dir_all(folder)?;
    let path = folder.join(name.to_string());
    let mut packer = Packer::create(&path, ArchiveFormat::Zip, night.midnight_utc())?;
    let mut record = Record::default();
    let mut add = |member: Member, content: &mut dyn std::io::Read| -> Result<(), Error> {
        let mut hashing = Hashing::new(content);
        packer.add(&member, &mut hashing)?;
        let (digest, size) = hashing.finish();
        Ok(record.add(&member.name, digest, size)?)
    };
    for (inside, prefix) in [
        (&settings.dir, String::new()),
        (&settings.scripts, format!("{}.data/scripts/", name.stem())),
    ] {
        let Some(inside) = inside else { continue };
        let mut files = 0;
        Container::open(&source.join(&inside.0))?.for_each(|member, content| {
            if member.kind == Kind::Folder {
                return Ok(());
            }
            files += 1;
            add(
                Member {
                    name: format!("{prefix}{}", member.name),
                    ..member.clone()
                },
                content.reader,
            )
        })?;
        if files == 0 {
            return Err(Error::Empty(inside.to_string()));
        }
    }

    let headers = |fields: &[(&str, Vec<String>)]| {
        let mut headers = Headers::parse(b"");
        for (field, values) in fields {
            // A line break in a value would start another field.
            headers.set(
                field,
                &Vec::from_iter(
                    values
                        .iter()
                        .map(|value| Vec::from_iter(value.split_whitespace()).join(" ")),
                ),
            );
        }
        headers.to_bytes()
    };
    let one = |text: &str| vec![text.to_owned()];
    let metadata = headers(&[
        ("Metadata-Version", one("2.1")),
        ("Name", one(&project)),
        ("Version", one(&version.to_string())),
        ("Summary", Vec::from_iter(settings.summary.clone())),
        (
            "Requires-Python",
            Vec::from_iter(settings.requires_python.clone()),
        ),
        ("Requires-Dist", settings.dependencies.to_vec()),
    ]);
    let wheel = headers(&[
        ("Wheel-Version", one("1.0")),
        ("Generator", one("nightwheel")),
        ("Root-Is-Purelib", one("true")),
        ("Tag", name.tags()),
    ]);
    let member =
        |file: &str, bytes: &[u8]| Member::file(format!("{}.dist-info/{file}", name.stem()), bytes);
    add(member("METADATA", &metadata), &mut &metadata[..])?;
    add(member("WHEEL", &wheel), &mut &wheel[..])?;
    let record = record.finish(&member("RECORD", b"").name)?;
    packer.add(&member("RECORD", &record), &mut &record[..])?;
    packer.finish()?;
    Ok(path)
}
