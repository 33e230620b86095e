//! Survives the SIGBUS that comes of reading a mapped file that has been cut short, or whose disk has failed.
//!
//! The handler puts zeros in place of the whole mapping, so the read goes on, and notes the fault for the mapping's
//! owner to report. tl may be a library inside another program. So the handler is installed only once a file is mapped,
//! and passes every other SIGBUS to the handler that was there before.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

/// The guarded mappings, by their first address. The handler may lock this, because it does so only for a faulting
/// access, and no thread touches a mapped file while it holds the lock.
static REGIONS: Mutex<BTreeMap<usize, Region>> = Mutex::new(BTreeMap::new());

static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

struct Region {
    length: usize,
    has_faulted: bool,
}

/// While this lives, a bus error in its mapping does not end the process.
pub(super) struct Guard {
    start: usize,
}

impl Guard {
    /// # Safety
    /// `mapping` must be a whole read-only mapping, which stays mapped until the guard is dropped.
    pub unsafe fn new(mapping: &[u8]) -> Self {
        PREVIOUS_ACTION.get_or_init(install_handler);
        let start = mapping.as_ptr().addr();
        regions().insert(start, Region { length: mapping.len(), has_faulted: false });
        Self { start }
    }

    /// Whether the mapping now reads as zeros.
    pub fn has_faulted(&self) -> bool {
        regions()[&self.start].has_faulted
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        regions().remove(&self.start);
    }
}

fn regions() -> MutexGuard<'static, BTreeMap<usize, Region>> {
    REGIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Gives the action that it replaces.
fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let [mut action, mut previous]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    action.sa_sigaction = on_bus_error as Handler as libc::sighandler_t;
    // The previous handler may be one that reports a stack overflow, and so needs the alternate stack.
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    // SAFETY: both pointers are valid, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe { libc::sigaction(libc::SIGBUS, &action, &mut previous) };
    previous
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `siginfo_t`, which for SIGBUS has an address.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let is_fault = matches!(code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR);
    if is_fault && replace_with_zeros(address) {
        return;
    }
    // Another thread may have installed this handler, and be about to store the previous one.
    let previous = PREVIOUS_ACTION.wait();
    match previous.sa_sigaction {
        libc::SIG_IGN if !is_fault => {}
        // SAFETY: both calls are allowed in a handler. The signal ends the process once this handler returns.
        libc::SIG_DFL | libc::SIG_IGN => unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        },
        // SAFETY: it was installed as a handler of this signal, with the signature that this flag asks for.
        handler if previous.sa_flags & libc::SA_SIGINFO != 0 => unsafe {
            mem::transmute::<libc::sighandler_t, Handler>(handler)(signal, info, context)
        },
        // SAFETY: without that flag, a handler takes the signal alone.
        handler => unsafe { mem::transmute::<libc::sighandler_t, extern "C" fn(c_int)>(handler)(signal) },
    }
}

/// Says whether `address` is in a guarded mapping, and can now be read.
fn replace_with_zeros(address: usize) -> bool {
    let mut regions = regions();
    let around = regions.range_mut(..=address).next_back().filter(|(start, region)| address - **start < region.length);
    let Some((&start, region)) = around else { return false };
    region.has_faulted = true;
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: this replaces exactly one guarded mapping, which cannot be unmapped while the lock is held.
    let zeros = unsafe { libc::mmap(ptr::without_provenance_mut(start), region.length, libc::PROT_READ, flags, -1, 0) };
    zeros != libc::MAP_FAILED
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use memmap2::Mmap;

    use super::*;

    static OTHER_SIGNALS: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn count_signal(_: c_int) {
        OTHER_SIGNALS.fetch_add(1, Ordering::Relaxed);
    }

    /// No other test in this process may map a file, since the handler is installed only once.
    #[test]
    fn a_fault_in_a_guarded_mapping_reads_zeros_and_other_signals_are_passed_on() {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGBUS, count_signal as extern "C" fn(c_int) as libc::sighandler_t) };
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        // SAFETY: the file is this test's own.
        let map = unsafe { Mmap::map(&file) }.unwrap();
        // SAFETY: it is a whole read-only mapping, which outlives the guard.
        let guard = unsafe { Guard::new(&map) };
        file.set_len(0).unwrap();
        assert!(!guard.has_faulted());
        let last = std::thread::scope(|scope| scope.spawn(|| map[map.len() - 1]).join().unwrap());
        assert_eq!((last, guard.has_faulted(), OTHER_SIGNALS.load(Ordering::Relaxed)), (0, true, 0));
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGBUS) };
        assert_eq!(OTHER_SIGNALS.load(Ordering::Relaxed), 1);
    }
}
