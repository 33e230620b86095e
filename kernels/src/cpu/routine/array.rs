//! A routine's buffer as a bounds-checked array. Its elements need not be aligned, and threads share it.

use std::borrow::Cow;
use std::marker::PhantomData;

use crate::Form;
use crate::cpu::LaunchContext;
use crate::cpu::simd::prefetch_row;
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

    /// It is a copy only if the elements are not aligned.
    pub fn to_slice(self) -> Cow<'a, [T]> {
        if self.len == 0 || !self.start.is_aligned() {
            return (0..self.len).map(|position| self.get(position)).collect();
        }
        // SAFETY: the elements are aligned and inside the buffer, which nothing writes during the launch.
        Cow::Borrowed(unsafe { std::slice::from_raw_parts(self.start, self.len) })
    }
}

impl<'a> Input<'a, u8> {
    /// The launch's first input, whatever its dtype.
    pub(super) fn input_bytes(launch: &LaunchContext<'a>) -> Self {
        let len = lengths(launch).inputs[0] * launch.kernel().inputs[0].bytes();
        Self { start: launch.inputs[0].cast_mut().cast(), len, memory: PhantomData }
    }
}

impl<'a> Array<'a, u8> {
    /// The launch's first output, whatever its dtype.
    ///
    /// # Safety
    /// As for [`Self::output`].
    pub(super) unsafe fn output_bytes(launch: &LaunchContext<'a>) -> Self {
        let len = lengths(launch).outputs[0] * launch.kernel().outputs[0].bytes();
        Self { start: launch.outputs[0].cast(), len, memory: PhantomData }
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

    /// Sets the first elements.
    #[inline(always)]
    pub fn copy_from(self, values: &[T]) {
        let part = self.part(0, values.len());
        values.iter().enumerate().for_each(|(position, &value)| part.set(position, value));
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
    pub fn prefetch(self) {
        prefetch_row(self.start, self.len);
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> T {
        assert!(position < self.len);
        // SAFETY: the element is inside the buffer.
        unsafe { self.start.add(position).read_unaligned() }
    }
}
