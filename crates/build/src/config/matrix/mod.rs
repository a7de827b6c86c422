//! A recipe's `[matrix]` as it is written, its cells, and the `when` tables that select cells.
//!
//! An *axis* is a key with a list of values. A *cell* has one value for each axis, and becomes one
//! job. The planner expands the matrix into cells.

mod axis;
mod ordered;
mod schema;
mod table;
mod when;

pub use axis::{Axes, AxisValue, Cell};
pub use table::Matrix;
pub use when::When;
