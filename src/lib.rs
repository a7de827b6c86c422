//! nightwheel builds, proves and publishes nightly Python wheels and native library archives.
//!
//! Most people use the `nightwheel` command. A Rust program starts at one of three places:
//!
//! - [`Project`] opens a publish.toml, to plan a night, publish it, or upload files to it.
//! - [`ChannelReader`] reads a published channel, from a URL or a folder.
//! - [`inspect()`] says what a wheel, archive, folder or binary needs of a machine.
//!
//! ```
//! use nightwheel::{ChannelReader, Project, PublishRequest};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let recipe = folder.path().join("recipes/hello");
//! std::fs::create_dir_all(recipe.join("site"))?;
//! std::fs::write(folder.path().join("publish.toml"), "store.url = 'public'")?;
//! std::fs::write(recipe.join("site/hello.py"), "print('Hello')")?;
//! std::fs::write(
//!     recipe.join("recipe.toml"),
//!     r#"
//!     version = "1.0"
//!     matrix.platform = "any"
//!     wheel = [{ name = "hello", dir = "site" }]
//!     "#,
//! )?;
//!
//! let project = Project::open(folder.path())?;
//! let request = PublishRequest::new("2026-06-01".parse()?);
//! assert!(project.plan(&request)?.jobs()[0].will_run());
//! assert!(project.publish(&request)?.ok);
//!
//! let channel = ChannelReader::open(&folder.path().join("public").to_string_lossy())?;
//! let files = channel.files("2026-06-01".parse()?)?;
//! assert_eq!(files[0].name.to_string(), "hello-1.0.dev20260601-py3-none-any.whl");
//!
//! let wheel = channel.download(&files[0], folder.path())?;
//! assert!(nightwheel::inspect(wheel).ok);
//! # Ok(())
//! # }
//! ```
//!
//! Every call blocks, so async code must make it from a thread that may block.
//!
//! [`model`] has the names, dates and records that these take and return.

#[warn(missing_docs)]
mod api;
mod cli;

pub use api::{ChannelReader, Error, ErrorKind, Project, inspect, model};
#[doc(hidden)]
pub use cli::main;
pub use nightwheel_build::job::JobReport;
pub use nightwheel_build::plan::{Agenda, PlannedJob, PublishRequest};
pub use nightwheel_channel::sign::PublicKey;
pub use nightwheel_channel::site::Status;
pub use nightwheel_ops::{NightReport, Preview, UploadRequest, UploadedFile};
pub use nightwheel_package::audit::Report;
