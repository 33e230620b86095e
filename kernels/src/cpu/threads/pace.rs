//! Decides how many workers to use. One that shares its core with another process is worse than none: whenever it is
//! preempted, it holds up the kernel for a whole time slice.
//!
//! Time in which the workers help earns credit, and time in which they are late or absent spends it. When it is
//! gone, one worker rests for a while, and for longer each time that this does not go away.

use std::time::{Duration, Instant};

/// A single delay, as any machine has now and then, cannot spend all the credit.
const MAX_CREDIT: Duration = Duration::from_millis(12);
const MAX_SPENT_AT_ONCE: Duration = Duration::from_millis(8);
/// What a worker starts with after a rest.
const TRIAL_CREDIT: Duration = Duration::from_millis(2);
/// A worker that has half of a core is lost about as long as it helps, and that must not pay.
const COST_OF_LOST_TIME: u32 = 3;
const MIN_REST: Duration = Duration::from_millis(10);
const MAX_REST: Duration = Duration::from_millis(320);

pub struct Pace {
    all: usize,
    working: usize,
    credit: Duration,
    rest: Duration,
    rests_until: Instant,
}

impl Pace {
    pub fn new(workers: usize, now: Instant) -> Self {
        Self { all: workers, working: workers, credit: MAX_CREDIT, rest: MIN_REST, rests_until: now }
    }

    /// How many workers a job that starts now should have.
    pub fn workers(&mut self, now: Instant) -> usize {
        if self.working < self.all && now >= self.rests_until {
            (self.working, self.credit, self.rests_until) = (self.working + 1, TRIAL_CREDIT, now + self.rest);
        }
        self.working
    }

    /// Notes for how long the workers `helped` with a job, and how long they were missed.
    pub fn record(&mut self, helped: Duration, lost: Duration, now: Instant) {
        let earned = MAX_CREDIT.min(self.credit + helped * self.working as u32);
        match earned.checked_sub(MAX_SPENT_AT_ONCE.min(lost * COST_OF_LOST_TIME)) {
            Some(MAX_CREDIT) => (self.credit, self.rest) = (MAX_CREDIT, MIN_REST),
            Some(credit) => self.credit = credit,
            None => {
                (self.working, self.credit) = (self.working.saturating_sub(1), TRIAL_CREDIT);
                (self.rests_until, self.rest) = (now + self.rest, MAX_REST.min(2 * self.rest));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// The share of a second's jobs that have the worker, if it is preempted for 3 ms in every `period`th of them.
    fn share_with_worker(pace: &mut Pace, now: &mut Instant, period: usize) -> f64 {
        let mut shared = 0;
        for _ in 0..1000 {
            *now += MILLISECOND;
            if pace.workers(*now) == 1 {
                shared += 1;
                pace.record(MILLISECOND, if shared % period == 0 { 3 * MILLISECOND } else { Duration::ZERO }, *now);
            }
        }
        shared as f64 / 1000.0
    }

    #[test]
    fn a_worker_rests_only_while_it_is_often_preempted() {
        let mut now = Instant::now();
        let pace = &mut Pace::new(1, now);
        assert_eq!(share_with_worker(pace, &mut now, 20), 1.0);
        assert!(share_with_worker(pace, &mut now, 3) < 0.1);
        assert!(share_with_worker(pace, &mut now, usize::MAX) > 0.6);
        assert_eq!(share_with_worker(pace, &mut now, 20), 1.0);
    }
}
