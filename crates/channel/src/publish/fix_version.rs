//! Chooses the version of a fix, and of a build that follows one.

use std::collections::{HashMap, HashSet};

use nightwheel_core::{
    ProjectName, Version, VersionLine, date_in, public_version, with_fix, with_fix_below_variants,
    without_fix,
};
use nightwheel_package::stamp::Package;

use super::publisher::{PublishError, Publisher};
use crate::answers::carried_files;
use crate::format::{FileRecord, Listed};
use crate::{Error, Snapshot};

/// Files by their project and their version without its fix.
type ByUnfixedVersion = HashMap<(ProjectName, Version), Vec<Listed>>;

impl Publisher<'_> {
    /// Gives the packages the versions that installers will choose: those of the last fixes that their versions have had.
    pub(super) fn under_last_fix(
        &self,
        snapshot: &Snapshot,
        mut packages: Vec<Package>,
    ) -> Result<Vec<Package>, PublishError> {
        if self.force {
            packages = self.under_fix_of_this_night(snapshot, packages)?;
        }
        let earlier = self.earlier_files_of_undated(snapshot, &packages)?;
        let rename = |package| self.under_fix_of_earlier_night(package, &earlier);
        packages.into_iter().map(rename).collect()
    }

    /// Returns the files of earlier nights that have the version of a package with no date, or a fix of it.
    fn earlier_files_of_undated(
        &self,
        snapshot: &Snapshot,
        packages: &[Package],
    ) -> Result<ByUnfixedVersion, Error> {
        let mut versions: HashMap<ProjectName, HashSet<Version>> = HashMap::new();
        for Package { name, .. } in packages.iter().filter(|it| it.stamp().is_undated()) {
            versions
                .entry(name.project())
                .or_default()
                .insert(without_fix(name.version()));
        }
        let mut files = ByUnfixedVersion::new();
        for (project, versions) in versions {
            snapshot.each_listed(&project, |file| {
                let unfixed = without_fix(file.name.version());
                if file.date < self.night && versions.contains(&unfixed) {
                    files
                        .entry((project.clone(), unfixed))
                        .or_default()
                        .push(file);
                }
                Ok(())
            })?;
        }
        Ok(files)
    }

    /// A version with no date lasts for as long as its source is unchanged, and so does its fix.
    fn under_fix_of_earlier_night(
        &self,
        package: Package,
        earlier: &ByUnfixedVersion,
    ) -> Result<Package, PublishError> {
        let name = &package.name;
        let files = earlier.get(&(name.project(), without_fix(name.version())));
        let is_of_its_kind =
            |it: &&Listed| it.name.file_kind().in_index() == name.file_kind().in_index();
        let relatives = Vec::from_iter(files.into_iter().flatten().filter(is_of_its_kind));
        // Another commit that happens to have this version must not pass for unchanged.
        let is_same_source = relatives
            .iter()
            .any(|it| it.commit == package.stamp().commit);
        let offered = relatives.iter().filter(|it| it.is_offered());
        match offered.map(|it| it.name.version()).max() {
            Some(fix) if fix > name.version() && (self.force || is_same_source) => {
                Ok(package.into_fix(fix)?)
            }
            _ => Ok(package),
        }
    }

    fn under_fix_of_this_night(
        &self,
        snapshot: &Snapshot,
        packages: Vec<Package>,
    ) -> Result<Vec<Package>, PublishError> {
        let manifest = snapshot.manifest_or_empty(self.night)?;
        let carried = carried_files(snapshot, &manifest)?;
        let with_variant = packages
            .iter()
            .filter(|it| it.variant.is_some() && it.name.is_wheel());
        let with_variants: HashSet<ProjectName> =
            with_variant.map(|it| it.name.project()).collect();
        let rename = |package: Package| {
            let mut name = package.name.clone();
            let project = name.project();
            let stamp = package.stamp();
            if let Some(version) = version_to_fix(&package, manifest.files.iter().chain(&carried)) {
                name = name.with_version(with_fix(version, stamp.fix));
            }
            if name.file_kind().in_index()
                && package.variant.is_none()
                && (with_variants.contains(&project)
                    || snapshot
                        .ledger
                        .indexes
                        .variants_of(&project)
                        .next()
                        .is_some())
            {
                name = name.with_version(with_fix_below_variants(name.version()));
            }
            let version = manifest.later_fix_of(&name).unwrap_or(name.version());
            if stamp.keep_version || version == package.name.version() {
                return Ok(package);
            }
            package.into_fix(version)
        };
        Ok(packages.into_iter().map(rename).collect::<Result<_, _>>()?)
    }
}

/// Returns the version among a night's `files` that `package` is a fix of, if its format has a hash or a distance.
///
/// With those of its own commit, the fix would be one more version beside the faulty one, which siblings would go on pinning.
fn version_to_fix<'a>(
    package: &Package,
    files: impl Iterator<Item = &'a FileRecord>,
) -> Option<&'a Version> {
    let format = package.stamp().scheme.format();
    if package.stamp().fix.is_none() || !format.depends_on_commit() {
        return None;
    }
    let own = public_version(package.name.version());
    let is_of_earlier_commit = |other: &Version| {
        format.has_distance()
            && date_in(other) == date_in(package.name.version())
            && VersionLine::of(other) == VersionLine::of(&own)
            && public_version(other) < own
    };
    let is_relative = |file: &&Listed| {
        file.name.project() == package.name.project()
            && file.variant == package.variant
            && !file.is_release()
    };
    let versions = files
        .map(|it| &it.listed)
        .filter(is_relative)
        .map(|it| it.name.version());
    versions
        .filter(|it| public_version(it) == own || is_of_earlier_commit(it))
        .max()
}
