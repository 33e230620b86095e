//! The state of the simulated driver, and what happens around every call.

pub mod contexts;
pub mod gemm;
pub mod handles;
mod hazards;
pub mod modules;
pub mod record;
pub mod schedule;
pub mod work;

use crate::counts::Counts;
use crate::error::{Error, NO_DEVICE, OUT_OF_MEMORY, Result, require, violation};
use crate::memory::{Home, Memory};
use crate::settings::Settings;
use handles::{Handle, Table};
use hazards::Hazards;
use modules::{Function, Module};
use record::Record;
use schedule::{Clock, Schedule};
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

const VIOLATION_EXIT_STATUS: i32 = 70;
const LEGACY_STREAM: Handle = 1;

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
    // SAFETY: `at_exit` may run at any time that the driver is not locked by the same thread.
    unsafe { libc::atexit(at_exit) };
    Mutex::new(Driver::new(Settings::from_environment().unwrap_or_else(|error| fail(error))))
});

pub struct Event {
    pub gpu: usize,
    pub timed: bool,
    pub polled: bool,
    /// Where it was last recorded.
    pub stream: Option<usize>,
    /// What the latest record covers, and the number of jobs queued by then.
    pub record: Option<(Clock, u64)>,
}

pub struct Blas {
    pub gpu: usize,
    pub stream: Handle,
    /// Whether the parts of a split sum may be rounded to the result's type, as they may by default.
    pub may_round_parts: bool,
    /// The allocation that it keeps for itself.
    pub workspace: usize,
}

pub struct Driver {
    pub settings: Settings,
    pub counts: Counts,
    pub memory: Memory,
    pub schedule: Schedule,
    pub events: Table<Event>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,
    pub blas: Table<Blas>,
    /// How often each GPU's primary context is retained.
    pub retained: Vec<usize>,
    pub initialised: bool,
    /// The function that is being called.
    call: &'static str,
    record: Option<Record>,
    hazards: Hazards,
    calls_toward_failure: u64,
    sticky_status: Option<i32>,
}

/// Runs one call of the C interface, and returns its status.
pub fn call(name: &'static str, body: impl FnOnce(&mut Driver) -> Result) -> i32 {
    let mut driver = lock();
    driver.call = name.trim_end_matches("_v2");
    let result = driver.admit().and_then(|()| body(&mut driver));
    match result.and_then(|()| driver.run_unasked()) {
        Ok(()) => 0,
        Err(Error::Status(status)) => status,
        Err(violation) => fail(violation.within(format_args!("a call of {name}"))),
    }
}

fn lock() -> MutexGuard<'static, Driver> {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the process, so that no client can overlook a violation.
fn fail(error: Error) -> ! {
    if let Error::Violation(message) = error {
        eprintln!("cuda-sim: {message}");
    }
    // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs no handler that could call the locked driver.
    unsafe { libc::_exit(VIOLATION_EXIT_STATUS) }
}

/// Work that nobody waited for is checked too.
extern "C" fn at_exit() {
    let mut driver = lock();
    let everything = driver.schedule.all(|_| true);
    if let Err(error) = driver.complete(&everything).and_then(|()| driver.write_files()) {
        fail(error.within("the checks at exit"));
    }
}

impl Driver {
    fn new(settings: Settings) -> Self {
        Self {
            counts: Counts::default(),
            memory: Memory::default(),
            schedule: Schedule::new(settings.gpus, settings.seed),
            events: Table::new("event"),
            modules: Table::new("module"),
            functions: Table::new("function"),
            blas: Table::new("BLAS handle"),
            retained: vec![0; settings.gpus],
            initialised: false,
            call: "",
            record: settings.record.is_some().then(Record::default),
            hazards: Hazards::default(),
            calls_toward_failure: 0,
            sticky_status: None,
            settings,
        }
    }

    fn write_files(&self) -> Result {
        let write = |path: &Path, json: String| {
            std::fs::write(path, json).map_err(|error| violation!("cannot write {}: {error}", path.display()))
        };
        if self.counts.calls == 0 {
            return Ok(());
        }
        self.settings.counts.iter().try_for_each(|path| write(path, self.counts.json()))?;
        self.settings.record.iter().zip(&self.record).try_for_each(|(path, record)| write(path, record.json()))
    }

    /// Counts a call, and fails it if it was chosen to fail.
    fn admit(&mut self) -> Result {
        let name = self.call;
        let needs_init = !matches!(name, "cuInit" | "cuDriverGetVersion");
        if needs_init && self.settings.gpus == 0 {
            return Err(NO_DEVICE);
        }
        require!(self.initialised || !needs_init, "not initialised: cuInit has not succeeded");
        // These only read or shorten the thread's stack of contexts, so they work whatever state a GPU is in.
        if matches!(name, "cuCtxGetCurrent" | "cuCtxPopCurrent") {
            return Ok(());
        }
        // NVRTC makes the calls that need no `cuInit` too, and a client may push a context around every other call.
        let is_counted = needs_init && name != "cuCtxPushCurrent";
        self.counts.calls += u64::from(is_counted);
        if let Some(status) = self.sticky_status {
            return Err(Error::Status(status));
        }
        let failure = self.settings.failure.as_ref();
        let Some(failure) =
            failure.filter(|failure| failure.function.as_ref().map_or(is_counted, |chosen| chosen == name))
        else {
            return Ok(());
        };
        self.calls_toward_failure += 1;
        if self.calls_toward_failure != failure.nth {
            return Ok(());
        }
        let status = failure.status.unwrap_or(match name {
            _ if name.starts_with("cublas") => 14,
            _ if name.contains("Alloc") => 2,
            _ => 999,
        });
        // A wait that reports an error has still seen the work end, so the client may clean up.
        if name.ends_with("Synchronize") {
            self.complete(&self.schedule.all(|_| true))?;
        }
        self.sticky_status = matches!(status, 700 | 702 | 714..=719).then_some(status);
        Err(Error::Status(status))
    }

    pub fn stream(&self, handle: Handle) -> Result<usize> {
        let gpu = self.current()?;
        let index = if handle <= LEGACY_STREAM { gpu } else { handles::index("stream", handle) };
        let lives = self.schedule.streams.get(index).is_some_and(|stream| !stream.destroyed);
        require!(lives, "invalid handle: {handle:#x} is no living stream");
        Ok(index)
    }

    pub fn free_bytes(&self) -> Result<usize> {
        Ok(self.settings.memory.saturating_sub(self.memory.used(Home::Gpu(self.current()?))))
    }

    /// On the current GPU.
    pub fn allocate(&mut self, size: usize) -> Result<usize> {
        let gpu = self.current()?;
        if Home::Gpu(gpu).taken_by(size) > self.free_bytes()? {
            return Err(OUT_OF_MEMORY);
        }
        let allocation = self.memory.allocate(Home::Gpu(gpu), gpu, size)?;
        self.counts.peak_device_bytes = self.counts.peak_device_bytes.max(self.memory.used(Home::Gpu(gpu)));
        Ok(allocation)
    }

    pub fn free(&mut self, allocation: usize) -> Result {
        self.hazards.before_freeing(allocation, &self.schedule.host, &self.memory)?;
        self.memory.free(allocation)
    }
}
