//! Records and reads what explains a night's failures.

use std::collections::BTreeMap;

use nightwheel_core::{JobId, Night};

use crate::format::{NightRecord, Setback, Tools};
use crate::{Channel, Error, Snapshot};

impl Channel {
    /// Adds the tools of the jobs that a run has built, and replaces the night's setbacks.
    pub fn record_diagnosis(
        &self,
        night: Night,
        tools: &BTreeMap<JobId, Tools>,
        setbacks: &BTreeMap<JobId, Setback>,
    ) -> Result<(), Error> {
        self.commit(|transaction| {
            let supplement = transaction.supplement(night)?;
            supplement.tools.extend(tools.clone());
            supplement.setbacks.clone_from(setbacks);
            Ok(())
        })
    }
}

impl Snapshot<'_> {
    /// Returns the tools that a job's files were built with, on this night or on the one that it reused.
    pub fn tools_of(&self, record: &NightRecord, job: &JobId) -> Result<Option<Tools>, Error> {
        let mut record = record.clone();
        loop {
            if let Some(tools) = record.supplement.tools.get(job) {
                return Ok(Some(tools.clone()));
            }
            let reused = record
                .manifest
                .job(job)
                .and_then(|job| job.result()?.reused);
            match reused.filter(|night| *night < record.manifest.date) {
                Some(night) => record = self.night_or_empty(night)?,
                None => return Ok(None),
            }
        }
    }
}
