//! Random sequences of everything that changes a channel. After each step, installers, pages and commands must all
//! give the answers of a simple model.
//!
//! Each file that the test makes holds a *mark* that no other has, so the test can tell which build a published file
//! is under any name. `model` says which marks each night should offer, `steps` changes the channel and the model
//! together, `installer` reads the indexes as pip does, and `checks` compares.
//!
//! A feature that changes a channel adds its step to `steps`. `SEED=N` runs one sequence.

mod checks;
mod installer;
mod model;
mod steps;

use crate::support::test_size;
use steps::Run;

const STEPS: usize = 45;

/// Odd seeds skip unchanged jobs, and even ones stamp their files again. Every other pair of seeds runs in a track.
fn run_seeds(first: u64) {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    let count = usize::try_from(test_size(2, 25)).unwrap();
    for seed in chosen.map_or((first..).step_by(2).take(count).collect(), |it| vec![it]) {
        let mut run = Run::start(seed);
        for step in 0..STEPS {
            run.random_step();
            run.check();
            if step % usize::try_from(test_size(9, 1)).unwrap() == 0 {
                run.check_with_pip_and_uv();
            }
        }
        run.nw(&[0], "verify --deep");
    }
}

#[test]
fn tools_all_agree_on_a_channel_that_stamps_unchanged_builds_again() {
    need!("cc", "pip", "uv");
    run_seeds(0);
}

#[test]
fn tools_all_agree_on_a_channel_that_skips_unchanged_builds() {
    need!("cc", "pip", "uv");
    run_seeds(1);
}
