//! Tests of the real binary, against real installers, compilers and servers. `scripts/test` sets those up.

#[macro_use]
mod support;

mod advice;
mod audit;
mod channel_model;
mod clients;
mod config;
mod false_success;
mod faults;
mod golden;
mod growth;
mod manual;
mod names;
mod pipelines;
mod publish;
mod recovery;
mod runners;
mod sample;
mod schedule;
mod secrets;
mod settings;
mod site;
mod stopping;
mod store;
mod store_answers;
mod upkeep;
mod upload;
mod work_folder;
