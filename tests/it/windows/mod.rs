//! nightwheel.exe, under Wine.

mod channels;
mod steps;
