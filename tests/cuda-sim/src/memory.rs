//! Device memory and pinned host memory.
//!
//! No address is ever used twice, so a stale pointer is always recognised. Each device allocation lies in the middle
//! of a vast range of its own, beyond the host's addresses, so a stray pointer still names the allocation it came from.

use crate::error::{OUT_OF_MEMORY, Result, require, violation};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

const FIRST_DEVICE_ADDRESS: u64 = 1 << 48;
const RANGE_BITS: u32 = 38;
/// CUDA promises an alignment of 256 bytes, so allocations get exactly that.
const START_IN_RANGE: u64 = (1 << (RANGE_BITS - 1)) + 256;
const GPU_PAGE: usize = 2 << 20;

/// Repeated, this is a NaN in every float type and a large negative number in the wider integer types.
pub const POISON: u16 = 0xfff7;

pub fn poison(bytes: &mut [u8]) {
    let (pairs, rest) = bytes.as_chunks_mut();
    pairs.fill(POISON.to_le_bytes());
    rest.fill(POISON as u8);
}

/// The little-endian number in up to eight bytes.
#[inline(always)]
pub fn from_bytes(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[inline(always)]
pub fn to_bytes<const SIZE: usize>(value: u64) -> [u8; SIZE] {
    std::array::from_fn(|byte| value.to_le_bytes()[byte])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    Gpu(usize),
    Pinned,
}

impl Home {
    /// How much of this memory an allocation takes. On a GPU, only small ones share a page.
    pub fn taken_by(self, size: usize) -> usize {
        if self == Self::Pinned || size <= GPU_PAGE / 2 {
            size
        } else {
            size.div_ceil(GPU_PAGE).saturating_mul(GPU_PAGE)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Write,
    Atomic,
    /// A volatile or relaxed load, which may look at what atomics are changing.
    AtomicRead,
}

impl Use {
    pub fn conflicts_with(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Write, _) | (_, Self::Write) | (Self::Read, Self::Atomic) | (Self::Atomic, Self::Read)
        )
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::AtomicRead)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Atomic => "atomically updates",
            Self::AtomicRead => "reads with a volatile load",
        }
    }
}

/// Some bytes of the allocation with the given index.
#[derive(Clone)]
pub struct Span {
    pub allocation: usize,
    pub range: Range<usize>,
}

/// The bytes of one allocation that a piece of work used in one way, in rising order.
#[derive(PartialEq)]
pub struct Footprint {
    pub allocation: usize,
    pub usage: Use,
    pub ranges: Vec<Range<usize>>,
}

impl Span {
    pub fn used(&self, usage: Use) -> Footprint {
        Footprint { allocation: self.allocation, usage, ranges: vec![self.range.clone()] }
    }
}

impl Footprint {
    /// The first offset that both footprints cover.
    pub fn overlap(&self, other: &Self) -> Option<usize> {
        if self.allocation != other.allocation {
            return None;
        }
        self.ranges.iter().find_map(|mine| {
            let theirs = other.ranges.get(other.ranges.partition_point(|theirs| theirs.end <= mine.start))?;
            (theirs.start < mine.end).then(|| theirs.start.max(mine.start))
        })
    }
}

pub struct Allocation {
    pub base: u64,
    pub size: usize,
    pub home: Home,
    /// For pinned memory, whether it may be asked for its address on a GPU.
    pub is_mapped: bool,
    /// The GPU whose context made it.
    owner: usize,
    /// The host address of the contents, until they are freed.
    pages: Option<usize>,
}

impl Allocation {
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        let pages = self.pages.ok_or_else(|| violation!("use after free: {self} has been freed"))?;
        // SAFETY: `pages` is a live mapping of `size` bytes, which this allocation owns.
        Ok(unsafe { std::slice::from_raw_parts_mut(pages as *mut u8, self.size) })
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the {}-byte allocation at {:#x} ", self.size, self.base)?;
        match self.home {
            Home::Gpu(gpu) => write!(out, "on GPU {gpu}"),
            Home::Pinned => write!(out, "in pinned host memory"),
        }
    }
}

#[derive(Default)]
pub struct Memory {
    pub allocations: Vec<Allocation>,
    pinned: BTreeMap<u64, usize>,
    used: BTreeMap<Home, usize>,
    /// A GPU, and another whose memory its kernels may use.
    pub peers: BTreeSet<(usize, Home)>,
}

impl Memory {
    pub fn used(&self, home: Home) -> usize {
        self.used.get(&home).copied().unwrap_or(0)
    }

    pub fn reaches(&self, gpu: usize, home: Home) -> bool {
        [Home::Gpu(gpu), Home::Pinned].contains(&home) || self.peers.contains(&(gpu, home))
    }

    pub fn owned_by(&self, gpu: usize) -> Vec<usize> {
        let is_owned = |allocation: &Allocation| allocation.owner == gpu && allocation.pages.is_some();
        (0..self.allocations.len()).filter(|&index| is_owned(&self.allocations[index])).collect()
    }

    /// Returns the allocation's index.
    pub fn allocate(&mut self, home: Home, owner: usize, size: usize) -> Result<usize> {
        require!(size > 0, "invalid value: an allocation of no bytes");
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping disturbs nothing.
        let pages = unsafe { libc::mmap(std::ptr::null_mut(), size, access, flags, -1, 0) };
        if pages == libc::MAP_FAILED {
            return Err(OUT_OF_MEMORY);
        }
        let index = self.allocations.len();
        *self.used.entry(home).or_default() += home.taken_by(size);
        let base = match home {
            Home::Gpu(_) => FIRST_DEVICE_ADDRESS + ((index as u64) << RANGE_BITS) + START_IN_RANGE,
            Home::Pinned => {
                self.pinned.insert(pages as u64, index);
                pages as u64
            }
        };
        self.allocations.push(Allocation { base, size, home, is_mapped: false, owner, pages: Some(pages as usize) });
        poison(self.allocations[index].bytes()?);
        Ok(index)
    }

    pub fn free(&mut self, index: usize) -> Result {
        let allocation = &mut self.allocations[index];
        let pages = allocation.pages.take().ok_or_else(|| violation!("double free of {allocation}"))?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: this replaces the allocation's own pages. Their addresses stay reserved, and fault when touched.
        unsafe { libc::mmap(pages as *mut _, allocation.size, libc::PROT_NONE, flags, -1, 0) };
        *self.used.entry(allocation.home).or_default() -= allocation.home.taken_by(allocation.size);
        Ok(())
    }

    /// The allocation that an address belongs to, or has strayed from.
    pub fn find(&self, address: u64) -> Option<usize> {
        if let Some(offset) = address.checked_sub(FIRST_DEVICE_ADDRESS) {
            return Some((offset >> RANGE_BITS) as usize).filter(|&index| index < self.allocations.len());
        }
        let (&base, &index) = self.pinned.range(..=address).next_back()?;
        (address - base < self.allocations[index].size.next_multiple_of(4096) as u64).then_some(index)
    }

    pub fn locate(&self, address: u64) -> Result<usize> {
        self.find(address).ok_or_else(|| violation!("out of bounds: {address:#x} is in no allocation"))
    }

    pub fn span(&mut self, address: u64, size: usize) -> Result<Span> {
        let index = self.locate(address)?;
        let allocation = &mut self.allocations[index];
        let start = address.wrapping_sub(allocation.base) as usize;
        let range = start..start.saturating_add(size);
        require!(
            range.end <= allocation.bytes()?.len(),
            "out of bounds: {size} bytes at {address:#x}, offset {} in {allocation}",
            start as isize
        );
        Ok(Span { allocation: index, range })
    }

    pub fn bytes(&mut self, span: &Span) -> Result<&mut [u8]> {
        Ok(&mut self.allocations[span.allocation].bytes()?[span.range.clone()])
    }

    pub fn home(&self, span: &Span) -> Home {
        self.allocations[span.allocation].home
    }

    pub fn copy(&mut self, to: &Span, from: &Span) -> Result {
        match self.allocations.get_disjoint_mut([to.allocation, from.allocation]) {
            Ok([target, source]) => {
                target.bytes()?[to.range.clone()].copy_from_slice(&source.bytes()?[from.range.clone()])
            }
            Err(_) => self.allocations[to.allocation].bytes()?.copy_within(from.range.clone(), to.range.start),
        }
        Ok(())
    }
}
