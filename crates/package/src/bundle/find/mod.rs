//! Finds the libraries that a package needs, on the machine that has them.
//!
//! Asking the machine can mean starting a container, so it is done in rounds. A `trial` loads each of the package's
//! binaries with what is known so far, and notes what it would have to ask. The `finder` asks all of that at once, and
//! starts another trial. The result is the `graph`.

pub(crate) mod finder;
pub(crate) mod graph;
mod members;
pub(crate) mod search;
pub(crate) mod suppliers;
mod trial;
