//! Which failures are retried, and the exponential back-off between attempts.

use std::thread;
use std::time::Duration;

use tl_runtime::process::StatusLine;

use super::Hub;
use super::failure::Failure;
use super::wait::wait_for;

const MAX_RETRIES: u32 = 5;
/// The delay doubles this many times, and then stays as it is.
const MAX_DOUBLINGS: u32 = 3;
/// If a server asks for a longer wait, the user is told instead. The hub's rate limits reset every five minutes.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Backoff<'a> {
    hub: &'a Hub,
    retries: u32,
}

impl<'a> Backoff<'a> {
    pub(super) fn new(hub: &'a Hub) -> Self {
        Self { hub, retries: 0 }
    }

    /// Sleeps until the next attempt is due, or returns `failure` if there is to be none.
    pub(super) fn wait(&mut self, failure: Failure) -> Result<(), Failure> {
        let delay = self.next_delay(&failure).ok_or(failure)?;
        let mut line = StatusLine::default();
        if self.hub.shows_progress {
            line.show(|| format!("waiting {} s for the hub: retry {} of {MAX_RETRIES}", delay.as_secs(), self.retries));
        }
        Ok(wait_for(&self.hub.interrupt, move || thread::sleep(delay))?)
    }

    pub(super) fn next_delay(&mut self, failure: &Failure) -> Option<Duration> {
        let requested = match failure {
            Failure::Status { code: 408 | 429 | 500..600, retry_after } => retry_after.unwrap_or_default(),
            Failure::Broken(_) => Duration::ZERO,
            _ => return None,
        };
        let delay = self.hub.first_retry_delay * (1 << self.retries.min(MAX_DOUBLINGS));
        self.retries += 1;
        (self.retries <= MAX_RETRIES && requested <= MAX_RETRY_AFTER).then_some(delay.max(requested))
    }
}
