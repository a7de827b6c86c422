//! One file for each command: its options, and what it prints.

pub(super) mod bisect;
pub(super) mod build;
pub(super) mod bundle;
pub(super) mod check;
pub(super) mod daemon;
pub(super) mod diff;
pub(super) mod download;
pub(super) mod generate;
pub(super) mod import;
pub(super) mod init;
pub(super) mod inspect;
pub(super) mod keep;
pub(super) mod logs;
pub(super) mod plan;
pub(super) mod promote;
pub(super) mod prune;
pub(super) mod publish;
pub(super) mod recover;
pub(super) mod remove;
pub(super) mod retire;
pub(super) mod serve;
pub(super) mod settings;
pub(super) mod status;
pub(super) mod upload;
pub(super) mod verify;
pub(super) mod yank;
