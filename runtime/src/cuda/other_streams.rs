//! Waits for the streams of other libraries in the process, with which tl shares each GPU's primary context.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ptr;
use std::rc::Rc;

use super::context::{Card, Context, ContextGuard};
use super::driver::{self, call, check};

const DOING: &str = "running the caller's work on the GPU";

/// An error is worded for the user.
#[derive(Default)]
pub struct OtherStreams {
    contexts: BTreeMap<u32, Rc<Context>>,
}

impl OtherStreams {
    /// Makes the host wait for the work on one stream. 0 is the default stream.
    ///
    /// # Safety
    /// `stream` is a living stream of that GPU.
    pub unsafe fn wait_for(&mut self, ordinal: u32, stream: usize) -> Result<(), String> {
        let _current = self.enter(ordinal)?;
        // SAFETY: as the caller promises.
        check(DOING, unsafe { call!(cuStreamSynchronize(ptr::with_exposed_provenance_mut(stream))) })
            .map_err(driver::explain)
    }

    /// Makes the host wait for the work on every stream of a GPU.
    pub fn wait_for_all(&mut self, ordinal: u32) -> Result<(), String> {
        let _current = self.enter(ordinal)?;
        // SAFETY: it takes no arguments.
        check(DOING, unsafe { call!(cuCtxSynchronize()) }).map_err(driver::explain)
    }

    fn enter(&mut self, ordinal: u32) -> Result<ContextGuard, String> {
        let context = match self.contexts.entry(ordinal) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                driver::start()?;
                vacant.insert(Card::find(ordinal).and_then(|card| Context::retain(&card)).map_err(driver::explain)?)
            }
        };
        context.enter().map_err(driver::explain)
    }
}
