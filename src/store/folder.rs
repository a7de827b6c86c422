//! A store in a folder: write a temporary file, sync it, then check and rename under a lock.

use std::fmt;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;

use fs_err::File;
use tempfile::NamedTempFile;

use super::{Condition, Entry, Error, Head, Spool, Store, Tag, Written};
use crate::model::{BestEffort, Digest, Hashing, Key, Timestamp};

/// Holds the lock and unfinished writes. No key can name it.
const PRIVATE: &str = ".nightwheel";

/// A file that pruning deletes on a full disk, to make room for the commit that frees the rest.
const RESERVE: &str = "reserve";
const RESERVE_SIZE: usize = 256 << 10;

pub struct FolderStore {
    root: PathBuf,
    /// Completed once this process has set the reserve aside, or has released it.
    reserved: Once,
}

impl FolderStore {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            reserved: Once::new(),
        }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.root.join(key.as_str())
    }

    fn file(&self, key: &Key) -> io::Result<Option<File>> {
        match File::open(self.path(key)) {
            Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotADirectory && self.root.is_dir() => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the key leads to a file that is really in the store, and not through a symlink out of it.
    pub fn holds(&self, key: &Key) -> bool {
        self.path(key)
            .canonicalize()
            .ok()
            .zip(self.root.canonicalize().ok())
            .is_some_and(|(path, root)| path.starts_with(root))
    }

    fn private(&self) -> io::Result<PathBuf> {
        let folder = self.root.join(PRIVATE);
        fs_err::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn lock(&self) -> io::Result<File> {
        let lock = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.private()?.join("lock"))?;
        lock.file().lock()?;
        Ok(lock)
    }

    fn draft(
        &self,
        key: &Key,
        fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>,
    ) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        // The default is for the owner alone, which would keep a web server out.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut draft = builder.prefix("draft-").tempfile_in(self.private()?)?;
        let written = fill(draft.as_file_mut()).and_then(|()| draft.as_file().sync_all());
        written.map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write `{}`: {error}", self.path(key).display()),
            )
        })?;
        Ok(draft)
    }

    fn install(
        &self,
        key: &Key,
        draft: NamedTempFile,
        condition: &Condition,
    ) -> Result<Written, Error> {
        let path = self.path(key);
        let folder = path.parent().unwrap_or(&self.root);
        let lock = self.lock()?;
        if *condition != Condition::Always
            && Condition::still(self.head(key)?.map(|head| head.tag)) != *condition
        {
            return Ok(Written::Conflict);
        }
        let new_folders = folder
            .ancestors()
            .take_while(|folder| !folder.exists())
            .count();
        fs_err::create_dir_all(folder)?;
        let draft = draft.into_temp_path();
        fs_err::rename(&draft, &path)?;
        drop(lock);
        // A rename outlives a power cut only once its folder, and each new folder's parent, is synced.
        if cfg!(unix) {
            for folder in folder.ancestors().take(new_folders + 1) {
                sync_folder(folder)?;
            }
        }
        if *key == Key::ledger() {
            self.reserved.call_once(|| {
                self.set_reserve_aside()
                    .best_effort("the disk is nearly full already")
            });
        }
        Ok(Written::Done)
    }

    fn set_reserve_aside(&self) -> io::Result<()> {
        let path = self.private()?.join(RESERVE);
        if path.exists() {
            return Ok(());
        }
        // A file system that compresses would set nothing aside for zeros.
        let mut noise = vec![0; RESERVE_SIZE];
        fastrand::fill(&mut noise);
        let draft = self.draft(&Key::ledger(), |file| file.write_all(&noise))?;
        fs_err::rename(draft.into_temp_path(), path)
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, NotFound, Unsupported};
    // The parent of a relative path's first part is the empty path.
    match File::open(folder.join(".")).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder, and a concurrent prune may have removed it.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported | NotFound) => Ok(()),
        other => other,
    }
}

/// Removes a file. Returns whether it was there.
fn remove_if_present(path: &Path) -> io::Result<bool> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}

/// Size and time alone could repeat within one tick of the clock. Mutable objects state their generation near their start.
fn head(file: &mut File) -> io::Result<Head> {
    let metadata = file.metadata()?;
    let mut hashing = Hashing::new(io::sink());
    write!(hashing, "{} {:?} ", metadata.len(), metadata.modified()?)?;
    io::copy(&mut file.take(1 << 16), &mut hashing)?;
    Ok(Head {
        tag: Tag(hashing.finish().0.to_string()),
        size: metadata.len(),
        headers: None,
    })
}

impl Store for FolderStore {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        Ok(self.file(key)?.as_mut().map(head).transpose()?)
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error> {
        let Some(mut file) = self.file(key)? else {
            return Ok(None);
        };
        let tag = head(&mut file)?.tag;
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(Some((bytes, tag)))
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        let Some(mut file) = self.file(key)? else {
            return Ok(None);
        };
        file.seek(io::SeekFrom::Start(offset))?;
        Ok(Some(Box::new(file)))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        let written = self.install(
            key,
            self.draft(key, |file| file.write_all(bytes))?,
            condition,
        )?;
        let same = written == Written::Conflict
            && self.get(key)?.is_some_and(|(stored, _)| stored == bytes);
        Ok(if same { Written::Done } else { written })
    }

    fn put_spool(&self, key: &Key, spool: &Spool, condition: &Condition) -> Result<Written, Error> {
        self.install(
            key,
            self.draft(key, |file| io::copy(&mut spool.reader(), file).map(drop))?,
            condition,
        )
    }

    fn put_file(&self, key: &Key, path: &Path, digest: Digest) -> Result<(), Error> {
        let mut source = Hashing::new(File::open(path)?);
        let draft = self.draft(key, |file| {
            io::copy(
                &mut io::BufReader::with_capacity(1 << 20, &mut source),
                file,
            )
            .map(drop)
        })?;
        if source.finish().0 != digest {
            return Err(Error::Damaged {
                key: key.to_string(),
                cause: format!("`{}` changed after it was hashed", path.display()),
            });
        }
        self.install(key, draft, &Condition::Always).map(drop)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let source = self.file(from)?.ok_or_else(|| Error::Missing {
            key: from.to_string(),
        })?;
        self.install(
            to,
            self.draft(to, |file| io::copy(&mut source.file(), file).map(drop))?,
            condition,
        )
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        let path = self.path(key);
        let _lock = self.lock()?;
        remove_if_present(&path)?;
        for folder in path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.root)
        {
            std::fs::remove_dir(folder).best_effort("only an empty folder is meant to go");
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.list_where(folder, &|_| true)
    }

    fn list_where(&self, folder: &str, keep: &dyn Fn(&Entry) -> bool) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for entry in walkdir::WalkDir::new(self.root.join(folder)).sort_by_file_name() {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok(found) => found,
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|error| error.kind() == io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                Err(error) => return Err(io::Error::from(error).into()),
            };
            let name = crate::inspect::archive::name_in(&self.root, entry.path())
                .filter(|_| metadata.is_file());
            // A name that is no key was not written here.
            if let Some(key) = name.and_then(|name| name.parse().ok()) {
                entries.extend(
                    Some(Entry {
                        key,
                        modified: metadata.modified()?.into(),
                    })
                    .filter(keep),
                );
            }
        }
        Ok(entries)
    }

    fn sweep_unfinished(&self, time: Timestamp) -> Result<usize, Error> {
        let entries = match fs_err::read_dir(self.root.join(PRIVATE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
            other => other?,
        };
        let mut removed = 0;
        for entry in entries {
            let entry = entry?;
            // A draft that cannot be looked at has just been renamed into place.
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            let is_old = modified.is_ok_and(|modified| Timestamp::from(modified) < time);
            if is_old && entry.file_name().to_string_lossy().starts_with("draft-") {
                removed += usize::from(remove_if_present(&entry.path())?);
            }
        }
        Ok(removed)
    }

    fn release_reserve(&self) -> Result<(), Error> {
        self.reserved.call_once(|| ());
        remove_if_present(&self.root.join(PRIVATE).join(RESERVE))?;
        Ok(())
    }
}

impl fmt::Display for FolderStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
