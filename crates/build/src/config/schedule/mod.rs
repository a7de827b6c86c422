//! Schedules: when a crontab line fires in a given time zone.

mod crontab;
mod field;
mod zone;

pub use crontab::Crontab;
pub use zone::Zone;
