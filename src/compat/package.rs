//! The released way to audit a file, in which the lack of an identity stands for a wheel.

use crate::inspect::archive::Container;
use crate::package::{Error, Identity, Input, Package, Stamp};

impl Package {
    /// Audits a wheel, or with an `identity`, an archive or folder.
    pub fn prepare(
        container: Container,
        identity: Option<Identity>,
        stamp: Stamp,
    ) -> Result<Self, Error> {
        let input = match identity {
            Some(identity) => Input::Archive(identity),
            None => Input::Wheel,
        };
        Self::audit(container, input, stamp)
    }
}
