//! Shares a kernel's tasks among threads.

mod claims;
mod cores;
mod pace;
mod pool;

use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

pub(super) use claims::{Claims, piece};
use claims::{Queue, Share};
use pace::Pace;
use pool::{Outcome, Pool};

use super::Interrupt;

/// Less work than this is done sooner than it is shared.
const MIN_SHARED_CYCLES: usize = 24_000;
/// Less work than this is not worth a claim of its own.
const MIN_CLAIMED_CYCLES: usize = 6_000;
/// Beside this much work, a worker's lost time slice hardly counts.
const MIN_UNPACED_CYCLES: usize = 60_000_000;

/// The threads that run kernels. Workers start when a kernel first has enough work for them.
pub struct Threads {
    count: usize,
    interrupt: Interrupt,
    started: OnceCell<Started>,
}

struct Started {
    pool: Pool,
    shares: Vec<Share>,
    pace: RefCell<Pace>,
}

impl Threads {
    /// `count` includes the calling thread. The kernels that these threads run poll `interrupt`.
    pub fn new(count: usize, interrupt: Interrupt) -> Self {
        Self { count: count.max(1), interrupt, started: OnceCell::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Calls `work` on one or more threads, whose claims together are `0..tasks`.
    #[inline]
    pub(super) fn share(&self, tasks: usize, cycles_per_task: usize, work: impl Fn(Claims) + Sync) {
        self.share_dyn(tasks, cycles_per_task, &work);
    }

    /// It is not inlined, or each job would be compiled twice: once for the calling thread and once for the workers.
    #[inline(never)]
    fn share_dyn(&self, tasks: usize, cycles_per_task: usize, work: &(dyn Fn(Claims) + Sync)) {
        if tasks > 1 && self.count > 1 && tasks.saturating_mul(cycles_per_task) >= MIN_SHARED_CYCLES {
            self.share_with_workers(tasks, cycles_per_task, work);
        } else if tasks > 0 {
            work(Claims::all(tasks, &self.interrupt));
        }
    }

    fn share_with_workers(&self, tasks: usize, cycles_per_task: usize, work: &(dyn Fn(Claims) + Sync)) {
        let Started { pool, shares, pace } = self.started.get_or_init(|| {
            let pool = Pool::start(self.count - 1);
            let shares = (0..=pool.workers()).map(|_| Share::default()).collect();
            Started { shares, pace: RefCell::new(Pace::new(pool.workers(), Instant::now())), pool }
        });
        let (start, is_paced) = (Instant::now(), tasks.saturating_mul(cycles_per_task) < MIN_UNPACED_CYCLES);
        let workers = if is_paced { pace.borrow_mut().workers(start) } else { pool.workers() };
        if workers == 0 {
            return work(Claims::all(tasks, &self.interrupt));
        }
        let queue = Queue::new(&shares[..=workers], tasks, MIN_CLAIMED_CYCLES.div_ceil(cycles_per_task.max(1)));
        let interrupt = &self.interrupt;
        let job = |thread| queue.claims(thread, interrupt).map_or((), work);
        let Outcome { was_joined, idle_from, end } = pool.run(workers, &job);
        let worked = idle_from - start;
        // It is no fault to finish a task or two after the caller.
        let usual_wait = worked.mul_f64(2.0 / tasks.div_ceil(workers + 1) as f64);
        let (helped, lost) = match was_joined {
            true => (worked, (end - idle_from).saturating_sub(usual_wait)),
            false => (Duration::ZERO, worked),
        };
        if is_paced {
            pace.borrow_mut().record(helped, lost, end);
        }
    }
}
