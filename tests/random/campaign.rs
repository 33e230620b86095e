//! Tries a range of seeds, and reports each failure with its program shrunk.

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use crate::generate::{Kind, Program, Scale, generate};
use crate::pytorch::PyTorch;
use crate::run::Runner;
use crate::shrink::shrink;
use crate::trial::{Failure, Tally, Trial};

/// One fault tends to fail many programs, and shrinking is slow.
const MAX_FAILURES: usize = 5;

pub struct Campaign {
    /// Unless `TL_RANDOM_SEEDS` gives others.
    pub seeds: Range<u64>,
    pub kind: Kind,
    /// Small programs run in the simulator too.
    pub scale: Scale,
}

impl Campaign {
    /// The reference is an unoptimized run, or PyTorch if `TL_RANDOM_REFERENCE` is set.
    pub fn run(self) {
        let mut pytorch = env::var_os("TL_RANDOM_REFERENCE").map(|folder| PyTorch::start(&folder));
        let (runner, mut tally, mut failed) = (&Runner::new(), Tally::default(), Vec::new());
        for seed in env::var("TL_RANDOM_SEEDS").map_or(self.seeds, |text| seed_range(&text)) {
            let mut check = |program: &Program, tally: &mut Tally| {
                let reference = pytorch.as_mut().map_or_else(|| runner.unoptimized(program), |it| it.run(program));
                let expected = &reference.map_err(|why| Failure::stopped("the reference", &why))?;
                Trial { runner, program, expected }.run(seed, self.scale == Scale::Small, tally)
            };
            let (program, simplifications) = generate(seed, self.kind, self.scale);
            let Err(failure) = check(&program, &mut tally) else { continue };
            println!("seed {seed}: {}", failure.kind);
            let fails = |program: &Program| check(program, &mut Tally::default()).err();
            let (program, failure) = shrink(program, simplifications, failure, fails);
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random-{seed}.tl"));
            fs::write(&path, &program.source).unwrap();
            println!("{}\nshrunk to {}:\n{}", failure.details, path.display(), program.source);
            failed.push(seed);
            if failed.len() == MAX_FAILURES {
                break;
            }
        }
        println!("{tally:#?}");
        assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    }
}

fn seed_range(text: &str) -> Range<u64> {
    let bounds = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    bounds.filter(|seeds| !seeds.is_empty()).expect("TL_RANDOM_SEEDS is a range such as 0..1000")
}
