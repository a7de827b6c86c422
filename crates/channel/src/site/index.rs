//! The simple repository API that installers read: HTML (PEP 503) and JSON (PEP 691 and 700).
//!
//! These pages can list tens of thousands of files, so they are streamed without a template.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};

use chrono::SecondsFormat;
use nightwheel_core::{Digest, IndexScope, Key, Page, ProjectName, Timestamp, Variant, Version};
use nightwheel_package::archive::base_name;
use serde::Serialize;

use super::records::{Linker, PageRecords};
use super::template::escape;
use crate::format::{Ledger, Listed, Manifest, UpstreamFile, UpstreamList};

const API_VERSION: &str = "1.1";
const HTML_END: &str = "</main>\n</body>\n</html>\n";

/// The line of a page's head that is for people. Release 0.1.0 wrote the same pages without it.
///
/// The attribute is in capitals, so that a script which searches a page for it finds only yanked files.
pub(crate) const LOOKS: &str = r#"<meta name="viewport" content="width=device-width"><style>:root{color-scheme:light dark;overflow-wrap:anywhere;line-height:1.8}[DATA-YANKED]{color:GrayText}[DATA-YANKED]::after{content:" (yanked) " attr(DATA-YANKED)}</style>
"#;

fn html_start(title: &str, generation: u64) -> String {
    format!(
        r#"<!DOCTYPE html>
<!-- generation {generation} -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="pypi:repository-version" content="1.0">
{LOOKS}<title>{title}</title>
</head>
<body>
<main>
<h1>{title}</h1>
"#
    )
}

/// The two forms of an index page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexFormat {
    /// PEP 503. This is the form of the store's own indexes.
    Html,
    /// PEP 691. `serve` renders this form for the installers that ask for it, and an alias may store it.
    Json,
}

impl IndexFormat {
    /// Returns the type that installers must be told for a page in this form.
    pub const fn content_type(self) -> &'static str {
        match self {
            Self::Html => "text/html; charset=utf-8",
            Self::Json => "application/vnd.pypi.simple.v1+json",
        }
    }
}

/// Returns the start of a page in JSON. A stored one states its generation, in a key that PEP 691 leaves to the server.
fn json_start(api_version: &str, generation: u64) -> String {
    let stated = if generation > 0 {
        format!(r#","_generation":{generation}"#)
    } else {
        String::new()
    };
    format!(r#"{{"meta":{{"api-version":"{api_version}"{stated}}}"#)
}

/// Which files an index lists.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    /// Its variant, or for `simple/` the default one. It also lists the files that have none.
    pub(crate) variant: Option<&'a Variant>,
    /// Whether it lists only whole versions.
    pub(crate) is_complete: bool,
}

impl<'a> Selection<'a> {
    /// Returns `None` unless `page` is part of an index. `manifest` is that of its night, if it has one.
    pub(crate) fn of(
        page: &'a Page,
        ledger: &'a Ledger,
        manifest: Option<&'a Manifest>,
    ) -> Option<Self> {
        let Page::Index { scope, variant, .. } = page else {
            return None;
        };
        let is_complete = *scope == IndexScope::Complete;
        if is_complete && let Some(variant) = ledger.variant_named_complete() {
            return Some(Self {
                variant: Some(variant),
                is_complete: false,
            });
        }
        let default = manifest.map_or(&ledger.site.default_variant, |it| &it.default_variant);
        Some(Self {
            variant: variant.as_ref().or(default.as_ref()),
            is_complete,
        })
    }
}

/// Writes a project's index page one file at a time, so that the page is never all in memory.
pub(crate) struct IndexWriter<'a> {
    out: &'a mut dyn Write,
    format: IndexFormat,
    linker: Linker<'a>,
    /// The variant whose index this is. A file may be shown as yanked in only some.
    variant: Option<&'a Variant>,
    /// The versions of the files written so far. Only JSON lists them.
    versions: BTreeSet<Version>,
    /// Replaced files that are not shown as yanked. They go last, because PDM takes the first file of a version.
    replaced: Vec<Listed>,
}

impl<'a> IndexWriter<'a> {
    /// Writes the start of a page. With no `project`, it is a page of links in HTML.
    pub(crate) fn start(
        out: &'a mut dyn Write,
        format: IndexFormat,
        linker: Linker<'a>,
        project: Option<&ProjectName>,
        generation: u64,
        variant: Option<&'a Variant>,
    ) -> io::Result<Self> {
        let start = match (format, project) {
            (_, None) => html_start("Links", generation),
            (IndexFormat::Html, Some(project)) => {
                html_start(&format!("Links for {project}"), generation)
            }
            (IndexFormat::Json, Some(project)) => {
                format!(
                    r#"{},"name":"{project}","files":["#,
                    json_start(API_VERSION, generation)
                )
            }
        };
        out.write_all(start.as_bytes())?;
        Ok(Self {
            out,
            format,
            linker,
            variant,
            versions: BTreeSet::new(),
            replaced: Vec::new(),
        })
    }

    /// Writes the entry for a file, unless it is gone or is no file for an index.
    pub(crate) fn add(&mut self, file: &Listed) -> io::Result<()> {
        if file.pruned || !file.name.file_kind().in_index() {
            return Ok(());
        }
        if file.replaced_by.is_some() && file.yank_reason().is_none() {
            self.replaced.push(file.clone());
            return Ok(());
        }
        self.write(file)
    }

    fn write(&mut self, file: &Listed) -> io::Result<()> {
        let key = file.key();
        let entry = FileEntry::of(file, &key, &self.linker, self.variant);
        match self.format {
            IndexFormat::Html => entry.write_html(self.out),
            IndexFormat::Json => {
                let separator = if self.versions.is_empty() { "" } else { "," };
                self.versions.insert(file.name.version().clone());
                write!(self.out, "{separator}{}", serde_json::to_string(&entry)?)
            }
        }
    }

    /// Writes the end of the page.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        for file in std::mem::take(&mut self.replaced) {
            self.write(&file)?;
        }
        match self.format {
            IndexFormat::Html => self.out.write_all(HTML_END.as_bytes()),
            IndexFormat::Json => {
                let versions = serde_json::to_string(&self.versions)?;
                write!(self.out, r#"],"versions":{versions}}}"#)
            }
        }
    }
}

/// Writes the page of a dependency, whose links lead to the upstream index.
pub(crate) fn write_upstream_page(
    out: &mut dyn Write,
    format: IndexFormat,
    generation: u64,
    list: &UpstreamList,
) -> io::Result<()> {
    let files = Vec::from_iter(list.files.iter().map(FileEntry::of_upstream));
    if format == IndexFormat::Json {
        // Version 1.1 requires sizes, which an upstream page in HTML does not give.
        write!(
            out,
            r#"{},"name":"{}","files":"#,
            json_start("1.0", generation),
            list.upstream
        )?;
        serde_json::to_writer(&mut *out, &files)?;
        return out.write_all(b"}");
    }
    out.write_all(html_start(&format!("Links for {}", list.upstream), generation).as_bytes())?;
    for file in files {
        file.write_html(out)?;
    }
    out.write_all(HTML_END.as_bytes())
}

/// One file on a project's page, with the keys of PEP 691 and PEP 700.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct FileEntry<'a> {
    filename: &'a str,
    /// The URL, which for the channel's own files is relative to the page, unless they are release assets.
    url: String,
    hashes: Hashes,
    requires_python: Option<&'a str>,
    /// The digest of the `.metadata` file beside the wheel, if it has one.
    core_metadata: FlagOr<Hashes>,
    /// Whether the file is yanked, or the reason if one was given.
    yanked: FlagOr<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_time: Option<String>,
}

#[derive(Serialize)]
struct Hashes {
    sha256: Digest,
}

/// A JSON value that is either a boolean, or details that imply `true`.
#[derive(Serialize)]
#[serde(untagged)]
enum FlagOr<T> {
    Flag(bool),
    Details(T),
}

fn metadata_hashes(digest: Option<Digest>) -> FlagOr<Hashes> {
    digest.map_or(FlagOr::Flag(false), |sha256| {
        FlagOr::Details(Hashes { sha256 })
    })
}

fn yank_mark(reason: Option<Cow<'_, str>>) -> FlagOr<Cow<'_, str>> {
    match reason {
        None => FlagOr::Flag(false),
        Some(reason) if reason.is_empty() => FlagOr::Flag(true),
        Some(reason) => FlagOr::Details(reason),
    }
}

fn time_text(time: Timestamp) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

impl<'a> FileEntry<'a> {
    fn of_upstream(file: &'a UpstreamFile) -> Self {
        Self {
            filename: &file.name,
            url: file.url.clone(),
            hashes: Hashes {
                sha256: file.sha256,
            },
            requires_python: file.requires_python.as_deref(),
            core_metadata: metadata_hashes(file.metadata),
            yanked: yank_mark(file.yanked.as_deref().map(Cow::Borrowed)),
            size: file.size,
            upload_time: file.uploaded.map(time_text),
        }
    }

    fn of(file: &'a Listed, key: &'a Key, linker: &Linker, index: Option<&Variant>) -> Self {
        let metadata = file
            .metadata
            .filter(|_| linker.links.has_metadata_beside(key));
        Self {
            filename: base_name(key.as_str()),
            url: linker.to(key),
            hashes: Hashes {
                sha256: file.sha256,
            },
            requires_python: file.requires_python.as_deref(),
            core_metadata: metadata_hashes(metadata),
            yanked: yank_mark(file.yank_reason_in(index)),
            size: Some(file.size),
            upload_time: Some(time_text(file.uploaded)),
        }
    }

    fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(
            out,
            r#"<a href="{}#sha256={}""#,
            escape(&self.url),
            self.hashes.sha256
        )?;
        if let Some(python) = self.requires_python {
            write!(out, r#" data-requires-python="{}""#, escape(python))?;
        }
        if let FlagOr::Details(Hashes { sha256 }) = &self.core_metadata {
            // Under its name from before PEP 714, this makes pip 23.0 refuse a wheel whose `Name` is not normalised.
            write!(out, r#" data-core-metadata="sha256={sha256}""#)?;
        }
        match &self.yanked {
            FlagOr::Flag(false) => {}
            FlagOr::Flag(true) => write!(out, r#" data-yanked="""#)?,
            FlagOr::Details(reason) => write!(out, r#" data-yanked="{}""#, escape(reason))?,
        }
        if let Some(time) = &self.upload_time {
            write!(out, r#" data-upload-time="{time}""#)?;
        }
        writeln!(out, ">{}</a><br>", escape(self.filename))
    }
}

/// Returns the manifest of the night that `page` belongs to, if it belongs to one.
fn manifest_of<'a>(page: &Page, records: &'a PageRecords) -> Option<&'a Manifest> {
    records.manifests.get(&page.night()?).map(AsRef::as_ref)
}

/// Returns the projects that the root page of an index lists.
fn projects<'a>(
    page: &'a Page,
    ledger: &'a Ledger,
    records: &'a PageRecords,
) -> Vec<&'a ProjectName> {
    let manifest = manifest_of(page, records);
    let variant = Selection::of(page, ledger, manifest).and_then(|it| it.variant);
    if let Some(manifest) = manifest {
        return manifest.indexes.projects(None, variant);
    }
    let mut projects = ledger.indexes.projects(None, variant);
    projects.extend(ledger.upstream_projects());
    projects
}

/// Returns the root page of an index as HTML.
pub(super) fn root_page(
    page: &Page,
    generation: u64,
    ledger: &Ledger,
    records: &PageRecords,
) -> String {
    project_list(
        IndexFormat::Html,
        generation,
        projects(page, ledger, records),
    )
}

/// Returns the root page of an index that has these projects. Their names need no escaping.
pub(crate) fn project_list<'a>(
    format: IndexFormat,
    generation: u64,
    projects: impl IntoIterator<Item = &'a ProjectName>,
) -> String {
    let projects = projects.into_iter();
    if format == IndexFormat::Json {
        let entries = Vec::from_iter(projects.map(|name| format!(r#"{{"name":"{name}"}}"#)));
        return format!(
            r#"{},"projects":[{}]}}"#,
            json_start(API_VERSION, generation),
            entries.join(",")
        );
    }
    let mut html = html_start("Projects", generation);
    for name in projects.map(ProjectName::as_str) {
        html.extend(["<a href=\"", name, "/\">", name, "</a><br>\n"]);
    }
    html + HTML_END
}

/// Returns a project's page in the index of one night. Any other page is empty.
pub(super) fn project_page(
    page: &Page,
    format: IndexFormat,
    generation: u64,
    ledger: &Ledger,
    records: &PageRecords,
) -> Vec<u8> {
    let Page::Index {
        project: Some(project),
        ..
    } = page
    else {
        return Vec::new();
    };
    let manifest = manifest_of(page, records);
    let (Some(manifest), Some(selection)) = (manifest, Selection::of(page, ledger, manifest))
    else {
        return Vec::new();
    };
    let manifest = manifest.as_indexes_show_it();
    let files = manifest
        .own_and_borrowed()
        .filter(|file| file.name.project() == *project && file.is_in_index_of(selection.variant));
    let write = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut writer = IndexWriter::start(
            &mut bytes,
            format,
            records.linker(page),
            Some(project),
            generation,
            selection.variant,
        )?;
        for file in files {
            writer.add(file)?;
        }
        writer.finish()?;
        Ok(bytes)
    };
    write().expect("writing to memory cannot fail")
}

/// Returns an index page in the JSON form of PEP 691, from records that are in memory.
pub(crate) fn index_json(page: &Page, ledger: &Ledger, records: &PageRecords) -> Vec<u8> {
    match page {
        Page::Index {
            project: Some(_), ..
        } => project_page(page, IndexFormat::Json, 0, ledger, records),
        _ => project_list(IndexFormat::Json, 0, projects(page, ledger, records)).into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::site::fixtures::{Example, assert_has};

    fn parsed(json: &[u8]) -> serde_json::Value {
        serde_json::from_slice(json).unwrap()
    }

    #[test]
    fn a_projects_page_lists_its_wheels_and_no_archive() {
        let Example { ledger, records } = Example::busy();
        let page = "nights/2026-06-02/cpu/simple/demo/index.html"
            .parse()
            .unwrap();
        let html = project_page(&page, IndexFormat::Html, 1, &ledger, &records);
        let html = String::from_utf8(html).unwrap();
        assert_has(&html, r#" data-requires-python="&gt;=3.9""#);
        assert_has(&html, r#" data-yanked="it &lt;crashes&gt;""#);
        assert_eq!(html.matches("<a ").count(), 2);

        let files = &parsed(&index_json(&page, &ledger, &records))["files"];
        assert_eq!(
            files[0]["core-metadata"],
            json!({ "sha256": Digest::of("METADATA") })
        );
        assert_eq!(files[0]["yanked"], false);
        assert_eq!(files[1]["core-metadata"], false);
        assert_eq!(files[1]["yanked"], "it <crashes>");
    }

    #[test]
    fn the_root_lists_the_projects() {
        let Example { ledger, records } = Example::busy();
        let page = "cpu/simple/index.html".parse().unwrap();
        assert_has(
            &root_page(&page, 1, &ledger, &records),
            r#"<a href="demo/">demo</a>"#,
        );
        assert_eq!(
            parsed(&index_json(&page, &ledger, &records)),
            json!({ "meta": { "api-version": "1.1" }, "projects": [{ "name": "demo" }] })
        );
    }
}
