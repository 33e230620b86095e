//! Random programs, each run in ways that must agree. `docs/contributors/testing.md` says how to run more of them.

mod campaign;
mod choices;
mod compare;
mod generate;
mod pytorch;
mod run;
mod shrink;
mod trial;

use crate::campaign::Campaign;
use crate::generate::{Kind, Scale, generate};
use crate::run::Runner;

const HALVES: std::ops::Range<u64> = 0..12;

#[test]
fn full_programs_agree_with_the_reference() {
    Campaign { seeds: 0..200, kind: Kind::General, scale: Scale::Full }.run();
}

#[test]
fn large_programs_agree_with_the_reference() {
    Campaign { seeds: 0..60, kind: Kind::General, scale: Scale::Large }.run();
}

#[test]
fn simulated_programs_agree_with_the_reference() {
    Campaign { seeds: 0..30, kind: Kind::General, scale: Scale::Small }.run();
}

#[test]
fn bitwise_programs_agree_with_the_reference() {
    Campaign { seeds: 0..40, kind: Kind::Bitwise, scale: Scale::Full }.run();
}

#[test]
fn bitwise_gpu_programs_agree_with_the_reference() {
    Campaign { seeds: 0..8, kind: Kind::Bitwise, scale: Scale::Small }.run();
}

#[test]
fn programs_on_halves_agree_with_the_reference() {
    Campaign { seeds: HALVES, kind: Kind::Halves, scale: Scale::Small }.run();
}

#[test]
fn the_programs_on_halves_reach_each_route() {
    let runner = Runner::new();
    let explained: String =
        HALVES.map(|seed| runner.explain(&generate(seed, Kind::Halves, Scale::Small).0).unwrap()).collect();
    for kernel in ["[matmul", "[convolution", "[attention]", "[attention_key_gradient]"] {
        assert!(explained.lines().any(|line| line.contains(kernel) && line.contains("tensor cores")), "{kernel}");
    }
    assert!(explained.contains("cuBLAS") && explained.contains("the matrix-vector kernel"));
}

#[test]
fn the_programs_give_each_planning_pass_work() {
    let runner = Runner::new();
    for (before, pass) in [("fuse", "parts"), ("parts", "prefetch"), ("prefetch", "chunk")] {
        let is_changed = |program| matches!([before, pass].map(|it| runner.ir(&program, it)), [Ok(a), Ok(b)] if a != b);
        let programs = (0..200).map(|seed| generate(seed, Kind::General, Scale::Full).0);
        assert!(programs.filter(|program| program.source.contains("cuda")).any(is_changed), "`{pass}` has none");
    }
}
