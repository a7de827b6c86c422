//! Tests of the real binary, against real installers, compilers and servers. `scripts/test` sets those up.

#[macro_use]
mod support;

mod advice;
mod audit;
mod clients;
mod config;
mod faults;
mod growth;
mod manual;
mod names;
mod pipelines;
mod publish;
mod runners;
mod sample;
mod schedule;
mod site;
mod store;
mod upkeep;
mod upload;
