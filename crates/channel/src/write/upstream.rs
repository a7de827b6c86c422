//! Reads and commits the lists of the upstream projects that the channel's wheels need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightwheel_core::{Night, ProjectName, Requirement};

use crate::answers::Records;
use crate::error::Error;
use crate::format::{Dependencies, Expectation, UpstreamList};
use crate::read::handle::Channel;
use crate::read::snapshot::Snapshot;

/// What a look at the upstream index has found.
pub struct Refresh {
    pub index: String,
    /// The lists that have changed. The commit sets their generation.
    pub lists: Vec<UpstreamList>,
    /// The projects whose lists go, as those of the channel's own projects must.
    pub dropped: BTreeSet<ProjectName>,
    pub is_whole: bool,
}

impl Snapshot<'_> {
    pub fn dependencies(&self) -> Option<&Dependencies> {
        self.ledger.dependencies.as_ref()
    }

    pub fn upstream_list(&self, project: &ProjectName) -> Result<Option<Arc<UpstreamList>>, Error> {
        self.ledger
            .upstream_list(project)
            .map(|digest| self.record(digest))
            .transpose()
    }

    /// Returns the requirements of these nights' wheels, and the projects that those nights await.
    pub fn requirements_on(
        &self,
        nights: &[Night],
    ) -> Result<(Vec<Requirement>, BTreeSet<ProjectName>), Error> {
        let mut requirements = BTreeMap::new();
        let mut awaited = BTreeSet::new();
        for night in nights {
            let record = self.manifest_or_empty(*night)?;
            let mut seen = BTreeSet::new();
            for wheel in record
                .listed()
                .filter(|file| file.name.is_wheel() && seen.insert(file.metadata))
            {
                let own = self.requirements_of(wheel, &record)?;
                requirements.extend(own.into_iter().map(|it| (it.to_string(), it)));
            }
            awaited.extend(
                record
                    .expectations
                    .stated
                    .iter()
                    .filter_map(Expectation::project)
                    .cloned(),
            );
        }
        Ok((requirements.into_values().collect(), awaited))
    }
}

impl Channel {
    /// Lists stay once they are there, because the wheels of older nights may need them.
    pub fn record_dependencies(&self, refresh: &Refresh) -> Result<(), Error> {
        self.commit(|transaction| {
            let known = transaction.ledger.dependencies.take();
            let mut lists = known.map(|it| it.lists).unwrap_or_default();
            for list in &refresh.lists {
                let generation = transaction.generation();
                lists.insert(
                    list.upstream.clone(),
                    transaction.add_record(Arc::new(UpstreamList {
                        generation,
                        ..list.clone()
                    }))?,
                );
            }
            lists.retain(|project, _| !refresh.dropped.contains(project));
            transaction.ledger.dependencies = Some(Dependencies {
                index: refresh.index.clone(),
                lists,
                is_whole: refresh.is_whole,
            });
            Ok(())
        })
    }

    /// Stops listing upstream projects. Their pages are deleted.
    pub fn forget_dependencies(&self) -> Result<(), Error> {
        self.commit(|transaction| {
            transaction.ledger.dependencies = None;
            Ok(())
        })
    }
}
