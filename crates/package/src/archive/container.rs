//! Visits the members of a package of any format, in order or on all cores.

use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use nightwheel_core::Cancel;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::error::Error;
use super::format::Format;
use super::index::IndexedMember;
use super::member::{Content, Filter, Member};
use super::stream::Cancellable;
use super::{folder, tar_reader, zip_reader};

/// A package on disk: a zip file, a tar file, a folder or a single file. It holds no file open.
#[derive(Clone)]
pub struct Container {
    path: PathBuf,
    format: Format,
    filter: Option<Filter>,
    cancel: Cancel,
}

impl Container {
    /// Detects the format of `path` from its first bytes. The members are not read yet.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self {
            path: path.to_owned(),
            format: Format::detect(path).map_err(|error| Error::unreadable(path, error))?,
            filter: None,
            cancel: Cancel::default(),
        })
    }

    /// Makes reading fail once `cancel` is cancelled.
    pub fn until(self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            ..self
        }
    }

    /// Opens another package, which is cancelled together with this one.
    pub fn at(&self, path: &Path) -> Result<Self, Error> {
        Ok(Self::open(path)?.until(&self.cancel))
    }

    /// Leaves out the members of a folder that `filter` rejects. It has no effect on a zip or tar file.
    pub fn filtered(self, filter: Filter) -> Self {
        Self {
            filter: Some(filter),
            ..self
        }
    }

    /// Leaves out a folder's `.git` at any depth. That has the source's history, and may have the credentials that fetched it.
    pub fn without_git(self) -> Self {
        let filter = self.filter.clone();
        self.filtered(std::sync::Arc::new(move |member| {
            super::base_name(&member.name) != ".git" && filter.as_ref().is_none_or(|it| it(member))
        }))
    }

    /// Treats a zip or tar file as a single file, whose members are not read. A folder stays a folder.
    pub fn unopened(mut self) -> Self {
        if self.format != Format::Folder {
            self.format = Format::Single;
        }
        self
    }

    /// Returns the path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the format that the package is read as.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Calls `visit` for each member, in order, and stops at the first error.
    pub fn for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&Member, Content) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |member: &Member, content: Content| {
            let mut reader = Cancellable {
                reader: content.reader,
                cancel: &self.cancel,
            };
            let content = Content {
                reader: &mut reader,
                ..content
            };
            visit(member, content)
        };
        let Some(index) = self.index()? else {
            return tar_reader::for_each(&self.path, self.format, visit);
        };
        for IndexedMember { member, location } in &index {
            let mut reader = location
                .open(0)
                .map_err(|error| self.member_error(member, &error))?;
            let content = Content {
                reader: &mut reader,
                reopen: &|offset| location.open(offset),
                readers: 1,
            };
            visit(member, content)?;
        }
        Ok(())
    }

    /// Calls `visit` for each member, on all cores if the format allows, and returns the results in the members' order.
    pub fn scan<T: Send>(
        &self,
        visit: impl Fn(&Member, Content) -> io::Result<T> + Sync,
    ) -> Result<Vec<(Member, T)>, Error> {
        let Some(index) = self.index()? else {
            return self.scan_in_order(visit);
        };
        let results = self.scan_in_parallel(&index, &visit)?;
        // This is collected first, so that the index is freed before the pairs take as much again.
        let mut members = Vec::from_iter(index.into_iter().map(|indexed| indexed.member));
        members.shrink_to_fit();
        Ok(members.into_iter().zip(results).collect())
    }

    /// Lists the members, or returns `None` for a tar file, which has no index and can only be read in order.
    fn index(&self) -> Result<Option<Vec<IndexedMember>>, Error> {
        match self.format {
            Format::Zip => zip_reader::index(&self.path).map(Some),
            Format::Folder | Format::Single => {
                folder::index(&self.path, self.filter.as_ref()).map(Some)
            }
            Format::Tar | Format::TarGz | Format::TarZst => Ok(None),
        }
    }

    fn scan_in_order<T>(
        &self,
        visit: impl Fn(&Member, Content) -> io::Result<T>,
    ) -> Result<Vec<(Member, T)>, Error> {
        let mut results = Vec::new();
        self.for_each(|member, content| -> Result<(), Error> {
            let result =
                visit(member, content).map_err(|error| self.member_error(member, &error))?;
            results.push((member.clone(), result));
            Ok(())
        })?;
        Ok(results)
    }

    fn scan_in_parallel<T: Send>(
        &self,
        index: &[IndexedMember],
        visit: &(impl Fn(&Member, Content) -> io::Result<T> + Sync),
    ) -> Result<Vec<T>, Error> {
        // The largest members go first, so that one core is not still busy with one when the others have finished.
        let mut queue: Vec<usize> = (0..index.len()).collect();
        queue.sort_by_key(|&position| Reverse(index[position].member.size));
        let next = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let readers = rayon::current_num_threads();

        let results = Mutex::new(Vec::from_iter(index.iter().map(|_| None)));

        // Workers share one queue, so a thread that is busy with another package can join late or not at all.
        let work = |_worker| {
            while !has_failed.load(Ordering::Relaxed)
                && let Some(&position) = queue.get(next.fetch_add(1, Ordering::Relaxed))
            {
                let indexed = &index[position];
                match self.visit_one(indexed, readers, visit) {
                    Ok(result) => results.lock()[position] = Some(result),
                    Err(error) => {
                        has_failed.store(true, Ordering::Relaxed);
                        return Some((position, self.member_error(&indexed.member, &error)));
                    }
                }
            }
            None
        };
        let workers = (0..readers).into_par_iter().with_max_len(1);
        if let Some((_, error)) = workers
            .filter_map(work)
            .min_by_key(|(position, _)| *position)
        {
            return Err(error);
        }
        Ok(results
            .into_inner()
            .into_iter()
            .map_while(|result| result)
            .collect())
    }

    fn visit_one<T>(
        &self,
        IndexedMember { member, location }: &IndexedMember,
        readers: usize,
        visit: impl Fn(&Member, Content) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut reader = Cancellable {
            reader: &mut location.open(0)?,
            cancel: &self.cancel,
        };
        let content = Content {
            reader: &mut reader,
            reopen: &|offset| location.open(offset),
            readers,
        };
        visit(member, content)
    }

    fn member_error(&self, member: &Member, error: &io::Error) -> Error {
        let name = member.name.escape_debug();
        Error::unreadable(&self.path, format!("in `{name}`: {error}"))
    }
}
