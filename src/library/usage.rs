//! Counts the memory that the evaluator's values take, for the limits on compiling.
//!
//! One step of evaluation can copy a long list or string, so the number of steps alone bounds neither time nor memory.
//! Values never leave their thread, and each thread has its own count.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// About what the allocator, a reference count and an entry in a table add to an object.
const OVERHEAD_BYTES: usize = 64;
/// A shorter string is not counted separately, since the charge for its container covers it.
const MIN_CHARGED_STRING: usize = 64;
/// Unused strings are not searched for until there are this many bytes of strings.
const MIN_SWEPT_BYTES: usize = 1 << 20;

/// Counters in bytes. Only the difference between two readings is meaningful.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The total bytes allocated or walked over, which is a proxy for time.
    pub copied: i64,
    pub live: i64,
}

/// Counts some bytes as live until it is dropped.
pub struct Charge(i64);

/// The long strings. A string cannot store its own charge, so the charge lasts until a sweep finds the string unused.
#[derive(Default)]
struct Strings {
    charged: Vec<(Arc<str>, Charge)>,
    bytes: usize,
    bytes_after_sweep: usize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { copied: 0, live: 0 }) };
    static STRINGS: RefCell<Strings> = RefCell::default();
}

pub fn usage() -> Usage {
    USAGE.get()
}

fn add(copied: i64, live: i64) {
    let now = USAGE.get();
    USAGE.set(Usage { copied: now.copied + copied, live: now.live + live });
}

/// Counts work that takes as long as copying this many bytes, but leaves no memory live.
pub(super) fn count_copy(bytes: usize) {
    add(bytes as i64, 0);
}

impl Charge {
    fn new(bytes: usize) -> Self {
        add(bytes as i64, bytes as i64);
        Self(bytes as i64)
    }

    /// Charges for one allocation that holds `count` objects.
    pub(super) fn of_objects<T>(count: usize) -> Self {
        Self::new(count * size_of::<T>() + OVERHEAD_BYTES)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        add(0, -self.0);
    }
}

/// Charges for `text`, if it is new and long.
pub(super) fn charge_string(text: &Arc<str>) {
    if text.len() < MIN_CHARGED_STRING || Arc::strong_count(text) > 1 {
        return;
    }
    STRINGS.with_borrow_mut(|strings| {
        // Sweeping only after growth by an eighth keeps the total time linear.
        if strings.bytes > MIN_SWEPT_BYTES + strings.bytes_after_sweep + strings.bytes_after_sweep / 8 {
            strings.charged.retain(|(text, _)| Arc::strong_count(text) > 1);
            strings.bytes = strings.charged.iter().map(|(text, _)| text.len()).sum();
            strings.bytes_after_sweep = strings.bytes;
        }
        strings.bytes += text.len();
        strings.charged.push((text.clone(), Charge::of_objects::<u8>(text.len())));
    });
}

/// Releases every tracked string, once an evaluator has finished.
pub fn release_strings() {
    STRINGS.take();
}
