//! A store in a folder on this machine.
//!
//! A write goes to a temporary file, called a draft, which is synced. Then, under a lock that all
//! processes share, its condition is checked and the draft is renamed into place.

use std::fmt;
use std::fs::DirEntry;
use std::io::ErrorKind::{InvalidInput, NotADirectory, NotFound, Unsupported};
use std::io::{self, Read, Seek, Write};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::Once;

use fs_err::File;
use nightwheel_core::{BestEffort, Digest, Hashing, Key, Timestamp, files};
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::probe;
use crate::spool::Spool;
use crate::store::{
    Body, Capabilities, Condition, ETag, Entry, Head, Listing, ListingPage, Probing, Store, Written,
};

/// The folder for the lock, the drafts and the reserve. No key can name it.
const PRIVATE_FOLDER: &str = ".nightwheel";
const DRAFT_PREFIX: &str = "draft-";

/// A file that pruning deletes on a full disk, to make room for the commit that frees the rest.
const RESERVE: &str = "reserve";
const RESERVE_SIZE: usize = 256 << 10;

/// How many of a file's first bytes count towards its ETag.
const ETAG_PREFIX_SIZE: u64 = 64 << 10;
const COPY_BUFFER_SIZE: usize = 1 << 20;
const ENTRIES_PER_PAGE: usize = 1000;

/// A store whose objects are the files below a folder.
pub struct FolderStore {
    root: PathBuf,
    /// Completed once this process has created the reserve, or has released it.
    reserve_handled: Once,
}

impl FolderStore {
    /// Opens the store at `root`. The first write creates the folder.
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            reserve_handled: Once::new(),
        }
    }

    pub(crate) fn address(root: &Path) -> String {
        // A path that cannot be made absolute is still the same on the next run.
        let path = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
        path.components().as_path().display().to_string()
    }

    /// Whether the key's file exists and is inside the store, once symlinks are followed.
    pub fn holds(&self, key: &Key) -> bool {
        match (self.path(key).canonicalize(), self.root.canonicalize()) {
            (Ok(path), Ok(root)) => path.starts_with(root),
            _ => false,
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.root.join(key.as_str())
    }

    /// Opens an object's file. Returns `None` if there is no such object.
    fn file(&self, key: &Key) -> io::Result<Option<File>> {
        let path = self.path(key);
        // Windows cannot open a folder as a file, and would open a device for some names.
        if cfg!(windows) && (path.is_dir() || files::check_name(key.as_str()).is_err()) {
            return Ok(None);
        }
        let file = files::when_not_in_use("open file", &path, || std::fs::File::open(&path));
        match file.map(|file| File::from_parts(file, path)) {
            Ok(file) if file.metadata()?.is_file() => Ok(Some(file)),
            Ok(_) => Ok(None),
            Err(error) if error.kind() == NotFound => Ok(None),
            Err(error) if error.kind() == NotADirectory && self.root.is_dir() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the private folder, which it creates if need be.
    fn private_folder(&self) -> io::Result<PathBuf> {
        let folder = self.root.join(PRIVATE_FOLDER);
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Waits for the store's lock, which is held until the file is dropped.
    fn lock(&self) -> io::Result<std::fs::File> {
        let lock = files::open_lock(&self.private_folder()?.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Returns a synced temporary file with all that `fill` writes. `key` is for the error message.
    fn draft<T>(
        &self,
        key: &Key,
        fill: impl FnOnce(&mut std::fs::File) -> io::Result<T>,
    ) -> io::Result<NamedTempFile> {
        // A usual temporary file would keep a web server out on Unix, and stay marked as temporary on Windows.
        let create = |path: &Path| File::create_new(path).map(File::into_file);
        let mut draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(self.private_folder()?, create)?;
        match fill(draft.as_file_mut()).and_then(|_| draft.as_file().sync_all()) {
            Ok(()) => Ok(draft),
            Err(error) => {
                let message = format!("cannot write `{}`: {error}", self.path(key).display());
                Err(io::Error::new(error.kind(), message))
            }
        }
    }

    /// Renames `draft` into place, if `condition` holds.
    fn install(
        &self,
        key: &Key,
        draft: NamedTempFile,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let path = self.path(key);
        let folder = path.parent().unwrap_or(&self.root);
        files::check_name(key.as_str())?;
        let lock = self.lock()?;
        if !condition.holds(|| self.head(key))? {
            return Ok(Written::Conflict);
        }
        let new_folders = folder
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        fs_err::create_dir_all(folder)?;
        let draft = draft.into_temp_path();
        files::rename(&draft, &path)?;
        drop(lock);
        // A rename survives a power cut only once its folder and each new folder's parent are synced.
        if cfg!(unix) {
            for folder in folder.ancestors().take(new_folders + 1) {
                sync_folder(folder)?;
            }
        }
        if *key == Key::ledger() {
            self.reserve_handled.call_once(|| {
                self.create_reserve()
                    .best_effort("the disk is nearly full already");
            });
        }
        Ok(Written::Done)
    }

    fn create_reserve(&self) -> io::Result<()> {
        let path = self.private_folder()?.join(RESERVE);
        if path.exists() {
            return Ok(());
        }
        // Zeros would take no space on a file system that compresses.
        let mut noise = vec![0; RESERVE_SIZE];
        fastrand::fill(&mut noise);
        let draft = self.draft(&Key::ledger(), |file| file.write_all(&noise))?;
        files::rename(&draft.into_temp_path(), &path)
    }
}

/// The objects below a folder, depth first and by name. It follows no symlink below that folder.
struct Walk {
    root: PathBuf,
    /// The folder to read before anything of `pending`.
    next_folder: Option<PathBuf>,
    /// What is left to visit, with the next one last.
    pending: Vec<DirEntry>,
}

impl Walk {
    fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        loop {
            match self.step() {
                Ok(Some(entry)) => return Ok(Some(entry)),
                // `NotFound` means that the folder does not exist, or that something was deleted during the walk.
                Err(error) if error.kind() != NotFound => return Err(error),
                _ if self.next_folder.is_none() && self.pending.is_empty() => return Ok(None),
                _ => {}
            }
        }
    }

    /// Reads one folder, or visits one name. Anything but a file with a valid key is no object, because nightwheel did not write it.
    fn step(&mut self) -> io::Result<Option<Entry>> {
        if let Some(folder) = self.next_folder.take() {
            // On Windows a folder is in use while another run's `delete` tries to remove it.
            let read = || std::fs::read_dir(&folder)?.collect();
            let mut found: Vec<DirEntry> = files::when_not_in_use("list folder", &folder, read)?;
            found.sort_by_cached_key(DirEntry::file_name);
            self.pending.extend(found.into_iter().rev());
            return Ok(None);
        }
        let Some(found) = self.pending.pop() else {
            return Ok(None);
        };
        let path = found.path();
        let metadata = files::when_not_in_use("read the metadata of", &path, || found.metadata())?;
        if metadata.is_dir() {
            self.next_folder = Some(path);
            return Ok(None);
        }
        let name = path.strip_prefix(&self.root).ok().and_then(Path::to_str);
        match name.map(|name| name.replace(MAIN_SEPARATOR, "/").parse()) {
            Some(Ok(key)) if metadata.is_file() => Ok(Some(Entry {
                key,
                modified: metadata.modified()?.into(),
            })),
            _ => Ok(None),
        }
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // The last ancestor of a relative path is the empty path, which cannot be opened without the `.`.
    match File::open(folder.join(".")).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder, and a concurrent prune may have removed it.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported | NotFound) => Ok(()),
        other => other,
    }
}

/// Removes a file. Returns whether it was there.
fn remove_if_present(path: &Path) -> io::Result<bool> {
    match files::when_not_in_use("remove file", path, || std::fs::remove_file(path)) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// The ETag is a hash of the file's size, time and first bytes. Size and time alone could repeat
/// within one tick of the clock, but a mutable object states its generation near its start.
fn read_head(file: &mut File) -> io::Result<Head> {
    let metadata = file.metadata()?;
    let mut hashing = Hashing::new(io::sink());
    write!(hashing, "{} {:?} ", metadata.len(), metadata.modified()?)?;
    io::copy(&mut file.take(ETAG_PREFIX_SIZE), &mut hashing)?;
    let (digest, _) = hashing.finish();
    Ok(Head {
        tag: ETag(digest.to_string()),
        size: metadata.len(),
        headers: None,
        shows_token: false,
    })
}

impl Store for FolderStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        let Some(mut file) = self.file(key)? else {
            return Ok(None);
        };
        Ok(Some(read_head(&mut file)?))
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, ETag)>, Error> {
        let Some(mut file) = self.file(key)? else {
            return Ok(None);
        };
        let etag = read_head(&mut file)?.tag;
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(Some((bytes, etag)))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Body>, Error> {
        let Some(mut file) = self.file(key)? else {
            return Ok(None);
        };
        file.seek(io::SeekFrom::Start(offset))?;
        Ok(Some(Box::new(file)))
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        let draft = self.draft(key, |file| io::copy(&mut spool.reader(), file))?;
        self.install(key, draft, condition)
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let source = Hashing::new(File::open(path)?);
        let mut source = io::BufReader::with_capacity(COPY_BUFFER_SIZE, source);
        let draft = self.draft(key, |file| io::copy(&mut source, file))?;
        let (actual, _) = source.into_inner().finish();
        if actual != digest {
            return Err(Error::file_changed(key, path));
        }
        self.install(key, draft, &Condition::Always).map(drop)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let source = self.file(from)?.ok_or_else(|| Error::missing(from))?;
        let draft = self.draft(to, |file| io::copy(&mut source.file(), file))?;
        self.install(to, draft, condition)
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        let path = self.path(key);
        let _lock = self.lock()?;
        remove_if_present(&path)?;
        let parents = path.ancestors().skip(1);
        for folder in parents.take_while(|folder| *folder != self.root) {
            std::fs::remove_dir(folder).best_effort("a folder that is not empty stays");
        }
        Ok(())
    }

    fn listing(&self, folder: &str) -> Listing {
        let mut walk = Walk {
            root: self.root.clone(),
            next_folder: Some(self.root.join(folder)),
            pending: Vec::new(),
        };
        Box::new(move || {
            let mut entries = Vec::new();
            while entries.len() < ENTRIES_PER_PAGE
                && let Some(entry) = walk.next_entry()?
            {
                entries.push(entry);
            }
            let is_last = entries.len() < ENTRIES_PER_PAGE;
            Ok(ListingPage { entries, is_last })
        })
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        let entries = match fs_err::read_dir(self.root.join(PRIVATE_FOLDER)) {
            Err(error) if error.kind() == NotFound => return Ok(0),
            other => other?,
        };
        let mut removed = 0;
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            let is_draft = name.to_string_lossy().starts_with(DRAFT_PREFIX);
            // A draft whose metadata cannot be read has just been renamed into place.
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            let is_old = modified.is_ok_and(|modified| Timestamp::from(modified) < time);
            if is_draft && is_old && remove_if_present(&entry.path())? {
                removed += 1;
            }
        }
        Ok(removed)
    }

    fn capabilities(&self, probing: Probing) -> Result<Capabilities, Error> {
        Ok(match probing {
            Probing::Never | Probing::IfNeeded => Capabilities::FULL,
            Probing::Always => Capabilities {
                conditions: probe::conditions(self)?,
                ..Capabilities::FULL
            },
        })
    }

    fn release_reserve(&self) -> Result<(), Error> {
        // Otherwise the next commit of this process would use the space for a new reserve.
        self.reserve_handled.call_once(|| ());
        remove_if_present(&self.root.join(PRIVATE_FOLDER).join(RESERVE))?;
        Ok(())
    }

    fn remove_root(&self) -> Result<(), Error> {
        match fs_err::remove_dir_all(self.root.join(PRIVATE_FOLDER)) {
            Err(error) if error.kind() != NotFound => return Err(error.into()),
            _ => std::fs::remove_dir(&self.root).best_effort("a folder that is not empty stays"),
        }
        Ok(())
    }
}

impl fmt::Display for FolderStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
