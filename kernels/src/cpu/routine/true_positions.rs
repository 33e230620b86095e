//! Lists the positions of a mask's true elements, a segment at a time.

use super::array::{Array, Input};
use crate::TruePositions;
use crate::cpu::threads::piece;
use crate::cpu::{LaunchContext, Threads};

const SEGMENT: usize = TruePositions::SEGMENT;

pub(super) fn run<T: Copy>(launch: &LaunchContext, threads: &Threads, convert: impl Fn(usize) -> T + Sync) {
    let (mask, ends) = (Input::<u8>::input(launch, 0), Input::<i64>::input(launch, 1));
    // SAFETY: each segment writes only from the end of the one before it to its own.
    let output = unsafe { Array::<T>::output(launch, 0) };
    threads.parallel_for(mask.len().div_ceil(SEGMENT), 2 * SEGMENT, |segments| {
        for segment in segments {
            // Every position is written and only the true ones are kept, which leaves no branch to mispredict.
            let (mut found, mut count) = ([0_u8; SEGMENT], 0);
            for position in piece(segment, SEGMENT, mask.len()) {
                found[count % SEGMENT] = (position % SEGMENT) as u8;
                count += usize::from(mask.get(position) != 0);
            }
            let start = segment.checked_sub(1).map_or(0, |before| ends.get(before) as usize);
            for (place, &within) in (start..output.len()).zip(&found[..count]) {
                output.set(place, convert(segment * SEGMENT + usize::from(within)));
            }
        }
    });
}
