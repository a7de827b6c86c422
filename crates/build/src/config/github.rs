//! The settings that a store on GitHub cannot serve. They are refused when they are read, and not after a build.

use nightwheel_channel::format::AliasForm;
use nightwheel_store::Location;

use super::{Problem, PublishFile};

impl PublishFile {
    pub(super) fn check_fits(&self, store: &Location) -> Result<(), Problem> {
        let Some(site) = store.github() else {
            return Ok(());
        };
        for (index, alias) in self.alias.iter().flatten().enumerate() {
            Problem::unless(
                alias.form != AliasForm::Latest,
                &format!("alias.{index}.form"),
                "a store on GitHub cannot keep an archive at a fixed address, because its files are release assets",
                "send users to `latest/NAME-PLATFORM.json`, which has the newest archive's URL, or publish to a bucket",
            )?;
            Problem::unless(
                alias.form != AliasForm::Json,
                &format!("alias.{index}.form"),
                "GitHub Pages cannot serve an index in JSON with the content type that installers require",
                "use the form `simple`, or publish to a bucket",
            )?;
            site.check_served(&alias.path.to_string())
                .map_err(|reason| {
                    Problem::new(
                        &format!("alias.{index}.path"),
                        reason,
                        "choose another path",
                    )
                })?;
        }
        Ok(())
    }
}
