//! A routine's buffer as a bounds-checked array. Its elements need not be aligned, and threads share it.

use std::marker::PhantomData;

use crate::Form;
use crate::cpu::LaunchContext;
use crate::kernel::Lengths;

#[derive(Clone, Copy)]
pub struct Array<'a, T, const IS_WRITABLE: bool = true> {
    start: *mut T,
    len: usize,
    memory: PhantomData<&'a ()>,
}

/// An array that can only be read.
pub type Input<'a, T> = Array<'a, T, false>;

// SAFETY: nothing writes an input, and whoever makes a writable array promises that threads do not race on it.
unsafe impl<T, const IS_WRITABLE: bool> Sync for Array<'_, T, IS_WRITABLE> {}

/// The lengths that the launch's buffers are known to have.
#[inline]
fn lengths(launch: &LaunchContext) -> Lengths {
    let Form::Routine(routine) = launch.kernel().form else { unreachable!("only a routine has dense buffers") };
    routine.lengths(launch.kernel(), launch.numbers, true).expect("a launch's buffers fit in memory")
}

impl<'a, T: Copy> Input<'a, T> {
    /// The whole of one of the launch's inputs.
    pub(super) fn input(launch: &LaunchContext<'a>, input: usize) -> Self {
        assert_eq!(size_of::<T>(), launch.kernel().inputs[input].bytes());
        Self { start: launch.inputs[input].cast_mut().cast(), len: lengths(launch).inputs[input], memory: PhantomData }
    }
}

impl<'a, T: Copy> Array<'a, T> {
    /// The whole of one of the launch's outputs.
    ///
    /// # Safety
    /// While one thread sets an element, no other thread gets or sets it.
    pub(super) unsafe fn output(launch: &LaunchContext<'a>, output: usize) -> Self {
        assert_eq!(size_of::<T>(), launch.kernel().outputs[output].bytes());
        Self { start: launch.outputs[output].cast(), len: lengths(launch).outputs[output], memory: PhantomData }
    }

    /// # Safety
    /// As for [`Self::output`].
    pub unsafe fn over(items: &'a mut [T]) -> Self {
        Self { start: items.as_mut_ptr(), len: items.len(), memory: PhantomData }
    }

    #[inline(always)]
    pub fn set(self, position: usize, value: T) {
        assert!(position < self.len);
        // SAFETY: the element is inside a writable buffer.
        unsafe { self.start.add(position).write_unaligned(value) }
    }
}

impl<T: Copy, const IS_WRITABLE: bool> Array<'_, T, IS_WRITABLE> {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn part(self, first: usize, len: usize) -> Self {
        assert!(first <= self.len && len <= self.len - first);
        Self { start: self.start.wrapping_add(first), len, ..self }
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> T {
        assert!(position < self.len);
        // SAFETY: the element is inside the buffer.
        unsafe { self.start.add(position).read_unaligned() }
    }
}
