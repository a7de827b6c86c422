//! Default values, in the form that `#[serde(default = "…")]` takes.

pub(super) fn yes() -> bool {
    true
}
