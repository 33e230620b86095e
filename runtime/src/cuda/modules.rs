//! The kernels that are loaded on one GPU. Each is loaded once and stays, since compiling it again would be slow.
//!
//! They compile in the background, and a launch waits only for its own. So a program's first copies and kernels run
//! meanwhile. At first only a kernel's likely entry points are compiled, and the rest when a run needs one.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::sys::{CUfunction, CUmodule, CUstream};
use tl_kernels::Kernel;
use tl_kernels::cuda::{self, Launch, Source, Variant};

use super::compile::{Batch, Compiler};
use super::driver::{call, check};
use super::nvrtc::Artifact;
use crate::device::DeviceError;

/// A block gets more dynamic shared memory than this only if its kernel asks beforehand.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// The name of each entry point in a source, and the dynamic shared memory of its blocks.
type Entries = Vec<(&'static str, u32)>;

/// The GPU's context must be current during every call.
pub struct Modules {
    /// The largest scratch buffer that any of the kernels needs.
    pub scratch_bytes: usize,
    pub compiler: Arc<Compiler>,
    prepared: Vec<Prepared>,
    /// Positions in `prepared`.
    positions: HashMap<Arc<Kernel>, usize>,
    /// The kernels before this position are not compiling any more.
    settled: usize,
    loaded: Vec<CUmodule>,
}

struct Prepared {
    kernel: Arc<Kernel>,
    /// The positions of its members, which some runs launch one by one.
    members: Vec<usize>,
    /// Its place in a batch, until that has been waited for.
    compiling: Option<(Rc<Batch>, usize, Entries)>,
    /// Each entry point that is loaded, by its name and whether its indices have 64 bits.
    functions: HashMap<(&'static str, bool), Function>,
}

#[derive(Clone, Copy)]
pub struct Function {
    handle: CUfunction,
    shared_bytes: u32,
}

impl Modules {
    pub fn new(compiler: Compiler) -> Self {
        let (prepared, positions, loaded) = Default::default();
        Self { scratch_bytes: 0, compiler: Arc::new(compiler), prepared, positions, settled: 0, loaded }
    }

    /// Starts to compile those that are new, and gives the position of each.
    pub fn prepare(&mut self, kernels: &[Arc<Kernel>], blas_room: Option<usize>) -> Vec<usize> {
        let (mut texts, mut started) = (Vec::new(), Vec::new());
        for kernel in kernels.iter().flat_map(|kernel| kernel.members().map(|member| member.kernel).chain([kernel])) {
            let members = kernel.members().map(|member| self.positions[member.kernel]).collect();
            self.positions.entry(kernel.clone()).or_insert_with(|| {
                let Source { text, entries, scratch_bytes } =
                    cuda::source(kernel, self.compiler.target, Variant::Likely { blas_room });
                self.scratch_bytes = self.scratch_bytes.max(scratch_bytes);
                if !entries.is_empty() {
                    texts.push(text);
                    started.push((self.prepared.len(), entries));
                }
                self.prepared.push(Prepared {
                    kernel: kernel.clone(),
                    members,
                    compiling: None,
                    functions: HashMap::new(),
                });
                self.prepared.len() - 1
            });
        }
        let batch = Rc::new(self.compiler.start(texts, Artifact::Cubin));
        for (place, (position, entries)) in started.into_iter().enumerate() {
            self.prepared[position].compiling = Some((batch.clone(), place, entries));
        }
        kernels.iter().map(|kernel| self.positions[kernel]).collect()
    }

    /// A kernel, and the positions of its members.
    pub fn kernel(&self, position: usize) -> (Arc<Kernel>, Vec<usize>) {
        (self.prepared[position].kernel.clone(), self.prepared[position].members.clone())
    }

    /// An entry point of a kernel, with indices of 64 bits if it `is_wide`.
    pub fn function(&mut self, position: usize, entry: &'static str, is_wide: bool) -> Result<Function, DeviceError> {
        self.settle(position)?;
        let Prepared { kernel, functions, .. } = &self.prepared[position];
        if let Some(function) = functions.get(&(entry, is_wide)) {
            return Ok(*function);
        }
        let source = cuda::source(kernel, self.compiler.target, if is_wide { Variant::Wide } else { Variant::All });
        let batch = self.compiler.start(vec![source.text], Artifact::Cubin);
        self.load(position, batch.wait(0).map_err(DeviceError::Failed)?, &source.entries, is_wide)?;
        Ok(self.prepared[position].functions[&(entry, is_wide)])
    }

    /// Waits for every kernel that is compiling, and loads it. It goes on after a failure, and gives the first.
    pub fn settle_all(&mut self) -> Result<(), DeviceError> {
        let positions = std::mem::replace(&mut self.settled, self.prepared.len())..self.prepared.len();
        positions.map(|position| self.settle(position)).fold(Ok(()), Result::and)
    }

    /// After a failure, such as an interrupt, the next launch compiles the kernel again.
    fn settle(&mut self, position: usize) -> Result<(), DeviceError> {
        let Some((batch, place, entries)) = self.prepared[position].compiling.take() else { return Ok(()) };
        self.load(position, batch.wait(place).map_err(DeviceError::Failed)?, &entries, false)
    }

    fn load(&mut self, position: usize, cubin: &[u8], entries: &Entries, is_wide: bool) -> Result<(), DeviceError> {
        const DOING: &str = "loading a kernel";
        let mut module = ptr::null_mut();
        // SAFETY: `cubin` is a whole image from NVRTC, and the call writes one handle.
        check(DOING, unsafe { call!(cuModuleLoadData(&mut module, cubin.as_ptr().cast())) })?;
        self.loaded.push(module);
        for &(entry, shared_bytes) in entries {
            let (mut handle, name) = (ptr::null_mut(), CString::new(entry).unwrap_or_default());
            // SAFETY: the module is loaded, and the call writes one handle.
            check(DOING, unsafe { call!(cuModuleGetFunction(&mut handle, module, name.as_ptr())) })?;
            if shared_bytes > DEFAULT_SHARED_BYTES {
                let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                // SAFETY: the function is loaded.
                check(DOING, unsafe { call!(cuFuncSetAttribute(handle, attribute, shared_bytes.cast_signed())) })?;
            }
            self.prepared[position].functions.insert((entry, is_wide), Function { handle, shared_bytes });
        }
        Ok(())
    }

    /// # Safety
    /// No kernel is queued, and none will be.
    pub unsafe fn unload(&mut self) {
        for module in self.loaded.drain(..) {
            // SAFETY: as the caller promises.
            unsafe { call!(cuModuleUnload(module)) };
        }
    }
}

impl Function {
    /// # Safety
    /// This is the launch's entry point, and is sound to run with its arguments. The stream is of the current context.
    pub unsafe fn enqueue(self, launch: Launch, stream: CUstream) -> Result<(), DeviceError> {
        let (Launch { grid: [x, y], threads, mut arguments, .. }, Self { handle, shared_bytes }) = (launch, self);
        let words = arguments.as_mut_ptr();
        let mut pointers: Vec<*mut c_void> = (0..arguments.len()).map(|word| words.wrapping_add(word).cast()).collect();
        let (parameters, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the launch, and the driver copies the arguments before it returns.
        let status =
            unsafe { call!(cuLaunchKernel(handle, x, y, 1, threads, 1, 1, shared_bytes, stream, parameters, extra)) };
        check("launching a kernel", status)
    }
}
