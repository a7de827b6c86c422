//! Small values for unit tests.

use nightwheel_core::{Artifact, Digest, FileName, Needs, Night};

use crate::format::{FileRecord, Listed, Manifest, VersionKind};

pub(crate) fn night(date: &str) -> Night {
    date.parse().unwrap()
}

/// Returns a packaged file whose digest is that of `content`.
pub(crate) fn artifact(name: &str, content: &str) -> Artifact {
    let name: FileName = name.parse().unwrap();
    Artifact {
        path: name.to_string().into(),
        original: name.version().clone(),
        sha256: Digest::of(content),
        size: content.len() as u64,
        unnumbered: None,
        contents: None,
        platform: name.platform_tags()[0].platform().unwrap(),
        variant: None,
        commit: None,
        metadata: None,
        requires_python: None,
        pins: Vec::new(),
        needs: Needs::default(),
        name,
    }
}

/// Returns the entry of a file that was published on `date`.
pub(crate) fn listed(date: &str, name: &str, content: &str) -> Listed {
    let file = artifact(name, content);
    Listed::new(
        &file,
        night(date),
        VersionKind::of(file.name.version()),
        night(date).midnight_utc(),
    )
}

/// Returns the record of a file that the job `demo` published on `date`.
pub(crate) fn file_record(date: &str, name: &str) -> FileRecord {
    let listed = listed(date, name, name);
    FileRecord {
        path: listed.key(),
        job: Some("demo".parse().unwrap()),
        provenance: Digest::of("provenance"),
        original: listed.name.version().clone(),
        needs: Needs::default(),
        pins: Vec::new(),
        intake: crate::format::Intake::Published,
        listed,
    }
}

/// Returns the manifest of a night that published these files.
pub(crate) fn manifest(date: &str, names: &[&str]) -> Manifest {
    Manifest {
        files: names.iter().map(|name| file_record(date, name)).collect(),
        ..Manifest::new(night(date))
    }
}
