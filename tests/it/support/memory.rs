//! A store in memory that behaves as S3 does, with a hook around each operation; and a clock that a test moves.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nightwheel::channel::{Batch, Channel, Error as ChannelError, Provenance};
use nightwheel::model::{Artifact, Clock, Digest, Events, FileName, Key, Needs, Site, Timestamp};
use nightwheel::store::{Condition, Entry, Error, Head, Store, Tag, Written};

pub(crate) struct TestClock(pub(crate) Mutex<Timestamp>);

impl TestClock {
    pub(crate) fn at(time: &str) -> Arc<Self> {
        Arc::new(Self(Mutex::new(time.parse().unwrap())))
    }

    pub(crate) fn advance(&self, days: i64) {
        *self.0.lock().unwrap() += chrono::TimeDelta::days(days);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }

    fn sleep(&self, _: Duration) {}
}

pub(crate) type Objects = BTreeMap<Key, (Vec<u8>, Timestamp)>;
/// Called before an operation and again after it, with its name. An error from the second call is a lost answer.
pub(crate) type Hook = Arc<dyn Fn(&str, &Key, bool) -> Result<(), Error> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Memory {
    pub(crate) objects: Arc<Mutex<Objects>>,
    pub(crate) clock: Arc<TestClock>,
    pub(crate) hook: Hook,
}

impl Memory {
    pub(crate) fn new(objects: Objects, clock: &Arc<TestClock>) -> Self {
        Self {
            objects: Arc::new(Mutex::new(objects)),
            clock: clock.clone(),
            hook: Arc::new(|_, _, _| Ok(())),
        }
    }

    pub(crate) fn contents(&self) -> Objects {
        self.objects.lock().unwrap().clone()
    }

    pub(crate) fn channel(&self) -> Channel {
        channel(Arc::new(self.clone()), self.clock.clone())
    }

    fn operation<T>(
        &self,
        name: &str,
        key: &Key,
        work: impl FnOnce(&mut Objects) -> T,
    ) -> Result<T, Error> {
        (self.hook)(name, key, false)?;
        let result = work(&mut self.objects.lock().unwrap());
        (self.hook)(name, key, true).map(|()| result)
    }

    fn write(
        &self,
        objects: &mut Objects,
        key: &Key,
        bytes: &[u8],
        condition: &Condition,
    ) -> Written {
        let stored = objects.get(key).map(|(bytes, _)| bytes);
        if *condition != Condition::Always
            && Condition::still(stored.map(|bytes| tag(bytes))) != *condition
        {
            return if stored.is_some_and(|stored| stored == bytes) {
                Written::Done
            } else {
                Written::Conflict
            };
        }
        objects.insert(key.clone(), (bytes.to_vec(), self.clock.now()));
        Written::Done
    }
}

/// As on S3, the same bytes have the same tag.
fn tag(bytes: &[u8]) -> Tag {
    Tag(Digest::of(bytes).to_string())
}

impl Store for Memory {
    fn head(&self, key: &Key) -> Result<Option<Head>, Error> {
        self.operation("head", key, |objects| {
            objects.get(key).map(|(bytes, _)| Head {
                tag: tag(bytes),
                size: bytes.len() as u64,
                headers: None,
            })
        })
    }

    fn get(&self, key: &Key) -> Result<Option<(Vec<u8>, Tag)>, Error> {
        self.operation("get", key, |objects| {
            objects
                .get(key)
                .map(|(bytes, _)| (bytes.clone(), tag(bytes)))
        })
    }

    fn open(&self, key: &Key, offset: u64) -> Result<Option<Box<dyn Read + Send>>, Error> {
        Ok(self.get(key)?.map(|(mut bytes, _)| {
            Box::new(std::io::Cursor::new(
                bytes.split_off(offset.try_into().unwrap()),
            )) as _
        }))
    }

    fn put(&self, key: &Key, bytes: &[u8], condition: &Condition) -> Result<Written, Error> {
        self.operation("put", key, |objects| {
            self.write(objects, key, bytes, condition)
        })
    }

    fn put_file(&self, key: &Key, path: &Path, _: Digest) -> Result<(), Error> {
        self.operation("put_file", key, |objects| {
            self.write(
                objects,
                key,
                &std::fs::read(path).unwrap(),
                &Condition::Always,
            )
        })
        .map(drop)
    }

    fn copy(&self, from: &Key, to: &Key, condition: &Condition) -> Result<Written, Error> {
        let copied = self.operation("copy", to, |objects| {
            objects
                .get(from)
                .cloned()
                .map(|(bytes, _)| self.write(objects, to, &bytes, condition))
        })?;
        copied.ok_or_else(|| Error::Missing {
            key: from.to_string(),
        })
    }

    fn delete(&self, key: &Key) -> Result<(), Error> {
        self.operation("delete", key, |objects| drop(objects.remove(key)))
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.operation("list", &folder.parse().unwrap(), |objects| {
            objects
                .iter()
                .filter(|(key, _)| key.as_str().starts_with(folder))
                .map(|(key, (_, modified))| Entry {
                    key: key.clone(),
                    modified: *modified,
                })
                .collect()
        })
    }

    fn sweep_unfinished(&self, _: Timestamp) -> Result<usize, Error> {
        Ok(0)
    }
}

impl std::fmt::Display for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("memory")
    }
}

pub(crate) fn channel(store: Arc<dyn Store>, clock: Arc<TestClock>) -> Channel {
    let mut channel = Channel::new(store, clock, Events::default());
    channel.site = Some(Site {
        title: "Tinyinfer nightlies".into(),
        default_variant: "cpu".parse().ok(),
        public_url: None,
        retention: Some(60),
    });
    channel
}

/// A made-up file, whose bytes are its name.
pub(crate) fn artifact(folder: &Path, name: &str) -> Artifact {
    let (path, parsed) = (folder.join(name), name.parse::<FileName>().unwrap());
    std::fs::write(&path, name).unwrap();
    Artifact {
        path,
        sha256: Digest::of(name),
        size: name.len() as u64,
        unnumbered: None,
        platform: parsed.platform_tags()[0].platform().unwrap(),
        variant: nightwheel::model::variant_of(parsed.version()).unwrap(),
        commit: None,
        metadata: parsed.is_wheel().then(|| b"Name: x\n".to_vec()),
        requires_python: None,
        pins: Vec::new(),
        needs: Needs::default(),
        original: parsed.version().clone(),
        name: parsed,
    }
}

pub(crate) fn upload(
    channel: &Channel,
    night: &str,
    files: &[Artifact],
) -> Result<(), ChannelError> {
    channel.publish(&Batch {
        night: night.parse().unwrap(),
        files,
        known: &[],
        job: None,
        provenance: &Provenance::default(),
        force: false,
    })?;
    channel.render()
}
