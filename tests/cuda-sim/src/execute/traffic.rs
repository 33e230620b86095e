//! What one warp's access costs: sectors in global memory, and bank conflicts in shared memory.

use super::registers::{LANES, Lanes, Mask, Word, each_lane, lanes, lanes_where};
use crate::counts::KernelCounts;
use crate::memory::Use;

const SECTOR: u64 = 32;
const BANK_WIDTH: usize = 4;
const BANKS: usize = 32;

/// The lanes of one instruction that reached each kind of memory.
#[derive(Clone, Copy, Default)]
pub struct Reached {
    pub global: Mask,
    pub shared: Mask,
}

pub fn count(counts: &mut KernelCounts, usage: Use, addresses: &Lanes<u64>, size: usize, reached: Reached) {
    if reached.global != 0 {
        let sectors = distinct(&each_lane(|lane| addresses[lane] / SECTOR), reached.global).count() as u64;
        if usage.is_read() {
            counts.global_loads += 1;
            counts.sectors_read += sectors;
        } else {
            counts.sectors_written += sectors;
        }
    }
    if reached.shared != 0 {
        counts.shared_accesses += 1;
        counts.bank_conflicts += bank_conflicts(addresses, size, reached.shared);
    }
}

fn distinct<T: Word + PartialEq>(values: &Lanes<T>, mut mask: Mask) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let value = values[lanes(mask).next()?];
        mask &= !lanes_where(|lane| values[lane] == value);
        Some(value)
    })
}

/// A warp is served in phases, each of as many lanes as could fill the banks. A phase takes a pass for each different
/// word that one bank must give. Accesses are aligned, so those wider than a bank collide whole or not at all.
fn bank_conflicts(addresses: &Lanes<u64>, size: usize, mask: Mask) -> u64 {
    let width = size.max(BANK_WIDTH);
    let phase = BANKS * BANK_WIDTH / width;
    let words = each_lane(|lane| addresses[lane] as u32 >> width.ilog2());
    let bank = |word: u32| word as usize & (phase - 1);
    let further_passes = |first: usize| {
        let members = mask & Mask::MAX >> (LANES - phase) << first;
        if lanes(members).fold(0_u32, |banks, lane| banks | 1 << bank(words[lane])).count_ones() == members.count_ones()
        {
            return 0;
        }
        let mut passes = [0_u8; BANKS];
        distinct(&words, members).for_each(|word| passes[bank(word)] += 1);
        u64::from(passes.into_iter().fold(1, u8::max)) - 1
    };
    (0..LANES).step_by(phase).map(further_passes).sum()
}
