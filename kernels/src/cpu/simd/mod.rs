//! The SIMD levels. Generic code is compiled once for each, by being inlined into a function with its features.
//!
//! Elementwise loops are plain Rust over arrays, which the compiler vectorises. Products need their sums to stay in
//! registers, so they are written with [`Vector`].

#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use super::copy::{CHUNK, Chunk, Strided};
use super::element::{BF16, Element, F16, Lane, Number};
use super::floats::Floats;

/// A SIMD instruction set that this machine supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(pub(super) Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Portable,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Level {
    /// The levels that this machine supports, from the narrowest to the widest.
    pub fn available() -> impl Iterator<Item = Self> {
        let kinds = [
            (Kind::Portable, true),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, true),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, x86::Avx2::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, x86::Avx512::is_available()),
        ];
        kinds.into_iter().filter_map(|(kind, is_available)| is_available.then_some(Self(kind)))
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self(Kind::Portable))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "baseline SIMD",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "NEON",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "AVX-512",
        }
    }
}

/// Evaluates `$body` with `$name` as the [`Simd`] of a level.
macro_rules! with_simd {
    ($level:expr, $name:ident => $body:expr) => {{
        use $crate::cpu::simd::{self, Kind};
        match $level.0 {
            Kind::Portable => {
                type $name = simd::portable::Portable;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => {
                type $name = simd::neon::Neon;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => {
                type $name = simd::x86::Avx2;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => {
                type $name = simd::x86::Avx512;
                $body
            }
        }
    }};
}
pub(super) use with_simd;

/// The side of the square that [`Simd::transpose`] takes.
pub const SQUARE: usize = 8;

/// A SIMD level as a type. Only [`with_simd`] names these types, from a [`Level`], so code that is given one runs on a
/// machine with its features.
pub trait Simd: Sized + 'static {
    /// Whether a fused multiply-add is one instruction.
    const HAS_FMA: bool;
    type F32: Floats<Lane = f32>;
    type F64: Floats<Lane = f64>;

    /// Calls `work`, which must be `#[inline(always)]`, with this level's features.
    fn enable<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    /// A function with this level's features that calls the closure at an address, which must be that of an `F`.
    fn caller<A, F: Fn(&mut A)>() -> unsafe fn(*const (), &mut A) {
        // SAFETY: whoever calls the function promises that the address is that of an `F`.
        |closure, argument| unsafe { (*closure.cast::<F>())(argument) }
    }

    #[inline(always)]
    fn mul_add<T: Number>(a: T, b: T, c: T) -> T {
        if Self::HAS_FMA { a.fused(b, c) } else { a.times(b).plus(c) }
    }

    #[inline(always)]
    fn widen_f16(chunk: Chunk<F16>) -> Chunk<f32> {
        chunk.map(F16::widen)
    }

    #[inline(always)]
    fn narrow_to_f16(chunk: Chunk<f32>) -> Chunk<F16> {
        chunk.map(F16::narrow)
    }

    /// Copies a square whose columns are contiguous to one whose rows are.
    ///
    /// # Safety
    /// Both squares are in bounds.
    #[inline(always)]
    unsafe fn transpose(from: Strided<f32>, to: Strided<f32>) {
        for row in 0..SQUARE {
            for column in 0..SQUARE {
                // SAFETY: inside both squares.
                unsafe { to.at(row, column).write_unaligned(from.at(row, column).read_unaligned()) };
            }
        }
    }
}

/// A level that multiplies bf16s in pairs, with a pair in the place of each f32.
pub trait PairProducts: Simd {
    /// Adds to each lane of `sums` the products of that lane's two pairs.
    fn add_products(left: Self::F32, right: Self::F32, sums: Self::F32) -> Self::F32;
}

/// One machine register. No pointer need be aligned.
pub trait Vector: Copy + 'static {
    type Lane: Number;
    const LANES: usize;
    /// How many such registers the machine has.
    const REGISTERS: usize;

    fn splat(x: Self::Lane) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self * factor + term`
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sum(self) -> Self::Lane;

    /// # Safety
    /// `LANES` elements can be read.
    #[inline(always)]
    unsafe fn load(from: *const Self::Lane) -> Self {
        // SAFETY: a vector is its lanes in order.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// Loads every second element.
    ///
    /// # Safety
    /// `2 * LANES - 1` elements can be read.
    #[inline(always)]
    unsafe fn load_alternate(from: *const Self::Lane) -> Self {
        let mut vector = Self::splat(Self::Lane::default());
        for lane in 0..Self::LANES {
            // SAFETY: the lane is inside both the source and the vector.
            unsafe { (&raw mut vector).cast::<Self::Lane>().add(lane).write(from.add(2 * lane).read_unaligned()) };
        }
        vector
    }

    /// # Safety
    /// `LANES` elements can be written.
    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Lane) {
        // SAFETY: a vector is its lanes in order.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// # Safety
    /// `LANES` elements can be read.
    #[inline(always)]
    unsafe fn load_converted<E: Element>(from: *const E) -> Self {
        let mut vector = Self::splat(Self::Lane::default());
        for lane in 0..Self::LANES {
            // SAFETY: the lane is inside both the source and the vector.
            unsafe {
                (&raw mut vector).cast::<Self::Lane>().add(lane).write(from.add(lane).read_unaligned().widen().cast())
            };
        }
        vector
    }

    /// # Safety
    /// `LANES` elements can be read.
    #[inline(always)]
    unsafe fn load_f16(from: *const F16) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::load_converted(from) }
    }

    /// # Safety
    /// `LANES` elements can be read.
    #[inline(always)]
    unsafe fn load_bf16(from: *const BF16) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::load_converted(from) }
    }

    /// # Safety
    /// `LANES` elements can be read.
    #[inline(always)]
    unsafe fn load_i8(from: *const i8) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Self::load_converted(from) }
    }

    /// The low halves of some bytes and their high halves, each minus 8.
    ///
    /// # Safety
    /// `LANES` bytes can be read.
    #[inline(always)]
    unsafe fn load_nibbles(from: *const u8) -> [Self; 2] {
        let mut halves = [[0; CHUNK]; 2];
        for lane in 0..Self::LANES {
            // SAFETY: as the caller promises.
            let byte = unsafe { from.add(lane).read() };
            (halves[0][lane], halves[1][lane]) = ((byte & 15) as i8 - 8, (byte >> 4) as i8 - 8);
        }
        // SAFETY: no vector has more lanes than a chunk.
        unsafe { [Self::load_i8(halves[0].as_ptr()), Self::load_i8(halves[1].as_ptr())] }
    }
}

/// Implements [`Vector`] from one expression of intrinsics for each method.
macro_rules! vector {
    ($vector:ty: [$lane:ty; $lanes:literal] * $registers:literal,
     $(fn $method:ident $parameters:tt -> $result:ty = $body:expr;)*
     $(load $load:ident($from:ident: $element:ty) -> $vectors:ty = $loaded:expr;)*) => {
        impl Vector for $vector {
            type Lane = $lane;
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;
            $(#[inline(always)]
            fn $method $parameters -> $result {
                // SAFETY: a vector is reached only through its level, which the machine has.
                unsafe { $body }
            })*
            $(#[inline(always)]
            unsafe fn $load($from: *const $element) -> $vectors {
                // SAFETY: the machine has the level, and the caller vouches for the elements.
                unsafe { $loaded }
            })*
        }
    };
}
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
use vector;

/// Prefetches a cache line into the L2 cache. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
    let _ = address;
}

/// Prefetches the start of a row of `length` elements. The hardware prefetcher takes over in a long one.
#[inline(always)]
pub fn prefetch_row<E>(start: *const E, length: usize) {
    const MAX_BYTES: usize = 512;
    let lines = (0..MAX_BYTES.min(length * size_of::<E>())).step_by(super::buffer::CACHE_LINE);
    lines.for_each(|offset| prefetch(start.cast::<u8>().wrapping_add(offset)));
}
