//! Released methods of the model's types that the product no longer calls.

use crate::model::FileName;

impl FileName {
    /// Returns what tells files of one project and platform apart: `cp311-abi3`, or `.tar.gz`.
    pub fn kind(&self) -> String {
        self.flavor()
    }
}
