//! Released methods of the model's types that the product no longer calls.

use crate::model::{Digest, FileName, Listed, Timestamp};

impl Listed {
    /// Whether it is yanked for another reason than the one that a forced rebuild gives.
    pub fn is_condemned(&self) -> bool {
        let Some(reason) = &self.yanked else {
            return false;
        };
        let replacement = reason.strip_prefix("replaced by ");
        replacement.is_none_or(|name| name.parse::<FileName>().is_err())
    }

    /// Returns what stays the same of a file when it is yanked or pruned, apart from its name.
    ///
    /// Two imported files can have the same value, if one is a renamed copy of the other.
    pub fn identity(&self) -> (Digest, Timestamp, Option<u64>) {
        (
            self.sha256,
            self.uploaded,
            self.name.build().map(|build| build.number),
        )
    }
}

impl FileName {
    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub fn kind(&self) -> String {
        self.flavor()
    }
}
