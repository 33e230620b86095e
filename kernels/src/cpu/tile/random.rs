//! The instruction for random words.
//!
//! A counter gives four words. Where the positions are consecutive, as they nearly always are, all four are used.

use std::array;

use super::{Frame, Instruction, Register};
use crate::cpu::philox::{COUNTERS, WORDS, batch, batch_from, philox};
use crate::cpu::simd::Simd;

pub fn word<S: Simd>(to: Register, [position, key, call]: [Register; 3]) -> Instruction {
    Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            // SAFETY: the key and the call are i64s, and every value has a first lane.
            let [key, call] = [key, call].map(|number| unsafe { frame.value(number).lane::<u64>(0) });
            let (positions, points) = (frame.value(position), frame.tile.points());
            // SAFETY: the positions are i64s, and only points of the tile are asked for, or the first if it is uniform.
            let position = |point: usize| unsafe { positions.start.cast::<u64>().add(point).read_unaligned() };
            if positions.step == 0 {
                let first = position(0);
                return frame.splat(to, i64::from(philox(key, call, first / WORDS as u64)[first as usize % WORDS]));
            }
            let to = frame.define::<i64>(to, 1);
            // SAFETY: a register has room for a tile, and only points of the tile are set.
            let set = |point: usize, word: u32| unsafe { to.add(point).write_unaligned(word.into()) };
            let mut done = 0;
            while done < points {
                done += next_words(key, call, points - done, |at| position(done + at), |at, word| set(done + at, word));
            }
        },
    )
}

/// Sets as many of the first `count` words as one batch gives, and says how many. It reads a position before it sets
/// that word, so the two may share memory.
#[inline(always)]
fn next_words(key: u64, call: u64, count: usize, position: impl Fn(usize) -> u64, set: impl Fn(usize, u32)) -> usize {
    let first = position(0);
    let skipped = first as usize % WORDS;
    let run = count.min(WORDS * COUNTERS - skipped);
    if (0..run).fold(0, |differences, at| differences | position(at) ^ first.wrapping_add(at as u64)) == 0 {
        let words = batch_from(key, call, first);
        words.as_flattened()[skipped..][..run].iter().enumerate().for_each(|(at, &word)| set(at, word));
        return run;
    }
    let count = count.min(COUNTERS);
    let positions: [u64; COUNTERS] = array::from_fn(|at| position(at.min(count - 1)));
    let words = batch(key, call, |at| positions[at] / WORDS as u64);
    (0..count).for_each(|at| set(at, words[at][positions[at] as usize % WORDS]));
    count
}
