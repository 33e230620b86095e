//! The thread pool. The calling thread works too, and never waits for a worker that has not started on the job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::affinity;

/// How long an idle thread spins before it sleeps. This is long enough to bridge the gaps between one program's
/// kernels.
const SPIN: Duration = Duration::from_micros(300);

/// The gate is one atomic word. Its low bits count the workers inside the current job, this bit says whether more may
/// enter, and the high bits count the jobs so far.
const OPEN: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;
const NEXT_JOB: u64 = OPEN << 1;

/// A job takes the number of the thread that runs it. The calling thread is number 0.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    /// The process that has the workers. In a forked child, the calling thread does all the work.
    process: u32,
}

#[derive(Default)]
struct Shared {
    gate: AtomicU64,
    /// Points to a [`Job`], which lives while the gate is open or a worker is inside.
    job: AtomicPtr<()>,
    /// Only workers whose number is at most this may run the job.
    wanted: AtomicUsize,
    callers_core: AtomicUsize,
    was_joined: AtomicBool,
    panicked: AtomicBool,
    stopping: AtomicBool,
}

/// The timing of a job, as the calling thread saw it.
pub struct Outcome {
    pub was_joined: bool,
    /// The caller ran out of tasks at `idle_from`, and the last worker finished at `end`.
    pub idle_from: Instant,
    pub end: Instant,
}

impl Pool {
    /// Starts the workers. If the system refuses a thread, the pool just has fewer.
    pub fn start(workers: usize) -> Self {
        let shared = Arc::<Shared>::default();
        let spawn = |thread| {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name("tl-worker".into()).spawn(move || shared.serve(thread)).ok()
        };
        Self { workers: (1..=workers).map_while(spawn).collect(), shared, process: std::process::id() }
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    /// Runs the job on this thread, and on those of the first `workers` workers that arrive before it ends.
    pub fn run(&self, workers: usize, job: Job) -> Outcome {
        let shared = &*self.shared;
        shared.job.store((&raw const job).cast_mut().cast(), Relaxed);
        shared.wanted.store(workers, Relaxed);
        shared.callers_core.store(affinity::current().unwrap_or_default(), Relaxed);
        shared.was_joined.store(false, Relaxed);
        shared.gate.fetch_add(NEXT_JOB + OPEN, Release);
        self.wake(workers);
        shared.attempt(job, 0);
        shared.gate.fetch_sub(OPEN, Relaxed);
        let idle_from = Instant::now();
        while !spin_until(|| shared.gate.load(Acquire) & INSIDE == 0) {
            thread::yield_now();
        }
        assert!(!shared.panicked.swap(false, Relaxed), "a kernel panicked");
        Outcome { was_joined: shared.was_joined.load(Relaxed), idle_from, end: Instant::now() }
    }

    /// Makes the workers stop spinning, and sleep until the next job.
    pub fn rest(&self) {
        self.shared.wanted.store(0, Relaxed);
    }

    /// Wakes the first `workers` workers. This makes a system call only for one that is asleep.
    fn wake(&self, workers: usize) {
        self.workers[..workers].iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if std::process::id() != self.process {
            // The handles name threads that this process does not have.
            return std::mem::forget(std::mem::take(&mut self.workers));
        }
        self.shared.stopping.store(true, SeqCst);
        self.wake(self.workers());
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        let mut last_job = 0;
        while !self.stopping.load(SeqCst) {
            let core = self.callers_core.load(Relaxed);
            let is_wanted =
                thread <= self.wanted.load(Relaxed) && (affinity::current() != Some(core) || affinity::leave(core));
            let has_news = || self.gate.load(Relaxed) / NEXT_JOB != last_job || thread > self.wanted.load(Relaxed);
            if is_wanted && spin_until(has_news) {
                last_job = self.join_job(thread);
            } else {
                thread::park();
            }
        }
    }

    /// Helps with the latest job unless it is over, and returns its number.
    fn join_job(&self, thread: usize) -> u64 {
        let entry = self.gate.fetch_update(Acquire, Relaxed, |gate| (gate & OPEN != 0).then_some(gate + 1));
        if entry.is_ok() {
            if thread <= self.wanted.load(Relaxed) {
                self.was_joined.store(true, Relaxed);
                // SAFETY: the job was stored before the gate opened, and its owner waits for this worker to leave.
                self.attempt(unsafe { *self.job.load(Relaxed).cast::<Job>() }, thread);
            }
            self.gate.fetch_sub(1, Release);
        }
        entry.unwrap_or_else(|closed| closed) / NEXT_JOB
    }

    /// Runs the job and catches any panic. Unwinding would free the job while other threads use it, or leave the caller
    /// waiting forever.
    fn attempt(&self, job: Job, thread: usize) {
        if catch_unwind(AssertUnwindSafe(|| job(thread))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }
}

/// Spins for up to [`SPIN`], and says whether `done` became true.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        for _ in 0..64 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
    }
    done()
}
