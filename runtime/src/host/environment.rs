//! What a machine, and the compiler that works for it, are given by the program that tl is a part of.

use std::rc::Rc;

use crate::Interrupt;
use crate::files::{Files, NoFiles};
use crate::value::HostError;

/// Clones share the same files and the same flag.
#[derive(Clone)]
pub struct Environment {
    pub files: Rc<dyn Files>,
    /// Any thread may raise this. Compiling and running then fail until it is cleared, which must wait until they have
    /// returned.
    pub interrupt: Interrupt,
}

/// It has no files, and a flag of its own.
impl Default for Environment {
    fn default() -> Self {
        Self { files: Rc::new(NoFiles), interrupt: Interrupt::default() }
    }
}

/// Fails if the flag is raised. Long work calls this regularly, and so does whatever reads a CPU kernel's output, which
/// an interrupt leaves unfinished.
#[inline]
pub fn check_interrupt(interrupt: &Interrupt) -> Result<(), HostError> {
    if interrupt.is_raised() { Err(HostError::new("interrupted")) } else { Ok(()) }
}
