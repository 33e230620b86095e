//! Decides how many workers to use. A worker that shares its core with another process is worse than none: whenever it
//! is preempted, it holds up the kernel for a whole time slice.
//!
//! Time in which the workers help earns credit, and time in which they are late or absent spends it. When the credit
//! runs out, one worker is suspended, with exponential backoff while the problem lasts.

use std::time::{Duration, Instant};

/// The credit is larger than what one job can spend, so a single delay, which any machine has now and then, suspends no
/// worker.
const MAX_CREDIT: Duration = Duration::from_millis(12);
const MAX_SPENT_AT_ONCE: Duration = Duration::from_millis(8);
/// The credit that a worker gets when it returns from a suspension.
const TRIAL_CREDIT: Duration = Duration::from_millis(2);
/// Lost time counts this many times over. A worker with half of a core is missing about as long as it helps, and should
/// then be suspended.
const COST_OF_LOST_TIME: u32 = 3;
const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(320);

pub struct Throttle {
    all: usize,
    working: usize,
    credit: Duration,
    backoff: Duration,
    backs_off_until: Instant,
}

impl Throttle {
    pub fn new(workers: usize, now: Instant) -> Self {
        Self { all: workers, working: workers, credit: MAX_CREDIT, backoff: MIN_BACKOFF, backs_off_until: now }
    }

    /// How many workers a job that starts now should have.
    pub fn workers(&mut self, now: Instant) -> usize {
        if self.working < self.all && now >= self.backs_off_until {
            (self.working, self.credit, self.backs_off_until) = (self.working + 1, TRIAL_CREDIT, now + self.backoff);
        }
        self.working
    }

    /// Records how long the workers `helped` with a job, and how much time was `lost` in waiting for them.
    pub fn record(&mut self, helped: Duration, lost: Duration, now: Instant) {
        let earned = MAX_CREDIT.min(self.credit + helped * self.working as u32);
        match earned.checked_sub(MAX_SPENT_AT_ONCE.min(lost * COST_OF_LOST_TIME)) {
            Some(MAX_CREDIT) => (self.credit, self.backoff) = (MAX_CREDIT, MIN_BACKOFF),
            Some(credit) => self.credit = credit,
            None => {
                (self.working, self.credit) = (self.working.saturating_sub(1), TRIAL_CREDIT);
                (self.backs_off_until, self.backoff) = (now + self.backoff, MAX_BACKOFF.min(2 * self.backoff));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// The fraction of one second's jobs that use the worker, if it is preempted for 3 ms in every `period`th of them.
    fn fraction_with_worker(throttle: &mut Throttle, now: &mut Instant, period: usize) -> f64 {
        let mut shared = 0;
        for _ in 0..1000 {
            *now += MILLISECOND;
            if throttle.workers(*now) == 1 {
                shared += 1;
                throttle.record(MILLISECOND, if shared % period == 0 { 3 * MILLISECOND } else { Duration::ZERO }, *now);
            }
        }
        shared as f64 / 1000.0
    }

    #[test]
    fn a_worker_is_suspended_only_while_it_is_often_preempted() {
        let mut now = Instant::now();
        let throttle = &mut Throttle::new(1, now);
        assert_eq!(fraction_with_worker(throttle, &mut now, 20), 1.0);
        assert!(fraction_with_worker(throttle, &mut now, 3) < 0.1);
        assert!(fraction_with_worker(throttle, &mut now, usize::MAX) > 0.6);
        assert_eq!(fraction_with_worker(throttle, &mut now, 20), 1.0);
    }
}
