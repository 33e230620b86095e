//! Runs a kernel's tasks in parallel, on a thread pool with work stealing.

mod affinity;
mod pool;
mod throttle;
mod work_stealing;

use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

use pool::{Outcome, Pool};
use throttle::Throttle;
use work_stealing::{Deque, Scheduler};
pub(super) use work_stealing::{Tasks, piece};

use super::Interrupt;

/// Less work than this runs faster on the calling thread alone.
const MIN_PARALLEL_CYCLES: usize = 24_000;
/// A thread takes at least this much work at a time, to amortize the atomic operation.
const MIN_BATCH_CYCLES: usize = 6_000;
/// A job this long is not throttled, since a time slice that a worker loses hardly matters to it.
const MIN_UNTHROTTLED_CYCLES: usize = 60_000_000;

/// The threads that run kernels. Workers start when a kernel first has enough work for them.
pub struct Threads {
    count: usize,
    interrupt: Interrupt,
    started: OnceCell<Started>,
}

struct Started {
    pool: Pool,
    deques: Vec<Deque>,
    throttle: RefCell<Throttle>,
}

impl Threads {
    /// `count` includes the calling thread. The kernels that these threads run poll `interrupt`.
    pub fn new(count: usize, interrupt: Interrupt) -> Self {
        Self { count: count.max(1), interrupt, started: OnceCell::new() }
    }

    /// Leaves the cores to others at once, where idle workers would spin for the next kernel.
    pub fn rest(&self) {
        self.started.get().inspect(|started| started.pool.rest());
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Calls `work` on one or more threads. Together, their iterators yield each of `0..tasks` once, unless the
    /// interrupt is raised.
    #[inline]
    pub(super) fn parallel_for(&self, tasks: usize, cycles_per_task: usize, work: impl Fn(Tasks) + Sync) {
        self.parallel_for_dyn(tasks, cycles_per_task, &work);
    }

    /// It is not inlined, or each job would be compiled twice: once for the calling thread and once for the workers.
    #[inline(never)]
    fn parallel_for_dyn(&self, tasks: usize, cycles_per_task: usize, work: &(dyn Fn(Tasks) + Sync)) {
        if tasks > 1 && self.count > 1 && tasks.saturating_mul(cycles_per_task) >= MIN_PARALLEL_CYCLES {
            self.run_on_workers(tasks, cycles_per_task, work);
        } else if tasks > 0 {
            work(Tasks::all(tasks, &self.interrupt));
        }
    }

    fn run_on_workers(&self, tasks: usize, cycles_per_task: usize, work: &(dyn Fn(Tasks) + Sync)) {
        let Started { pool, deques, throttle } = self.started.get_or_init(|| {
            let pool = Pool::start(self.count - 1);
            let deques = (0..=pool.workers()).map(|_| Deque::default()).collect();
            Started { deques, throttle: RefCell::new(Throttle::new(pool.workers(), Instant::now())), pool }
        });
        let (start, is_throttled) = (Instant::now(), tasks.saturating_mul(cycles_per_task) < MIN_UNTHROTTLED_CYCLES);
        let workers = if is_throttled { throttle.borrow_mut().workers(start) } else { pool.workers() };
        if workers == 0 {
            return work(Tasks::all(tasks, &self.interrupt));
        }
        let scheduler = Scheduler::new(&deques[..=workers], tasks, MIN_BATCH_CYCLES.div_ceil(cycles_per_task.max(1)));
        let interrupt = &self.interrupt;
        let job = |thread| scheduler.tasks_of(thread, interrupt).map_or((), work);
        let Outcome { was_joined, idle_from, end } = pool.run(workers, &job);
        let worked = idle_from - start;
        // A worker normally finishes a task or two after the caller, so that much waiting does not count as lost time.
        let usual_wait = worked.mul_f64(2.0 / tasks.div_ceil(workers + 1) as f64);
        let (helped, lost) = match was_joined {
            true => (worked, (end - idle_from).saturating_sub(usual_wait)),
            false => (Duration::ZERO, worked),
        };
        if is_throttled {
            throttle.borrow_mut().record(helped, lost, end);
        }
    }
}
