//! Refuses a package that loads only because the job's folders are still there.

use nightwheel_package::archive::base_name;
use nightwheel_package::bundle::is_drivers_or_pythons;
use nightwheel_package::stamp::Package;

use super::JobError;
use super::build_machine::BuildMachine;

/// Returns each library that a package needs and that nothing is known to supply, with that package.
pub(super) fn unsupplied(packages: &[Package]) -> Vec<(&Package, &str)> {
    let mut unsupplied = Vec::new();
    for package in packages {
        let required = package.required_projects();
        let siblings = packages
            .iter()
            .filter(|it| it.name.is_wheel() && required.contains(&it.name.project()));
        for library in package.undeclared_libraries() {
            let mut siblings = siblings.clone();
            if !is_drivers_or_pythons(library) && !siblings.any(|it| it.holds(base_name(library))) {
                unsupplied.push((package, library));
            }
        }
    }
    unsupplied
}

/// Fails if one of the `unsupplied` libraries is in the source, the build, a download or the cache.
pub(super) fn check(
    unsupplied: &[(&Package, &str)],
    machine: &BuildMachine,
) -> Result<(), JobError> {
    let names = Vec::from_iter(unsupplied.iter().map(|(_, library)| base_name(library)));
    let paths = machine.find_in_job_folders(&names)?;
    for ((package, library), name) in unsupplied.iter().zip(names) {
        let has_name = |path: &&String| base_name(path).eq_ignore_ascii_case(name);
        if let Some(path) = paths.iter().find(has_name) {
            return Err(JobError::LibraryOfJob {
                file: Box::new(package.name.clone()),
                library: (*library).to_owned(),
                path: path.clone(),
            });
        }
    }
    Ok(())
}
