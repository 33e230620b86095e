//! Philox-4x32-10, for a batch of counters at a time so that the rounds vectorise.

use std::array;

use super::array::Array;
use crate::cpu::simd::{Simd, with_simd};
use crate::cpu::threads::piece;
use crate::cpu::{LaunchContext, Threads};

const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const WORDS: usize = 4;
const COUNTERS: usize = 64;
const BATCH: usize = WORDS * COUNTERS;

pub(super) fn run(launch: &LaunchContext, threads: &Threads) {
    // SAFETY: each task writes its own batch.
    let output = unsafe { Array::<u32>::output(launch, 0) };
    let (seed, call) = (launch.numbers[0].bits(), launch.numbers[1].bits());
    threads.parallel_for(output.len().div_ceil(BATCH), 2 * BATCH, |batches| {
        with_simd!(launch.compiled.level, S => S::enable(#[inline(always)] || {
            for batch in batches {
                let words = philox(seed, call, (batch * COUNTERS) as u64);
                let places = piece(batch, BATCH, output.len());
                let (words, output) = (&words.as_flattened()[..places.len()], output.part(places.start, places.len()));
                words.iter().enumerate().for_each(|(place, word)| output.set(place, *word));
            }
        }));
    });
}

#[inline(always)]
fn philox(seed: u64, call: u64, first_counter: u64) -> [[u32; WORDS]; COUNTERS] {
    let halves = |x: u64| [x as u32, (x >> 32) as u32];
    let mut batch = [[0; WORDS]; COUNTERS];
    for (place, words) in batch.iter_mut().enumerate() {
        let (mut key, [mut a, mut b], [mut c, mut d]) =
            (halves(seed), halves(first_counter + place as u64), halves(call));
        for _ in 0..ROUNDS {
            let (first, second) = (halves(MULTIPLIERS[0] * u64::from(a)), halves(MULTIPLIERS[1] * u64::from(c)));
            [a, b, c, d] = [second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]];
            key = array::from_fn(|half| key[half].wrapping_add(KEY_STEPS[half]));
        }
        *words = [a, b, c, d];
    }
    batch
}
