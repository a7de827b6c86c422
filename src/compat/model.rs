//! Released methods of the model's types that the product no longer calls.

use crate::model::{FileName, Listed};

impl Listed {
    /// Whether it is yanked for another reason than the one that a forced rebuild gives.
    pub fn is_condemned(&self) -> bool {
        let Some(reason) = &self.yanked else {
            return false;
        };
        let replacement = reason.strip_prefix("replaced by ");
        replacement.is_none_or(|name| name.parse::<FileName>().is_err())
    }
}

impl FileName {
    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub fn kind(&self) -> String {
        self.flavor()
    }
}
