//! What stamping changes in each kind of file. Each fills a draft for the one writer.

pub(crate) mod folder_wheel;
pub(crate) mod sdist;
pub(crate) mod sdk;
pub(crate) mod wheel;
