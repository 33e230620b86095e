//! Philox-4x32-10, for a batch of counters at a time so that the rounds vectorise.

use std::array;

const ROUNDS: usize = 10;
const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
/// The words that one counter gives.
pub const WORDS: usize = 4;
/// The counters in a batch.
pub const COUNTERS: usize = 16;

/// Sets `words` to those from position `first` on.
#[inline(always)]
pub fn fill(key: u64, call: u64, mut first: u64, mut words: &mut [u32]) {
    while !words.is_empty() {
        let (batch, skipped) = (batch_from(key, call, first), first as usize % WORDS);
        let (done, rest) = words.split_at_mut(words.len().min(WORDS * COUNTERS - skipped));
        done.copy_from_slice(&batch.as_flattened()[skipped..][..done.len()]);
        (first, words) = (first.wrapping_add(done.len() as u64), rest);
    }
}

/// The batch of consecutive counters whose first holds the word at `position`.
#[inline(always)]
pub fn batch_from(key: u64, call: u64, position: u64) -> [[u32; WORDS]; COUNTERS] {
    batch(key, call, |at| (position / WORDS as u64 + at as u64) & (u64::MAX / WORDS as u64))
}

#[inline(always)]
pub fn batch(key: u64, call: u64, counter: impl Fn(usize) -> u64) -> [[u32; WORDS]; COUNTERS] {
    let mut batch = [[0; WORDS]; COUNTERS];
    for (at, words) in batch.iter_mut().enumerate() {
        *words = philox(key, call, counter(at));
    }
    batch
}

#[inline(always)]
pub fn philox(key: u64, call: u64, counter: u64) -> [u32; WORDS] {
    let halves = |x: u64| [x as u32, (x >> 32) as u32];
    let (mut key, [mut a, mut b], [mut c, mut d]) = (halves(key), halves(counter), halves(call));
    for _ in 0..ROUNDS {
        let (first, second) = (halves(MULTIPLIERS[0] * u64::from(a)), halves(MULTIPLIERS[1] * u64::from(c)));
        [a, b, c, d] = [second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]];
        key = array::from_fn(|half| key[half].wrapping_add(KEY_STEPS[half]));
    }
    [a, b, c, d]
}
