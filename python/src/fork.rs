//! Makes `os.fork` wait for the calls on other threads, which would be half done forever in the child.

use std::cell::{Cell, RefCell};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use pyo3::prelude::*;

use crate::ctrl_c;

/// Calls share it, and a fork holds it alone.
static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    /// Whether this thread holds the gate in either way. Waiting for it again could deadlock.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static FORKING: RefCell<Option<RwLockWriteGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// No other thread forks during `work`, which must not unwind. The caller does not hold the GIL.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    if IS_INSIDE.replace(true) {
        return work();
    }
    let _shared = GATE.read();
    let result = work();
    IS_INSIDE.set(false);
    result
}

#[pyfunction]
pub fn hold_calls(py: Python<'_>) {
    if !IS_INSIDE.replace(true) {
        // A call that prints needs the GIL to end.
        py.detach(|| FORKING.set(Some(GATE.write().unwrap_or_else(PoisonError::into_inner))));
    }
}

#[pyfunction]
pub fn admit_calls() {
    if FORKING.take().is_some() {
        IS_INSIDE.set(false);
    }
}

#[pyfunction]
pub fn admit_calls_in_child() {
    ctrl_c::become_main_thread();
    admit_calls();
}
