//! Lets Ctrl-C stop a call on the main thread.
//!
//! Python's own handler only notes the signal for the interpreter, which does not run during a call. So for that long,
//! another handler goes in front of it and raises the session's interrupt flag. It stays away if the program has a
//! handler of its own, which may not mean to stop anything.

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tl_runtime::Interrupt;

use self::system::{Handler, current_thread};

/// 0 until it is first needed.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
static WAS_PRESSED: AtomicBool = AtomicBool::new(false);
/// The flag to raise, or null.
static TARGET: AtomicPtr<Interrupt> = AtomicPtr::new(ptr::null_mut());
/// How many handlers, on any thread, may be using the target.
static HANDLERS_RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Watches for Ctrl-C until it is dropped.
pub struct Watch {
    _handler: Handler,
}

impl Watch {
    /// `None` if Ctrl-C is not to stop this thread's call, or if an outer call watches already.
    pub fn start(py: Python<'_>) -> PyResult<Option<Self>> {
        if !is_main_thread(py)? || !has_default_handler(py)? {
            return Ok(None);
        }
        let Some(_handler) = Handler::install() else { return Ok(None) };
        WAS_PRESSED.store(false, SeqCst);
        // The signal may have come just before.
        py.check_signals().map(|()| Some(Self { _handler }))
    }

    pub fn was_pressed(&self) -> bool {
        WAS_PRESSED.load(SeqCst)
    }

    /// Raises `interrupt` if Ctrl-C is pressed before `work` ends.
    pub fn raising<T>(&self, interrupt: &Interrupt, work: impl FnOnce() -> T) -> T {
        struct Aimed;
        impl Drop for Aimed {
            fn drop(&mut self) {
                TARGET.store(ptr::null_mut(), SeqCst);
                while HANDLERS_RUNNING.load(SeqCst) > 0 {
                    std::thread::yield_now();
                }
            }
        }
        TARGET.store(ptr::from_ref(interrupt).cast_mut(), SeqCst);
        let _aimed = Aimed;
        if self.was_pressed() {
            interrupt.raise();
        }
        work()
    }
}

/// The thread that forks is the child's main thread.
pub fn become_main_thread() {
    MAIN_THREAD.store(current_thread(), Relaxed);
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    if MAIN_THREAD.load(Relaxed) == 0 {
        MAIN_THREAD.store(py.import("threading")?.call_method0("main_thread")?.getattr("ident")?.extract()?, Relaxed);
    }
    Ok(MAIN_THREAD.load(Relaxed) == current_thread())
}

/// `signal.getsignal` would take ten times as long as the function beneath it.
fn has_default_handler(py: Python<'_>) -> PyResult<bool> {
    static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static DEFAULT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let handler = GET.import(py, "_signal", "getsignal")?.call1((libc::SIGINT,))?;
    Ok(handler.is(DEFAULT.import(py, "_signal", "default_int_handler")?))
}

#[cfg(unix)]
mod system {
    use std::{mem, ptr};

    use super::{AtomicBool, HANDLERS_RUNNING, SeqCst, TARGET, WAS_PRESSED};

    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

    /// Holds the action that it has replaced.
    pub struct Handler(libc::sigaction);

    impl Handler {
        pub fn install() -> Option<Self> {
            if IS_INSTALLED.swap(true, SeqCst) {
                return None;
            }
            // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
            let [mut action, mut previous]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
            action.sa_sigaction = on_ctrl_c as extern "C" fn(libc::c_int) as libc::sighandler_t;
            action.sa_flags = libc::SA_ONSTACK;
            // SAFETY: both pointers are valid, and the handler does only what a signal's handler may.
            unsafe { libc::sigaction(libc::SIGINT, &action, &mut previous) };
            Some(Self(previous))
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: this was the signal's action.
            unsafe { libc::sigaction(libc::SIGINT, &self.0, ptr::null_mut()) };
            IS_INSTALLED.store(false, SeqCst);
        }
    }

    extern "C" fn on_ctrl_c(_: libc::c_int) {
        // SAFETY: Python documents this as safe in a handler, and without the GIL. It does what Python's handler does.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
        WAS_PRESSED.store(true, SeqCst);
        HANDLERS_RUNNING.fetch_add(1, SeqCst);
        // SAFETY: whoever set the target keeps it alive until it has unset it and no handler is running.
        if let Some(interrupt) = unsafe { TARGET.load(SeqCst).as_ref() } {
            interrupt.raise();
        }
        HANDLERS_RUNNING.fetch_sub(1, SeqCst);
    }

    /// What `threading.get_ident` gives.
    pub fn current_thread() -> usize {
        // SAFETY: it takes no arguments, and cannot fail.
        unsafe { libc::pthread_self() as usize }
    }
}

/// Elsewhere, Ctrl-C takes effect when the call has ended.
#[cfg(not(unix))]
mod system {
    pub struct Handler;

    impl Handler {
        pub fn install() -> Option<Self> {
            None
        }
    }

    pub fn current_thread() -> usize {
        0
    }
}
