//! Simulates the dynamic loaders of Linux, macOS and Windows. It reads no file.
//!
//! A [`Tree`] is a package as it lies on disk once it is installed. [`Process::load`] loads one binary and all that it
//! needs, in the loader's order. The audit asks what a package cannot load by itself. Bundling asks what each binary
//! loads on the machine that built it, and then checks that the bundled package loads the same.
//!
//! The rules are those of <https://man7.org/linux/man-pages/man8/ld.so.8.html>, of dyld's manual page, and of
//! <https://learn.microsoft.com/windows/win32/dlls/dynamic-link-library-search-order>.

mod code;
pub(crate) mod layout;
mod process;
mod tree;

pub(crate) use code::{Code, file_name, key_of, push_new};
pub(crate) use process::{Link, Opened, Process};
pub(crate) use tree::Tree;
