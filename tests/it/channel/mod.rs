//! What a channel lists, and what installers and browsers make of it.

mod answers_model;
mod channel_model;
mod commits;
mod complete_index;
mod dependencies;
mod installers;
mod large_channels;
mod offers_model;
mod picker;
mod replacement;
mod resolver_model;
mod sdists;
mod settings;
mod siblings;
mod signing;
mod site;
mod withdrawals;
