//! What a GPU does besides computing: several on one thread, copies, failed checks and errors.

use tl_kernels::DType::F32;
use tl_kernels::samples::maps::{bias_gelu, gather};
use tl_kernels::samples::products::{Layout, linear};
use tl_kernels::samples::rows::softmax;
use tl_runtime::cuda::Gpu;
use tl_runtime::device::{Device, DeviceError, Memory, Stream};

use crate::support::{Buffer, Queued, simulated};

#[test]
fn two_gpus_share_a_thread() {
    simulated(&[("CUDA_SIM_SCHEDULE", "random:1")], || {
        let (mut first, mut second) =
            (Gpu::open(0, &Default::default()).unwrap(), Gpu::open(1, &Default::default()).unwrap());
        let sample = bias_gelu(3, 768);
        let (on_first, on_second) = (Queued::launch(&mut first, &sample, 0), Queued::launch(&mut second, &sample, 0));
        sample.assert_matches(&on_first.outputs(&mut first), None);
        let outlives_its_gpu = first.record(Stream::Compute).unwrap();
        drop(first);
        sample.assert_matches(&on_second.outputs(&mut second), None);
        drop(outlives_its_gpu);
    });
}

#[test]
fn scratch_memory_grows_under_queued_kernels() {
    simulated(&[], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        let samples = [softmax(2, 16_385), linear(F32, Layout::Plain, [1, 260, 200])];
        let queued = samples.each_ref().map(|sample| Queued::launch(&mut gpu, sample, 0));
        samples.iter().zip(queued).for_each(|(sample, queued)| sample.assert_matches(&queued.outputs(&mut gpu), None));
    });
}

#[test]
fn a_copy_within_the_gpu() {
    simulated(&[], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        let (from, to) = (Buffer::upload(&mut gpu, b"abcd"), Buffer::upload(&mut gpu, b"......"));
        // SAFETY: both ranges are within their buffers, and the download is ordered after the copy.
        unsafe { gpu.copy(Stream::Compute, from.address + 1, to.address + 2, 3) }.unwrap();
        assert_eq!(to.download(&mut gpu), b"..bcd.");
    });
}

#[test]
fn the_first_failed_check_is_reported_once() {
    simulated(&[], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        let failing = gather(F32, 700, 49);
        for first_check in [7, 20] {
            Queued::launch(&mut gpu, &failing, first_check);
            Queued::launch(&mut gpu, &failing, 100).outputs(&mut gpu);
            let fault = gpu.take_fault().unwrap().unwrap();
            assert_eq!((fault.check, fault.details), (first_check, [49, 49]));
            assert_eq!(gpu.take_fault().unwrap(), None);
        }
    });
}

#[test]
fn running_out_of_memory_leaves_the_gpu_usable() {
    simulated(&[("CUDA_SIM_MEMORY", "1M")], || {
        let mut gpu = Gpu::open(0, &Default::default()).unwrap();
        assert!(matches!(gpu.allocate(Memory::Own, 2 << 20), Err(DeviceError::OutOfMemory)));
        assert_eq!(Buffer::upload(&mut gpu, b"fits").download(&mut gpu), b"fits");
    });
}

#[test]
fn a_failure_of_the_driver_is_worded() {
    simulated(&[("CUDA_SIM_FAIL", "cuStreamSynchronize=719")], || {
        let Err(DeviceError::Failed(message)) = Gpu::open(0, &Default::default()).unwrap().finish() else {
            panic!("it did not fail")
        };
        assert!(message.starts_with("the NVIDIA driver failed while running the GPU's work: "), "{message}");
        assert!(message.ends_with("(CUDA error 719)"), "{message}");
    });
}

#[test]
fn the_time_limit_of_a_display_is_explained() {
    simulated(&[("CUDA_SIM_FAIL", "cuStreamSynchronize=702")], || {
        let Err(DeviceError::Failed(message)) = Gpu::open(0, &Default::default()).unwrap().finish() else {
            panic!("it did not fail")
        };
        assert!(message.contains("a GPU with a display: start again with smaller batches"), "{message}");
    });
}
