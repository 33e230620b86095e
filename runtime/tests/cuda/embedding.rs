//! tl inside another program, which has a CUDA context of its own and may run several machines.

use std::sync::Barrier;
use std::{ptr, thread};

use cudarc::driver::result::{self, ctx, device, primary_ctx};
use cudarc::driver::sys::CUcontext;
use tl_kernels::DType::F32;
use tl_kernels::samples::maps::{bias_gelu, gather};
use tl_kernels::samples::products::{Layout, linear};
use tl_runtime::cuda::Gpu;
use tl_runtime::device::{Device, DeviceError, Memory, Stream};

use crate::support::{Queued, simulated};

/// Selects a GPU as another library would, and gives its context.
fn select(ordinal: i32) -> CUcontext {
    result::init().unwrap();
    // SAFETY: the device exists, and its context is never released.
    let context = unsafe { primary_ctx::retain(device::get(ordinal).unwrap()) }.unwrap();
    // SAFETY: the context is retained.
    unsafe { ctx::set_current(context) }.unwrap();
    context
}

fn current() -> CUcontext {
    ctx::get_current().unwrap().unwrap_or(ptr::null_mut())
}

/// Opens a GPU, uses each part of it and closes it, with a call of `between` after every step.
fn use_gpu(ordinal: u32, mut between: impl FnMut()) {
    let mut gpu = Gpu::open(ordinal, &Default::default()).unwrap();
    between();
    let stamp = gpu.stamp(Stream::Compute).unwrap();
    between();
    // The product goes to cuBLAS.
    for sample in [bias_gelu(3, 768), linear(F32, Layout::Transposed, [300, 40, 33]), gather(F32, 700, 49)] {
        let queued = Queued::launch(&mut gpu, &sample, 0);
        between();
        let outputs = queued.outputs(&mut gpu);
        between();
        sample.assert_matches(&outputs, gpu.take_fault().unwrap());
        between();
    }
    gpu.read_stamp(stamp).unwrap();
    between();
    assert!(matches!(gpu.allocate(Memory::Own, 1 << 40), Err(DeviceError::OutOfMemory)));
    between();
    let outlives_its_gpu = gpu.record(Stream::Compute).unwrap();
    between();
    drop(gpu);
    between();
    drop(outlives_its_gpu);
    between();
}

#[test]
fn a_thread_without_a_context_is_left_without_one() {
    simulated(&[], || use_gpu(0, || assert_eq!(current(), ptr::null_mut())));
}

#[test]
fn the_caller_may_select_any_gpu_between_calls_and_keeps_it() {
    simulated(&[], || {
        for first in [0, 1] {
            let (mut ordinal, mut selected) = (first, select(first));
            use_gpu(0, || {
                assert_eq!(current(), selected);
                ordinal = 1 - ordinal;
                selected = select(ordinal);
            });
        }
    });
}

/// The caller keeps the primary context alive, so releasing it frees nothing.
#[test]
fn a_closed_gpu_returns_its_memory() {
    simulated(&[], || {
        select(0);
        let before = result::mem_get_info().unwrap();
        use_gpu(0, || {});
        assert_eq!(result::mem_get_info().unwrap(), before);
    });
}

#[test]
fn two_machines_share_a_gpu_on_one_thread() {
    simulated(&[("CUDA_SIM_SCHEDULE", "random:2")], || {
        let (mut first, sample) = (Gpu::open(0, &Default::default()).unwrap(), bias_gelu(3, 768));
        let queued = Queued::launch(&mut first, &sample, 0);
        use_gpu(0, || {});
        sample.assert_matches(&queued.outputs(&mut first), None);
    });
}

#[test]
fn machines_run_on_several_threads_at_once() {
    simulated(&[("CUDA_SIM_SCHEDULE", "random:3")], || {
        let ordinals = [0, 0, 1];
        let start = &Barrier::new(ordinals.len());
        thread::scope(|scope| {
            for ordinal in ordinals {
                scope.spawn(move || {
                    start.wait();
                    use_gpu(ordinal, thread::yield_now);
                });
            }
        });
    });
}

#[test]
fn a_context_that_cannot_be_entered_is_an_error_and_changes_nothing() {
    simulated(&[("CUDA_SIM_FAIL", "cuCtxPushCurrent:2")], || {
        let selected = select(1);
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        let Err(DeviceError::Failed(message)) = gpu.free_memory() else { panic!("it did not fail") };
        assert!(message.contains("failed while selecting the GPU"), "{message}");
        assert_eq!(current(), selected);
    });
}
