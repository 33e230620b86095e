//! The request that the work at hand stop, which Ctrl-C makes in the REPL.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tl_kernels::cpu::Interrupt;

use crate::value::HostError;

const CHECK_EVERY: Duration = Duration::from_millis(20);

pub(crate) static INTERRUPT: LazyLock<Interrupt> = LazyLock::new(Interrupt::default);
static ONLY_STOPS_WORK: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C only makes [`check`] fail, until [`clear`] is called.
pub fn stop_work_only() {
    // The signal handler must not be the one to allocate it.
    LazyLock::force(&INTERRUPT);
    ONLY_STOPS_WORK.store(true, Ordering::Relaxed);
}

pub(crate) fn is_polled() -> bool {
    ONLY_STOPS_WORK.load(Ordering::Relaxed)
}

pub(crate) fn raise() {
    INTERRUPT.raise();
}

/// No plan may be running: its kernels have left their outputs unfinished.
pub fn clear() {
    INTERRUPT.clear();
}

/// Long work calls this now and then, and so does whatever reads a CPU kernel's output.
#[inline]
pub fn check() -> Result<(), HostError> {
    if INTERRUPT.is_raised() { Err(HostError::new("interrupted")) } else { Ok(()) }
}

/// The result of `work` that may block without a chance to [`check`], as a call to a silent server does. After Ctrl-C
/// it is left to end by itself, so it must change nothing that others can see.
pub(crate) fn wait_for<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, HostError> {
    if !is_polled() {
        return Ok(work());
    }
    let (sender, result) = mpsc::channel();
    let started = thread::Builder::new().spawn(move || drop(sender.send(work())));
    started.map_err(|cause| HostError::new(format!("cannot start a thread: {cause}")))?;
    loop {
        match result.recv_timeout(CHECK_EVERY) {
            Err(RecvTimeoutError::Timeout) => check()?,
            ended => return Ok(ended.expect("the work gives a result unless it panics")),
        }
    }
}
