//! Compiles many sources at once, through the cache.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tl_kernels::cuda::COMPILER_OPTIONS;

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
    options: Vec<String>,
    cache: Cache,
    /// It is polled before each source.
    pub interrupt: Interrupt,
    compiled: AtomicUsize,
    cached: AtomicUsize,
}

impl Compiler {
    pub fn new(nvrtc: Nvrtc, architecture: Architecture) -> Self {
        let mut options: Vec<String> = COMPILER_OPTIONS.map(String::from).into();
        options.extend(["-lineinfo".into(), format!("--gpu-architecture={architecture}")]);
        let (interrupt, compiled, cached) = Default::default();
        Self { nvrtc, options, cache: Cache::of_user(), interrupt, compiled, cached }
    }

    pub fn counts(&self) -> CompileCounts {
        CompileCounts { compiled: self.compiled.load(Ordering::Relaxed), cached: self.cached.load(Ordering::Relaxed) }
    }

    /// Compiles an empty kernel, without the cache. The error is the compiler's log.
    pub fn smoke_test(&self) -> Result<(), String> {
        self.nvrtc.compile("__global__ void nothing() {}", &self.options, Artifact::Cubin).map(drop)
    }

    pub fn compile_all(&self, sources: &[&str], artifact: Artifact) -> Result<Vec<Vec<u8>>, String> {
        let results: Vec<OnceLock<_>> = sources.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for job in jobs.take_while(|job| *job < sources.len()) {
                results[job].get_or_init(|| self.compile(sources[job], artifact));
            }
        };
        let workers = thread::available_parallelism().map_or(1, NonZero::get).min(sources.len());
        thread::scope(|scope| {
            let spawn = |_: &usize| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).is_ok();
            if (0..workers).filter(spawn).count() == 0 {
                work();
            }
        });
        results.into_iter().map(|result| result.into_inner().expect("every job has been taken")).collect()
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
