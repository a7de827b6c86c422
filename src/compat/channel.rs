//! Released methods of the channel's types that the product no longer calls.

use std::collections::BTreeMap;

use crate::channel::{Channel, Error, ProposedPin, Snapshot};
use crate::model::{
    Demands, FileName, JobRecord, Lineage, Listed, Name, Night, ProjectName, SourceRecord,
};

impl Channel {
    /// Records a night's plan and pins its sources. Returns the pins that are now in force.
    ///
    /// `due` are the night's jobs, and `all` are all the jobs of the config. A source replaces an
    /// existing pin only if its flag is true.
    pub fn begin(
        &self,
        night: Night,
        due: &[JobRecord],
        all: &[JobRecord],
        sources: &BTreeMap<Name, (SourceRecord, bool)>,
    ) -> Result<BTreeMap<Name, SourceRecord>, Error> {
        let mut pins = BTreeMap::new();
        for (recipe, (record, replaces_existing)) in sources {
            let pin = ProposedPin {
                record: record.clone(),
                lineage: Lineage::default(),
                replaces_existing: *replaces_existing,
            };
            pins.insert(recipe.clone(), pin);
        }
        self.begin_night(night, due, all, &pins, &Demands::default())
    }
}

impl Snapshot<'_> {
    /// Returns, by project, the files that have the project and version of one of `names`.
    pub fn rivals<'n>(
        &self,
        names: impl IntoIterator<Item = &'n FileName>,
    ) -> Result<BTreeMap<ProjectName, Vec<Listed>>, Error> {
        self.files_of_same_version(names)
    }
}
