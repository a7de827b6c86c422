//! The simple repository API: PEP 503 pages, and the JSON of PEP 691 and 700.
//!
//! These pages can list tens of thousands of files, so they are written without a template.

use std::collections::BTreeSet;
use std::io::{self, Write};

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::Records;
use crate::model::{Indexes, Key, Ledger, Listed, Page, ProjectName, Variant, Version};

/// Also drops control characters, which XML forbids.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            _ if c.is_control() && c != '\n' && c != '\t' => escaped.push('\u{fffd}'),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The projects that an index's root lists.
pub(super) fn projects_of<'a>(
    page: &Page,
    ledger: &'a Ledger,
    records: &'a Records,
) -> Vec<&'a ProjectName> {
    let Page::Index { night, variant, .. } = page else {
        return Vec::new();
    };
    match night.and_then(|night| records.manifests.get(&night)) {
        Some(manifest) => manifest
            .indexes
            .projects(variant.as_ref(), manifest.default_variant.as_ref()),
        None => ledger
            .indexes
            .projects(variant.as_ref(), ledger.site.default_variant.as_ref()),
    }
}

const END: &str = "</main>\n</body>\n</html>\n";

fn start(title: &str, generation: u64) -> String {
    format!(
        "<!DOCTYPE html>\n<!-- generation {generation} -->\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"pypi:repository-version\" content=\"1.0\">\n<title>{title}</title>\n</head>\n<body>\n<main>\n<h1>{title}</h1>\n"
    )
}

pub(super) fn root(projects: &[&ProjectName], generation: u64) -> String {
    let links = projects
        .iter()
        .map(|project| format!("<a href=\"{project}/\">{project}</a><br>\n"));
    [start("Projects", generation)]
        .into_iter()
        .chain(links)
        .collect::<String>()
        + END
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexFormat {
    Html,
    Json,
}

/// Writes a project's index page, one file at a time.
pub struct IndexWriter<'a> {
    out: &'a mut dyn Write,
    format: IndexFormat,
    key: Key,
    variant: Option<&'a Variant>,
    default: Option<&'a Variant>,
    /// Of the files so far, for JSON.
    versions: BTreeSet<Version>,
}

impl<'a> IndexWriter<'a> {
    /// `default` is the variant that `simple/` lists.
    pub fn start(
        out: &'a mut dyn Write,
        format: IndexFormat,
        page: &'a Page,
        generation: u64,
        default: Option<&'a Variant>,
    ) -> io::Result<Self> {
        let Page::Index {
            variant,
            project: Some(project),
            ..
        } = page
        else {
            return Err(io::Error::other(format!(
                "`{page}` is not a project's index"
            )));
        };
        match format {
            IndexFormat::Html => {
                out.write_all(start(&format!("Links for {project}"), generation).as_bytes())?
            }
            IndexFormat::Json => write!(
                out,
                r#"{{"meta":{{"api-version":"1.1"}},"name":"{project}","files":["#
            )?,
        }
        Ok(Self {
            out,
            format,
            key: page.key(),
            variant: variant.as_ref(),
            default,
            versions: BTreeSet::new(),
        })
    }

    /// Lists one of the project's files, if it belongs on this page.
    pub fn add(&mut self, file: &Listed) -> io::Result<()> {
        if !file.name.is_wheel()
            || file.pruned
            || !Indexes::shows(self.variant, self.default, file.variant.as_ref())
        {
            return Ok(());
        }
        let (target, time) = (
            file.key(),
            file.uploaded.to_rfc3339_opts(SecondsFormat::Micros, true),
        );
        let (url, name) = (
            target.link_from(&self.key),
            crate::inspect::archive::base_name(target.as_str()),
        );
        let out = &mut *self.out;
        if self.format == IndexFormat::Json {
            let yanked = |reason: &String| {
                if reason.is_empty() {
                    json!(true)
                } else {
                    json!(reason)
                }
            };
            let entry = json!({
                "filename": name,
                "url": url,
                "hashes": { "sha256": file.sha256 },
                "requires-python": file.requires_python,
                "core-metadata": file.metadata.map_or(json!(false), |digest| json!({ "sha256": digest })),
                "yanked": file.yanked.as_ref().map_or(json!(false), yanked),
                "size": file.size,
                "upload-time": time,
            });
            write!(
                out,
                "{}{entry}",
                if self.versions.is_empty() { "" } else { "," }
            )?;
            self.versions.insert(file.name.version().clone());
            return Ok(());
        }
        write!(out, "<a href=\"{url}#sha256={}\"", file.sha256)?;
        if let Some(python) = &file.requires_python {
            write!(out, " data-requires-python=\"{}\"", escape(python))?;
        }
        if let Some(metadata) = file.metadata {
            write!(
                out,
                " data-core-metadata=\"sha256={metadata}\" data-dist-info-metadata=\"sha256={metadata}\""
            )?;
        }
        if let Some(reason) = &file.yanked {
            write!(out, " data-yanked=\"{}\"", escape(reason))?;
        }
        writeln!(out, " data-upload-time=\"{time}\">{name}</a><br>")
    }

    pub fn finish(self) -> io::Result<()> {
        match self.format {
            IndexFormat::Html => self.out.write_all(END.as_bytes()),
            IndexFormat::Json => write!(
                self.out,
                r#"],"versions":{}}}"#,
                serde_json::to_string(&self.versions)?
            ),
        }
    }
}

/// A project's index page, from records in memory.
pub(super) fn project(
    page: &Page,
    format: IndexFormat,
    generation: u64,
    ledger: &Ledger,
    records: &Records,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let Page::Index {
        night,
        project: Some(project),
        ..
    } = page
    else {
        return bytes;
    };
    let manifest = night.and_then(|night| records.manifests.get(&night));
    let default = manifest.map_or(&ledger.site.default_variant, |manifest| {
        &manifest.default_variant
    });
    let files: Vec<&Listed> = match manifest {
        Some(manifest) => manifest
            .listed()
            .filter(|file| file.name.project() == *project)
            .collect(),
        None => records
            .lists
            .get(project)
            .into_iter()
            .flat_map(|list| list.iter())
            .collect(),
    };
    let write = |mut writer: IndexWriter| {
        files
            .iter()
            .try_for_each(|file| writer.add(file))
            .and(writer.finish())
    };
    IndexWriter::start(&mut bytes, format, page, generation, default.as_ref())
        .and_then(write)
        .expect("writing to memory cannot fail");
    bytes
}

pub fn index_json(page: &Page, ledger: &Ledger, records: &Records) -> Value {
    if matches!(
        page,
        Page::Index {
            project: Some(_),
            ..
        }
    ) {
        return serde_json::from_slice(&project(page, IndexFormat::Json, 0, ledger, records))
            .expect("it was just written as JSON");
    }
    let projects: Vec<_> = projects_of(page, ledger, records)
        .iter()
        .map(|name| json!({ "name": name }))
        .collect();
    json!({ "meta": { "api-version": "1.1" }, "projects": projects })
}
