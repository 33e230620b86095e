//! Scratch memory that is aligned for any vector, and kept from one launch to the next.

use std::cell::UnsafeCell;

pub const CACHE_LINE: usize = 64;

#[repr(C, align(64))]
struct Line(UnsafeCell<[u8; CACHE_LINE]>);

/// Its contents are always initialised, and are accessed only through raw pointers.
#[derive(Default)]
pub struct Buffer(Vec<Line>);

// SAFETY: a shared buffer gives out only raw pointers, whose users keep their accesses apart.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Makes room for `count` values and returns a pointer to the first. Pointers from earlier calls become invalid.
    #[inline]
    pub fn reserve<T>(&mut self, count: usize) -> *mut T {
        let lines = count.saturating_mul(size_of::<T>()).div_ceil(CACHE_LINE);
        if lines > self.0.len() {
            self.grow(lines);
        }
        self.start()
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, lines: usize) {
        self.0.resize_with(lines, || Line(UnsafeCell::new([0; CACHE_LINE])));
    }

    #[inline]
    pub fn start<T>(&self) -> *mut T {
        self.0.as_ptr().cast_mut().cast()
    }
}
