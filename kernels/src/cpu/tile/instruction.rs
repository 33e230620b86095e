//! One instruction of the interpreter: a closure that is compiled for one SIMD level.
//!
//! It is not a `Box<dyn Fn>`, for two reasons. Calling that would be safe, though an instruction trusts its frame. And
//! its vtable would hold a second copy of each loop, for `FnOnce`, which would nearly double the time to compile them.

use super::Frame;
use crate::cpu::simd::Simd;
use crate::cpu::simd::portable::Portable;

pub struct Instruction {
    closure: Box<dyn Send + Sync>,
    /// Calls the closure, given its address.
    call: unsafe fn(*const (), &mut Frame),
}

impl Instruction {
    /// `work` must be `#[inline(always)]`, so that it is compiled with the features of `S`.
    #[inline]
    pub(super) fn simd<S: Simd, F: Fn(&mut Frame) + Send + Sync + 'static>(work: F) -> Self {
        Self { closure: Box::new(work), call: S::caller::<Frame, F>() }
    }

    /// For work that no SIMD level does faster.
    pub(super) fn scalar(work: impl Fn(&mut Frame) + Send + Sync + 'static) -> Self {
        Self::simd::<Portable, _>(work)
    }

    /// # Safety
    /// As for [`super::Code::run`].
    #[inline(always)]
    pub unsafe fn run(&self, frame: &mut Frame) {
        // SAFETY: `call` was made for the type of this closure, and the caller vouches for the frame.
        unsafe { (self.call)((&raw const *self.closure).cast(), frame) }
    }
}
