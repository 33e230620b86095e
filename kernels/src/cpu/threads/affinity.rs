//! Keeps a worker off the calling thread's core. When every core is busy, Linux tends to start or wake a worker there,
//! and is slow to move it.

/// The core that this thread is running on, if the system reports it.
pub fn current() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no arguments, and only reads the thread's own state.
    return unsafe { libc::sched_getcpu() }.try_into().ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// Moves this thread off a core, if it may run on another, and says whether it did. Its affinity mask is restored
/// afterwards.
#[cfg(target_os = "linux")]
pub fn leave(core: usize) -> bool {
    const BYTES: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: zeros are an empty set, each call is given the set's size, and the core is checked to be inside it.
    unsafe {
        let mut allowed = std::mem::zeroed();
        if core >= 8 * BYTES || libc::sched_getaffinity(0, BYTES, &mut allowed) != 0 {
            return false;
        }
        let mut others = allowed;
        libc::CPU_CLR(core, &mut others);
        libc::sched_setaffinity(0, BYTES, &others) == 0 && libc::sched_setaffinity(0, BYTES, &allowed) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub fn leave(_: usize) -> bool {
    false
}
