//! Makes a blocking call interruptible, by running it on another thread.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tl_runtime::value::HostError;
use tl_runtime::{Interrupt, check_interrupt};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The result of `work` that may block without polling the flag, as a call to a silent server does. After an interrupt
/// it is left to end by itself, so it must change nothing that others can see.
pub(super) fn wait_for<T: Send + 'static>(
    interrupt: &Interrupt,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, HostError> {
    let (sender, result) = mpsc::channel();
    let started = thread::Builder::new().spawn(move || drop(sender.send(work())));
    started.map_err(|cause| HostError::new(format!("cannot start a thread: {cause}")))?;
    loop {
        match result.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => check_interrupt(interrupt)?,
            ended => return Ok(ended.expect("the work gives a result unless it panics")),
        }
    }
}
