//! A real GPU behind the [`Device`] trait.

use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUevent, CUstream, CUstream_flags};
use tl_kernels::cuda::{self, Bindings, FaultRecord, TooLarge};
use tl_kernels::{Fault, Kernel};

use super::clock::Clock;
use super::compile::{CompileCounts, Compiler};
use super::context::{Card, Context, ContextGuard, PooledEvent};
use super::driver::{self, call, check};
use super::modules::Modules;
use super::products::Products;
use super::target::Target;
use crate::Interrupt;
use crate::device::{Address, Device, DeviceError, Dispatch, Event, KernelHandle, Memory, Peer, Stream};

/// Each method makes the GPU's context current for its own calls, and then restores the caller's.
pub struct Gpu {
    name: String,
    context: Rc<Context>,
    /// In the order of [`Stream`]'s variants.
    streams: Vec<CUstream>,
    /// In pinned host memory, which kernels reach at `fault_address`.
    fault: *mut FaultRecord,
    fault_address: Address,
    /// Shared by all kernels, since they run one after another.
    scratch: Address,
    scratch_bytes: usize,
    modules: Modules,
    products: Products,
    clock: Clock,
}

impl Gpu {
    /// Compiling fails while `interrupt` is raised. The error gives the cause and the fix, worded for the user.
    pub fn open(ordinal: u32, interrupt: &Interrupt) -> Result<Self, String> {
        let driver_major = driver::start()?;
        let card = Card::find(ordinal).map_err(driver::explain)?;
        let target = Target { architecture: card.architecture, driver_major: Some(driver_major) };
        let mut compiler = target.find_compiler()?;
        compiler.interrupt = interrupt.clone();
        Self::start(card, compiler, target).map_err(driver::explain)
    }

    fn start(card: Card, compiler: Compiler, target: Target) -> Result<Self, DeviceError> {
        let mut gpu = Self {
            context: Context::retain(&card)?,
            name: card.name,
            streams: Vec::new(),
            fault: ptr::null_mut(),
            fault_address: 0,
            scratch: 0,
            scratch_bytes: 0,
            modules: Modules::new(compiler),
            products: Products::new(target, card.bytes),
            clock: Clock::default(),
        };
        let _current = gpu.context.enter()?;
        for _ in [Stream::Compute, Stream::Upload, Stream::Download] {
            let (mut stream, flags) = (ptr::null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
            // SAFETY: it writes one handle.
            check("creating a stream", unsafe { call!(cuStreamCreate(&mut stream, flags)) })?;
            gpu.streams.push(stream);
        }
        gpu.fault = allocate_pinned(size_of::<FaultRecord>(), CU_MEMHOSTALLOC_DEVICEMAP)?.cast();
        // SAFETY: the memory is fresh, and large and aligned enough.
        unsafe { gpu.fault.write(FaultRecord::default()) };
        // SAFETY: the memory is mapped, and the call writes one address.
        let mapped = unsafe { call!(cuMemHostGetDevicePointer_v2(&mut gpu.fault_address, gpu.fault.cast(), 0)) };
        check("mapping pinned memory", mapped)?;
        Ok(gpu)
    }

    /// Enters the context, which every call on the stream needs.
    fn enter_stream(&self, stream: Stream) -> Result<(ContextGuard, CUstream), DeviceError> {
        Ok((self.context.enter()?, self.streams[stream as usize]))
    }

    fn synchronize_stream(&self, stream: Stream) -> Result<(), DeviceError> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: the stream is alive.
        check("running the GPU's work", unsafe { call!(cuStreamSynchronize(stream)) })
    }

    fn reserve_scratch(&mut self, bytes: usize) -> Result<(), DeviceError> {
        if bytes <= self.scratch_bytes {
            return Ok(());
        }
        if self.scratch_bytes > 0 {
            self.synchronize_stream(Stream::Compute)?;
        }
        let larger = self.allocate(Memory::Own, bytes)?;
        self.release_scratch();
        (self.scratch, self.scratch_bytes) = (larger, bytes);
        Ok(())
    }

    /// Queues the launches, and the calls of cuBLAS, that make one run of a kernel.
    ///
    /// # Safety
    /// The bindings' buffers hold all that the kernel reaches, until it has run.
    unsafe fn queue_run(
        &mut self,
        position: usize,
        bindings: Bindings<'_>,
        stream: CUstream,
    ) -> Result<(), DeviceError> {
        let ((kernel, members), target) = (&self.modules.kernel(position), self.modules.compiler.target);
        let is_wide = cuda::needs_wide_source(kernel, bindings.numbers);
        let mut queue = |launch: cuda::Launch| {
            let function = self.modules.function(position, launch.entry, is_wide)?;
            // SAFETY: the generator made the entry point and its arguments, and the caller vouches for the buffers.
            unsafe { function.enqueue(launch, stream) }
        };
        if !members.is_empty() {
            if let Some(launch) = cuda::joint_launch(kernel, target, &bindings) {
                return queue(launch);
            }
            let mut members = members.iter().zip(kernel.members());
            // SAFETY: each member gets its own share of the buffers.
            return members
                .try_for_each(|(&own, member)| unsafe { self.queue_run(own, bindings.of_member(&member), stream) });
        }
        // SAFETY: the caller vouches for the buffers.
        if self.products.plan(kernel, bindings).map_or(Ok(false), |product| unsafe { product.queue(&mut queue) })? {
            return Ok(());
        }
        let launches = cuda::launches(kernel, target, &bindings).map_err(|TooLarge| {
            DeviceError::Failed("this operation is too large for a GPU: cut it into batches".into())
        })?;
        launches.into_iter().try_for_each(queue)
    }

    /// The compute stream must be idle.
    fn release_scratch(&mut self) {
        if self.scratch_bytes > 0 {
            // SAFETY: only kernels use it, and none is queued.
            unsafe { self.release(Memory::Own, self.scratch, self.scratch_bytes) };
        }
    }
}

/// The memory is not write-combined, which would make it slow for the host to read. A context must be current.
fn allocate_pinned(bytes: usize, flags: u32) -> Result<*mut c_void, DeviceError> {
    let (mut start, flags) = (ptr::null_mut(), flags | CU_MEMHOSTALLOC_PORTABLE);
    // SAFETY: it writes one pointer.
    check("pinning memory", unsafe { call!(cuMemHostAlloc(&mut start, bytes, flags)) })?;
    Ok(start)
}

fn handle_of(event: &Event) -> CUevent {
    event.0.downcast_ref::<PooledEvent>().expect("a GPU is given only events that a GPU recorded").handle
}

impl Device for Gpu {
    fn gpu_name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn prepare(&mut self, kernels: &[Arc<Kernel>]) -> Result<Vec<KernelHandle>, DeviceError> {
        let (_current, stream) = self.enter_stream(Stream::Compute)?;
        let blas_room = self.products.prepare(kernels, stream);
        let positions = self.modules.prepare(kernels, blas_room);
        self.reserve_scratch(self.modules.scratch_bytes)?;
        Ok(positions.into_iter().map(|position| KernelHandle(Rc::new(position))).collect())
    }

    fn finish_preparing(&mut self) -> Result<(), DeviceError> {
        let _current = self.context.enter()?;
        self.modules.settle_all()
    }

    fn missing_library(&self) -> Option<&str> {
        self.products.why_missing()
    }

    fn compile_counts(&self) -> CompileCounts {
        self.modules.compiler.counts()
    }

    fn free_memory(&mut self) -> Result<Option<usize>, DeviceError> {
        self.context.free_memory().map(Some)
    }

    fn allocate(&mut self, memory: Memory, bytes: usize) -> Result<Address, DeviceError> {
        let _current = self.context.enter()?;
        if memory == Memory::Pinned {
            return Ok(allocate_pinned(bytes, 0)? as Address);
        }
        let mut address = 0;
        // SAFETY: it writes one address.
        check("allocating memory", unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) })?;
        Ok(address)
    }

    // Freeing fails only once the context is broken, which the next call that can fail reports.
    unsafe fn release(&mut self, memory: Memory, address: Address, _bytes: usize) {
        if let Ok(_current) = self.context.enter() {
            match memory {
                // SAFETY: the caller promises that it came from `allocate` and is no longer used.
                Memory::Own => unsafe { call!(cuMemFree_v2(address)) },
                // SAFETY: as above.
                Memory::Pinned => unsafe { call!(cuMemFreeHost(address as *mut c_void)) },
            };
        }
    }

    unsafe fn launch(&mut self, dispatch: &Dispatch<'_>) -> Result<(), DeviceError> {
        let &Dispatch { kernel, inputs, outputs, numbers, first_check } = dispatch;
        let position = *kernel.0.downcast_ref().expect("a device launches only the kernels that it prepared");
        let (_current, stream) = self.enter_stream(Stream::Compute)?;
        let bindings =
            Bindings { inputs, outputs, numbers, first_check, fault: self.fault_address, scratch: self.scratch };
        // SAFETY: as the caller promises.
        unsafe { self.queue_run(position, bindings, stream) }
    }

    unsafe fn copy(&mut self, stream: Stream, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError> {
        if bytes == 0 {
            return Ok(());
        }
        let (_current, queue) = self.enter_stream(stream)?;
        // SAFETY: the caller vouches for both ranges, and the stream says where each lies.
        let result = unsafe {
            match stream {
                Stream::Upload => call!(cuMemcpyHtoDAsync_v2(to, from as *const c_void, bytes, queue)),
                Stream::Download => call!(cuMemcpyDtoHAsync_v2(to as *mut c_void, from, bytes, queue)),
                Stream::Compute => call!(cuMemcpyDtoDAsync_v2(to, from, bytes, queue)),
            }
        };
        check("copying", result)
    }

    fn as_peer(&self) -> Peer {
        Peer(self.context.clone())
    }

    fn reach(&mut self, peer: &Peer) -> Result<bool, DeviceError> {
        peer.0.downcast_ref().map_or(Ok(false), |peer| self.context.reach(peer))
    }

    unsafe fn copy_from(&mut self, peer: &Peer, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError> {
        let source = peer.0.downcast_ref::<Context>().expect("a GPU reaches only GPUs").handle;
        let (_current, queue) = self.enter_stream(Stream::Upload)?;
        // SAFETY: the caller vouches for both ranges, and both contexts are retained.
        check("copying", unsafe { call!(cuMemcpyPeerAsync(to, self.context.handle, from, source, bytes, queue)) })
    }

    fn record(&mut self, stream: Stream) -> Result<Event, DeviceError> {
        let (_current, stream) = self.enter_stream(stream)?;
        let event = self.context.event()?;
        // SAFETY: both are alive, and of the current context.
        check("recording an event", unsafe { call!(cuEventRecord(event.handle, stream)) })?;
        Ok(Event(Rc::new(event)))
    }

    fn wait(&mut self, stream: Stream, event: &Event) -> Result<(), DeviceError> {
        let (_current, stream) = self.enter_stream(stream)?;
        // SAFETY: both are alive.
        check("ordering two streams", unsafe { call!(cuStreamWaitEvent(stream, handle_of(event), 0)) })
    }

    fn synchronize(&mut self, event: &Event) -> Result<(), DeviceError> {
        let _current = self.context.enter()?;
        // SAFETY: the event is alive.
        check("running the GPU's work", unsafe { call!(cuEventSynchronize(handle_of(event))) })
    }

    fn finish(&mut self) -> Result<(), DeviceError> {
        // All three are waited for even if one fails, since the caller is about to free the memory that they use.
        [Stream::Upload, Stream::Compute, Stream::Download]
            .map(|stream| self.synchronize_stream(stream))
            .into_iter()
            .collect()
    }

    fn take_fault(&mut self) -> Result<Option<Fault>, DeviceError> {
        // SAFETY: the record lives as long as `self`. A kernel may be setting this word, and either value will do.
        if unsafe { (&raw const (*self.fault).claimed).read_volatile() } == 0 {
            return Ok(None);
        }
        // The thread that claimed the record may still be filling it.
        self.synchronize_stream(Stream::Compute)?;
        // SAFETY: no kernel is running or queued.
        let record = unsafe { self.fault.read_volatile() };
        // SAFETY: as above.
        unsafe { self.fault.write_volatile(FaultRecord::default()) };
        Ok(Some(record.into()))
    }

    fn stamp(&mut self, stream: Stream) -> Result<Event, DeviceError> {
        let (_current, queue) = self.enter_stream(stream)?;
        Ok(Event(Rc::new(self.clock.stamp(&self.context, stream, queue)?)))
    }

    fn read_stamp(&mut self, stamp: Event) -> Result<Instant, DeviceError> {
        let _current = self.context.enter()?;
        self.clock.read(stamp.0.downcast().expect("a device reads only its own stamps"))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return self.products.abandon() };
        for &stream in &self.streams {
            // SAFETY: the stream is alive.
            unsafe { call!(cuStreamSynchronize(stream)) };
        }
        self.products.release();
        for &stream in &self.streams {
            // SAFETY: it is not used again.
            unsafe { call!(cuStreamDestroy_v2(stream)) };
        }
        // SAFETY: their kernels have all run.
        unsafe { self.modules.unload() };
        self.release_scratch();
        if !self.fault.is_null() {
            // SAFETY: only kernels write to it, and they have all run.
            unsafe { call!(cuMemFreeHost(self.fault.cast())) };
        }
    }
}
