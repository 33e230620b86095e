//! Modules, functions and launches.

use super::{In, Out};
use crate::driver::handles::Handle;
use crate::driver::work::{Summary, Work};
use crate::error::{INVALID_VALUE, require, violation};
use crate::execute::KernelCall;
use crate::ptx::{Space, cubin};
use std::ffi::{CStr, c_char};

const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;

exports! {
    fn cuModuleLoadData(driver, module: Out<Handle>, image: *const u8) {
        require!(!image.is_null(), "invalid value: a null image");
        // SAFETY: the C interface obliges the caller to give a whole image.
        module.set(driver.load_module(unsafe { cubin::read(image) }?)?)
    }

    fn cuModuleUnload(driver, module: Handle) {
        driver.unload_module(module)
    }

    fn cuModuleGetFunction(driver, function: Out<Handle>, module: Handle, name: *const c_char) {
        require!(!name.is_null(), "invalid value: a null name");
        // SAFETY: the C interface obliges the caller to give a C string.
        function.set(driver.find_function(module, &unsafe { CStr::from_ptr(name) }.to_string_lossy())?)
    }

    fn cuFuncGetAttribute(driver, value: Out<i32>, which: u32, function: Handle) {
        driver.current()?;
        let function = driver.functions.get(function)?;
        value.set(match which {
            0 => function.max_threads,
            1 => function.kernel.size_of(Space::Shared),
            3 => function.kernel.size_of(Space::Local),
            4 => function.registers,
            MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared,
            _ => return Err(violation!("the simulator does not know function attribute {which}")),
        } as i32)
    }

    fn cuFuncSetAttribute(driver, function: Handle, which: u32, value: i32) {
        driver.current()?;
        let function = driver.functions.get(function)?;
        if which == PREFERRED_SHARED_MEMORY_CARVEOUT {
            return Ok(());
        }
        require!(which == MAX_DYNAMIC_SHARED_SIZE_BYTES, "the simulator cannot set function attribute {which}");
        let room = driver.settings.shared_memory_limit().saturating_sub(function.kernel.size_of(Space::Shared));
        function.max_dynamic_shared = usize::try_from(value).ok().filter(|&bytes| bytes <= room).ok_or(INVALID_VALUE)?;
        Ok(())
    }

    fn cuLaunchKernel(
        driver, handle: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u32, stream: Handle, arguments: In<In<u8>>, extra: usize
    ) {
        require!(extra == 0, "the simulator takes a kernel's arguments only through kernelParams");
        let stream = driver.stream(stream)?;
        let gpu = driver.functions.get(handle)?.gpu;
        driver.require_current(gpu, "kernel")?;
        driver.require_current(driver.schedule.streams[stream].gpu, "stream")?;

        let function = driver.functions.get(handle)?;
        let sizes: Vec<_> = function.kernel.variables_in(Space::Parameter).map(|parameter| parameter.size).collect();
        let arguments = arguments.slice(sizes.len())?.iter().zip(sizes);
        let grid = [grid_x, grid_y, grid_z].map(|size| size as usize);
        let launch = KernelCall {
            kernel: function.kernel.clone(),
            gpu,
            grid,
            block: [block_x, block_y, block_z].map(|size| size as usize),
            dynamic_shared: dynamic_shared as usize,
            arguments: arguments.map(|(value, size)| value.slice(size).map(Vec::from)).collect::<Result<_, _>>()?,
            first_block: driver.schedule.draw(grid.into_iter().fold(1, usize::saturating_mul)).unwrap_or(0),
        };
        function.check_limits(&launch)?;
        driver.enqueue(stream, Summary::Kernel(launch.kernel.name.clone()), Work::Kernel(launch))
    }
}
