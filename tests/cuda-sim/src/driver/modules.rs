//! Loaded modules, their kernels, and the limits on a launch.

use super::Driver;
use super::handles::Handle;
use crate::decode::decode;
use crate::error::{INVALID_IMAGE, NO_BINARY_FOR_GPU, NOT_FOUND, Result, UNSUPPORTED_PTX_VERSION, require, violation};
use crate::execute::KernelCall;
use crate::execute::kernel::Kernel;
use crate::ptx::{self, Space, cubin::Image};
use crate::settings::DEFAULT_SHARED_MEMORY;
use std::collections::HashMap;
use std::sync::Arc;

const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
const MAX_THREADS: usize = 1024;
const MAX_REGISTERS: usize = 65_536;
/// The limit of the oldest supported drivers. Newer ones allow more.
const MAX_PARAMETER_BYTES: usize = 4096;
/// Tegra GPUs, which share no machine code with the other GPUs of their generations.
const TEGRAS: [u32; 6] = [53, 62, 72, 87, 101, 110];

pub struct Module {
    pub gpu: usize,
    ptx: ptx::Module,
    /// The address of each variable in global memory, and the allocations that hold them.
    globals: HashMap<String, u64>,
    allocations: Vec<usize>,
    registers: HashMap<String, usize>,
    functions: HashMap<String, Handle>,
}

pub struct Function {
    pub gpu: usize,
    pub kernel: Arc<Kernel>,
    pub registers: usize,
    pub max_threads: usize,
    required_block: Option<[usize; 3]>,
    pub max_dynamic_shared: usize,
}

impl Driver {
    pub fn load_module(&mut self, image: Image) -> Result<Handle> {
        let (gpu, ptx) = (self.current()?, ptx::parse(&image.ptx)?);
        // PTX 8 comes with CUDA 12, and PTX 9 with CUDA 13.
        if ptx.version + 4 > self.settings.driver_version / 1000 {
            return Err(if image.is_binary { INVALID_IMAGE } else { UNSUPPORTED_PTX_VERSION });
        }
        let (theirs, ours) = (ptx.architecture, self.settings.architecture);
        let is_kin = theirs == ours || theirs / 10 == ours / 10 && !TEGRAS.contains(&theirs) && !TEGRAS.contains(&ours);
        if theirs > ours || image.is_binary && !is_kin {
            return Err(NO_BINARY_FOR_GPU);
        }
        let (mut globals, mut allocations) = (HashMap::new(), Vec::new());
        for variable in ptx.variables.iter().filter(|variable| variable.space == Space::Global) {
            let allocation = self.place(variable)?;
            globals.insert(variable.name.clone(), self.memory.allocations[allocation].base);
            allocations.push(allocation);
        }
        self.counts.module_loads += 1;
        Ok(self.modules.insert(Module {
            gpu,
            ptx,
            globals,
            allocations,
            registers: image.registers,
            functions: HashMap::new(),
        }))
    }

    /// Allocates and initialises a variable, and returns its allocation.
    fn place(&mut self, variable: &ptx::Declaration) -> Result<usize> {
        let unknown = || violation!("the simulator cannot work out the initial value of {}", variable.name);
        let index = self.allocate(variable.size)?;
        let allocation = &mut self.memory.allocations[index];
        let bytes = allocation.bytes()?;
        bytes.fill(0);
        for (element, value) in bytes.chunks_mut(variable.element.size()).zip(&variable.initial) {
            element.copy_from_slice(&value.bits(variable.element).ok_or_else(unknown)?.to_le_bytes()[..element.len()]);
        }
        Ok(index)
    }

    pub fn unload_module(&mut self, handle: Handle) -> Result {
        let gpu = self.modules.get(handle)?.gpu;
        self.require_current(gpu, "module")?;
        for (name, &function) in &self.modules.get(handle)?.functions {
            // A queued launch holds a reference to its kernel, so the count tells whether one is still to run.
            let is_queued = Arc::strong_count(&self.functions.get(function)?.kernel) > 1;
            require!(!is_queued, "use after free: the module of kernel {name} is unloaded with no wait for its launch");
            self.functions.remove(function)?;
        }
        for allocation in std::mem::take(&mut self.modules.get(handle)?.allocations) {
            self.free(allocation)?;
        }
        self.modules.remove(handle)
    }

    pub fn find_function(&mut self, handle: Handle, name: &str) -> Result<Handle> {
        self.current()?;
        let module = self.modules.get(handle)?;
        if let Some(&known) = module.functions.get(name) {
            return Ok(known);
        }
        let entry = module.ptx.functions.get(name).filter(|function| function.is_kernel).ok_or(NOT_FOUND)?;
        let required_block = entry.required_block;
        let bound = required_block.or(entry.max_block).map(|sizes| sizes.iter().product());
        let kernel = Arc::new(decode(&module.ptx, &module.globals, name)?);
        let registers = module.registers.get(name).copied().unwrap_or(32);
        // Registers are handed out in eights, and each quarter of a multiprocessor has its own.
        let fitting = MAX_REGISTERS / registers.max(1).next_multiple_of(8) / 128 * 128;
        let max_threads = bound.unwrap_or(MAX_THREADS).min(fitting);
        let max_dynamic_shared = DEFAULT_SHARED_MEMORY.saturating_sub(kernel.size_of(Space::Shared));
        let function = self.functions.insert(Function {
            gpu: module.gpu,
            kernel,
            registers,
            max_threads,
            required_block,
            max_dynamic_shared,
        });
        module.functions.insert(name.into(), function);
        Ok(function)
    }
}

impl Function {
    pub fn check_limits(&self, launch: &KernelCall) -> Result {
        let within = |what: &str, asked: usize, least: usize, most: usize| {
            let name = &self.kernel.name;
            require!(
                (least..=most).contains(&asked),
                "launch past the limits: kernel {name} has {asked} {what}, and may have from {least} to {most}"
            );
            Ok(())
        };
        for (axis, name) in ["x", "y", "z"].iter().enumerate() {
            within(&format!("blocks along {name}"), launch.grid[axis], 1, MAX_GRID[axis])?;
            let (least, most) = self.required_block.map_or((1, MAX_BLOCK[axis]), |sizes| (sizes[axis], sizes[axis]));
            within(&format!("threads along {name}"), launch.block[axis], least, most)?;
        }
        within("threads in a block", launch.threads(), 1, self.max_threads)?;
        within("bytes of dynamic shared memory", launch.dynamic_shared, 0, self.max_dynamic_shared)?;
        let parameters = self.kernel.variables_in(Space::Parameter);
        let bytes =
            parameters.fold(0_usize, |end, parameter| end.next_multiple_of(parameter.alignment) + parameter.size);
        within("bytes of parameters", bytes, 0, MAX_PARAMETER_BYTES)
    }
}
