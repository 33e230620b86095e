//! One warp's access to one array or allocation, once its addresses have been checked.

use super::kernel::{Access, Action};
use super::registers::{LANES, Lanes, Mask, Registers, Word, each_lane, lanes, lanes_where};
use crate::memory::{Use, from_bytes, to_bytes};
use std::ops::Range;

/// The kinds of access that the rules on races tell apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Load,
    ReadOnlyLoad,
    VolatileLoad,
    /// A row for `ldmatrix`, which goes to other lanes than the one that names it.
    MatrixRow,
    Store,
    /// The store of a `cp.async`.
    AsyncStore,
    Atomic,
}

impl Manner {
    pub fn usage(self) -> Use {
        match self {
            Self::Load | Self::ReadOnlyLoad | Self::MatrixRow => Use::Read,
            Self::VolatileLoad => Use::AtomicRead,
            Self::Store | Self::AsyncStore => Use::Write,
            Self::Atomic => Use::Atomic,
        }
    }
}

#[derive(Clone, Copy)]
enum Pattern {
    /// Every lane is at the same place.
    Uniform,
    /// A whole warp, each lane right after the one before.
    Consecutive,
    Scattered,
}

#[derive(Clone)]
pub struct Touch {
    pub manner: Manner,
    pub mask: Mask,
    /// Each lane's offset. Those of inactive lanes are in bounds too, so that loads need no mask.
    pub offsets: Lanes<u64>,
    pub size: usize,
    /// The lanes that stored what was there already. Two stores of one value do not race.
    pub unchanged: Mask,
    pattern: Pattern,
}

impl Touch {
    #[inline(always)]
    pub fn new(manner: Manner, size: usize, mask: Mask, offsets: Lanes<u64>) -> Self {
        let steps_by = |step| lanes_where(|lane| offsets[lane] == offsets[0] + (lane * step) as u64) == Mask::MAX;
        let pattern = match () {
            () if mask == Mask::MAX && steps_by(size) => Pattern::Consecutive,
            () if steps_by(0) => Pattern::Uniform,
            () => Pattern::Scattered,
        };
        let unchanged = if manner == Manner::Store { mask } else { 0 };
        Self { manner, mask, offsets, size, unchanged, pattern }
    }

    /// The bytes that are touched, if the pattern makes them one range.
    pub fn single_range(&self) -> Option<Range<usize>> {
        let first = self.offsets[0] as usize;
        match self.pattern {
            Pattern::Uniform => Some(first..first + self.size),
            Pattern::Consecutive => Some(first..first + LANES * self.size),
            Pattern::Scattered => None,
        }
    }

    /// The lanes whose address is that of the two lanes before them. A read by them can be skipped, since it can reveal
    /// no race that those two do not.
    pub fn third_in_a_row(&self) -> Mask {
        let repeats = lanes_where(|lane| self.offsets[lane] == self.offsets[lane.saturating_sub(1)]);
        let second = repeats & self.mask & self.mask << 1;
        second & second << 1
    }

    /// Moves the values between registers and memory.
    pub fn transfer(&mut self, access: &Access, registers: &mut Registers, bytes: &mut [u8]) {
        match access.element.size() {
            1 => self.transfer_elements::<1>(access, registers, bytes.as_chunks_mut().0),
            2 => self.transfer_elements::<2>(access, registers, bytes.as_chunks_mut().0),
            4 => self.transfer_elements::<4>(access, registers, bytes.as_chunks_mut().0),
            _ => self.transfer_elements::<8>(access, registers, bytes.as_chunks_mut().0),
        }
    }

    fn transfer_elements<const SIZE: usize>(
        &mut self,
        access: &Access,
        registers: &mut Registers,
        elements: &mut [[u8; SIZE]],
    ) {
        let extended = |element: [u8; SIZE]| access.element.extend(from_bytes(&element));
        for (position, &slot) in access.values.iter().enumerate() {
            let elements = &mut elements[position..];
            match &access.action {
                Action::Load(_) if slot.wide => registers.set(slot, self.mask, self.load(elements, extended)),
                Action::Load(_) if SIZE == 4 => {
                    registers.set(slot, self.mask, self.load(elements, |word| from_bytes(&word) as u32))
                }
                Action::Load(_) => registers.set(slot, self.mask, self.load(elements, |small| extended(small) as u32)),
                Action::Store(_) => {
                    let values = registers.bits(slot);
                    for lane in lanes(self.mask) {
                        let old = std::mem::replace(
                            &mut elements[self.offsets[lane] as usize / SIZE],
                            to_bytes(values[lane]),
                        );
                        self.unchanged &= !(Mask::from(old != to_bytes(values[lane])) << lane);
                    }
                }
                Action::Atomic { operands, update } => {
                    let (operands, mut old) = (operands.map(|slot| registers.bits(slot)), Lanes::default());
                    for lane in lanes(self.mask) {
                        let element = &mut elements[self.offsets[lane] as usize / SIZE];
                        old[lane] = extended(*element);
                        *element = to_bytes(update(
                            old[lane],
                            [0, 1].map(|which| access.element.extend(operands[which][lane])),
                        ));
                    }
                    registers.set_bits(slot, self.mask, old);
                }
            }
        }
    }

    #[inline(always)]
    fn load<const SIZE: usize, T: Word>(&self, elements: &[[u8; SIZE]], convert: impl Fn([u8; SIZE]) -> T) -> Lanes<T> {
        let first = self.offsets[0] as usize / SIZE;
        match self.pattern {
            Pattern::Uniform => [convert(elements[first]); LANES],
            Pattern::Consecutive if self.size == SIZE => {
                let elements = &elements[first..][..LANES];
                each_lane(|lane| convert(elements[lane]))
            }
            _ => each_lane(|lane| convert(elements[self.offsets[lane] as usize / SIZE])),
        }
    }
}
