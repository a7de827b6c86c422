//! The simple repository API: PEP 503 pages, and the JSON of PEP 691 and 700.
//!
//! These pages can list tens of thousands of files, so they are written without a template.

use std::fmt::Write;

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::Records;
use crate::model::{Indexes, Key, Ledger, Listed, Page, ProjectName};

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
pub(super) fn projects_of<'a>(page: &Page, ledger: &'a Ledger, records: &'a Records) -> Vec<&'a ProjectName> {
    let Page::Index { night, variant, .. } = page else { return Vec::new() };
    match night.and_then(|night| records.manifests.get(&night)) {
        Some(manifest) => manifest.indexes.projects(variant.as_ref(), manifest.default_variant.as_ref()),
        None => ledger.indexes.projects(variant.as_ref(), ledger.site.default_variant.as_ref()),
    }
}

/// The wheels that a project's index page lists.
pub(super) fn wheels_of<'a>(page: &Page, ledger: &Ledger, records: &'a Records) -> Vec<&'a Listed> {
    let Page::Index { night, variant, project: Some(project) } = page else { return Vec::new() };
    let manifest = night.and_then(|night| records.manifests.get(&night));
    let default = manifest.map_or(&ledger.site.default_variant, |manifest| &manifest.default_variant);
    let all: Vec<&Listed> = match manifest {
        Some(manifest) => manifest.listed().filter(|file| file.name.project() == *project).collect(),
        None => records.lists.get(project).into_iter().flat_map(|list| list.iter()).collect(),
    };
    let shown = |file: &&Listed| {
        file.name.is_wheel()
            && !file.pruned
            && Indexes::shows(variant.as_ref(), default.as_ref(), file.variant.as_ref())
    };
    all.into_iter().filter(shown).collect()
}

fn page(title: &str, generation: u64, links: impl FnOnce(&mut String) -> std::fmt::Result) -> String {
    let mut page = format!(
        "<!DOCTYPE html>\n<!-- generation {generation} -->\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"pypi:repository-version\" content=\"1.0\">\n<title>{title}</title>\n</head>\n<body>\n<main>\n<h1>{title}</h1>\n"
    );
    // Writing to a string cannot fail.
    links(&mut page).ok();
    page + "</main>\n</body>\n</html>\n"
}

pub(super) fn root(projects: &[&ProjectName], generation: u64) -> String {
    page("Projects", generation, |page| {
        projects.iter().try_for_each(|project| writeln!(page, "<a href=\"{project}/\">{project}</a><br>"))
    })
}

fn upload_time(file: &Listed) -> String {
    file.uploaded.to_rfc3339_opts(SecondsFormat::Micros, true)
}

pub(super) fn project(key: &Key, project: &ProjectName, files: &[&Listed], generation: u64) -> String {
    page(&format!("Links for {project}"), generation, |page| {
        page.reserve(files.len() * 512);
        for file in files {
            let target = file.key();
            write!(page, "<a href=\"{}#sha256={}\"", target.link_from(key), file.sha256)?;
            if let Some(python) = &file.requires_python {
                write!(page, " data-requires-python=\"{}\"", escape(python))?;
            }
            if let Some(metadata) = file.metadata {
                write!(
                    page,
                    " data-core-metadata=\"sha256={metadata}\" data-dist-info-metadata=\"sha256={metadata}\""
                )?;
            }
            if let Some(reason) = &file.yanked {
                write!(page, " data-yanked=\"{}\"", escape(reason))?;
            }
            writeln!(
                page,
                " data-upload-time=\"{}\">{}</a><br>",
                upload_time(file),
                crate::archive::base_name(target.as_str())
            )?;
        }
        Ok(())
    })
}

pub fn index_json(page: &Page, ledger: &Ledger, records: &Records) -> Value {
    let Page::Index { project: Some(project), .. } = page else {
        let projects: Vec<_> = projects_of(page, ledger, records).iter().map(|name| json!({ "name": name })).collect();
        return json!({ "meta": { "api-version": "1.1" }, "projects": projects });
    };
    let (key, files) = (&page.key(), wheels_of(page, ledger, records));
    let versions: std::collections::BTreeSet<_> = files.iter().map(|file| file.name.version()).collect();
    let entry = |file: &&Listed| {
        json!({
            "filename": file.name,
            "url": file.key().link_from(key),
            "hashes": { "sha256": file.sha256 },
            "requires-python": file.requires_python,
            "core-metadata": file.metadata.map_or(json!(false), |digest| json!({ "sha256": digest })),
            "yanked": file.yanked.as_ref().map_or(json!(false), |reason| if reason.is_empty() { json!(true) } else { json!(reason) }),
            "size": file.size,
            "upload-time": upload_time(file),
        })
    };
    json!({ "meta": { "api-version": "1.1" }, "name": project, "versions": versions, "files": files.iter().map(entry).collect::<Vec<_>>() })
}
