//! The kernels that are loaded on one GPU. Each is loaded once and stays, since compiling it again would be slow.

use std::collections::{HashMap, HashSet};
use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{CUfunction, CUmodule, CUstream};
use tl_kernels::cuda::{self, Launch, Source};
use tl_kernels::{Kernel, Scalar};

use super::compile::Compiler;
use super::driver::{call, check};
use super::nvrtc::Artifact;
use crate::device::DeviceError;

/// The GPU's context must be current during every call.
pub struct Modules {
    /// The largest scratch buffer that any of the kernels needs.
    pub scratch_bytes: usize,
    pub compiler: Compiler,
    prepared: Vec<Prepared>,
    /// Positions in `prepared`.
    positions: HashMap<Arc<Kernel>, usize>,
}

struct Prepared {
    kernel: Arc<Kernel>,
    module: Module,
    /// The variant with indices of 64 bits. It is compiled when a run first needs it.
    wide: Option<Module>,
}

/// One source's machine code, and its entry points.
pub struct Module {
    handle: CUmodule,
    entries: HashMap<&'static str, CUfunction>,
}

impl Modules {
    pub fn new(compiler: Compiler) -> Self {
        Self { scratch_bytes: 0, compiler, prepared: Vec::new(), positions: HashMap::new() }
    }

    /// Compiles and loads those that are new, and gives the position of each.
    pub fn prepare(&mut self, kernels: &[Arc<Kernel>]) -> Result<Vec<usize>, DeviceError> {
        let mut seen = HashSet::new();
        let new: Vec<_> =
            kernels.iter().filter(|&kernel| !self.positions.contains_key(kernel) && seen.insert(kernel)).collect();
        let sources: Vec<Source> = new.iter().map(|kernel| cuda::source(kernel)).collect();
        let cubins = compile(&self.compiler, &sources)?;
        for ((kernel, source), cubin) in new.into_iter().zip(&sources).zip(&cubins) {
            let module = Module::load(source, cubin)?;
            self.scratch_bytes = self.scratch_bytes.max(source.scratch_bytes);
            self.positions.insert(Arc::clone(kernel), self.prepared.len());
            self.prepared.push(Prepared { kernel: Arc::clone(kernel), module, wide: None });
        }
        Ok(kernels.iter().map(|kernel| self.positions[kernel]).collect())
    }

    /// A kernel, and its code for a run with these numbers.
    pub fn for_run(&mut self, position: usize, numbers: &[Scalar]) -> Result<(&Kernel, &Module), DeviceError> {
        let Prepared { kernel, module, wide } = &mut self.prepared[position];
        let is_wide = cuda::needs_wide_source(kernel, numbers);
        if is_wide && wide.is_none() {
            let source = [cuda::wide_source(kernel)];
            *wide = Some(Module::load(&source[0], &compile(&self.compiler, &source)?[0])?);
        }
        Ok((kernel, wide.as_ref().filter(|_| is_wide).unwrap_or(module)))
    }

    /// # Safety
    /// No kernel is queued, and none will be.
    pub unsafe fn unload(&mut self) {
        for module in self.prepared.drain(..).flat_map(|prepared| prepared.wide.into_iter().chain([prepared.module])) {
            // SAFETY: as the caller promises.
            unsafe { call!(cuModuleUnload(module.handle)) };
        }
    }
}

fn compile(compiler: &Compiler, sources: &[Source]) -> Result<Vec<Vec<u8>>, DeviceError> {
    let texts: Vec<&str> = sources.iter().map(|source| source.text.as_str()).collect();
    compiler.compile_all(&texts, Artifact::Cubin).map_err(DeviceError::Failed)
}

impl Module {
    fn load(source: &Source, cubin: &[u8]) -> Result<Self, DeviceError> {
        const DOING: &str = "loading a kernel";
        let (mut handle, mut entries) = (ptr::null_mut(), HashMap::new());
        // SAFETY: `cubin` is a whole image from NVRTC, and the call writes one handle.
        check(DOING, unsafe { call!(cuModuleLoadData(&mut handle, cubin.as_ptr().cast())) })?;
        for &entry in &source.entries {
            let (mut function, name) = (ptr::null_mut(), CString::new(entry).unwrap_or_default());
            // SAFETY: the module is loaded, and the call writes one handle.
            let status = unsafe { call!(cuModuleGetFunction(&mut function, handle, name.as_ptr())) };
            if let Err(error) = check(DOING, status) {
                // SAFETY: none of its kernels has been launched.
                unsafe { call!(cuModuleUnload(handle)) };
                return Err(error);
            }
            entries.insert(entry, function);
        }
        Ok(Self { handle, entries })
    }

    /// # Safety
    /// The entry point takes these arguments, and is sound to run with them. The stream is of the current context.
    pub unsafe fn enqueue(&self, launch: Launch, stream: CUstream) -> Result<(), DeviceError> {
        let Launch { entry, grid: [x, y], threads, mut arguments } = launch;
        let words = arguments.as_mut_ptr();
        let mut pointers: Vec<*mut c_void> = (0..arguments.len()).map(|word| words.wrapping_add(word).cast()).collect();
        let (function, parameters, extra) = (self.entries[entry], pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the launch, and the driver copies the arguments before it returns.
        let status = unsafe { call!(cuLaunchKernel(function, x, y, 1, threads, 1, 1, 0, stream, parameters, extra)) };
        check("launching a kernel", status)
    }
}
