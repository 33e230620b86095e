//! An allocator that counts each thread's bytes. The library must leave this choice to the program that it is in.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heap {
    pub allocated: isize,
    pub live: isize,
}

thread_local! {
    static HEAP: Cell<Heap> = const { Cell::new(Heap { allocated: 0, live: 0 }) };
}

/// What `work` allocates on this thread, and how much of that it leaves.
pub fn measure(work: impl FnOnce()) -> Heap {
    let before = HEAP.get();
    work();
    Heap { allocated: HEAP.get().allocated - before.allocated, live: HEAP.get().live - before.live }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: each method hands its arguments to the system's, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (Heap { allocated, live }, bytes) = (HEAP.get(), layout.size().cast_signed());
        HEAP.set(Heap { allocated: allocated + bytes, live: live + bytes });
        // SAFETY: the caller's promises are those that the system needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.set(Heap { live: HEAP.get().live - layout.size().cast_signed(), ..HEAP.get() });
        // SAFETY: as in `alloc`, and `pointer` came from the system.
        unsafe { System.dealloc(pointer, layout) }
    }
}
