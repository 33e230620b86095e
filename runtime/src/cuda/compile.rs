//! Compiles many sources at once, in the background and through the cache.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use tl_kernels::cuda::{COMPILER_OPTIONS, Target};

use super::cache::{Cache, Key};
use super::nvrtc::{Artifact, Nvrtc};
use super::target::Architecture;
use crate::{Interrupt, check_interrupt};

/// NVRTC recurses over long chains of expressions, on the calling thread.
const STACK_BYTES: usize = 256 << 20;

/// How many kernels NVRTC has compiled, and how many were found in the cache instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompileCounts {
    pub compiled: usize,
    pub cached: usize,
}

pub struct Compiler {
    pub nvrtc: Nvrtc,
    /// What the code that it is given may count on.
    pub target: Target,
    options: Vec<String>,
    cache: Cache,
    /// It is polled before each source.
    pub interrupt: Interrupt,
    compiled: AtomicUsize,
    cached: AtomicUsize,
}

/// Sources that are being compiled. Dropping it abandons those that have not started.
pub struct Batch {
    jobs: Arc<[Job]>,
    next: Arc<AtomicUsize>,
    workers: Vec<JoinHandle<()>>,
}

struct Job {
    source: String,
    result: OnceLock<Result<Vec<u8>, String>>,
}

impl Batch {
    /// Waits for the source at this position. An error is worded for the user.
    pub fn wait(&self, position: usize) -> Result<&[u8], String> {
        self.jobs[position].result.wait().as_deref().map_err(String::clone)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.next.store(self.jobs.len(), Ordering::Relaxed);
        // NVRTC must not be running when the process exits.
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl Compiler {
    pub fn new(nvrtc: Nvrtc, architecture: Architecture) -> Self {
        let mut options: Vec<String> = COMPILER_OPTIONS.map(String::from).into();
        options.extend(["-lineinfo".into(), format!("--gpu-architecture={architecture}")]);
        // This leaves out declarations that no kernel uses, which are a fixed cost of each compilation.
        options.extend(((nvrtc.version.major, nvrtc.version.minor) >= (12, 4)).then(|| "--minimal".into()));
        let (interrupt, compiled, cached) = Default::default();
        Self {
            nvrtc,
            target: architecture.capabilities(),
            options,
            cache: Cache::of_user(),
            interrupt,
            compiled,
            cached,
        }
    }

    pub fn counts(&self) -> CompileCounts {
        CompileCounts { compiled: self.compiled.load(Ordering::Relaxed), cached: self.cached.load(Ordering::Relaxed) }
    }

    /// Compiles an empty kernel, without the cache. The error is the compiler's log.
    pub fn smoke_test(&self) -> Result<(), String> {
        self.nvrtc.compile("__global__ void nothing() {}", &self.options, Artifact::Cubin).map(drop)
    }

    /// Starts to compile the sources, in order, on a thread for each core.
    pub fn start(self: &Arc<Self>, sources: Vec<String>, artifact: Artifact) -> Batch {
        let jobs: Arc<[Job]> = sources.into_iter().map(|source| Job { source, result: OnceLock::new() }).collect();
        let (compiler, queue, next) = (self.clone(), jobs.clone(), Arc::new(AtomicUsize::new(0)));
        let mut batch = Batch { jobs, next: next.clone(), workers: Vec::new() };
        let work = move || {
            while let Some(Job { source, result }) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
                result.get_or_init(|| compiler.compile(source, artifact));
            }
            compiler.cache.trim();
        };
        let workers = thread::available_parallelism().map_or(1, NonZero::get).min(batch.jobs.len());
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn(work.clone()).ok();
        batch.workers.extend((0..workers).filter_map(spawn));
        if batch.workers.is_empty() {
            work();
        }
        batch
    }

    fn compile(&self, source: &str, artifact: Artifact) -> Result<Vec<u8>, String> {
        check_interrupt(&self.interrupt).map_err(|stop| stop.message)?;
        let version = self.nvrtc.version;
        let key = Key::of(&[&version.to_string(), &self.options.join(" "), &format!("{artifact:?}"), source]);
        if let Some(image) = self.cache.read(&key) {
            self.cached.fetch_add(1, Ordering::Relaxed);
            return Ok(image);
        }
        let image = self.nvrtc.compile(source, &self.options, artifact).map_err(|log| {
            format!(
                "NVRTC {version} could not compile a kernel; unless it is badly installed, this is a bug in tl:\n{log}"
            )
        })?;
        self.compiled.fetch_add(1, Ordering::Relaxed);
        self.cache.write(&key, &image);
        Ok(image)
    }
}
