//! The CPU as a device. It also emulates a missing GPU: then its streams run their work as soon as it is queued.

use std::alloc::{self, Layout};
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use tl_kernels::cpu::{Compiled, Threads};
use tl_kernels::{Fault, Kernel};

use crate::device::{Address, Device, DeviceError, Dispatch, Event, KernelHandle, Memory, Peer, Stream};
use crate::memory::MemoryCheck;

/// The size of a cache line, which is also that of the widest SIMD vector.
const ALIGNMENT: usize = 64;

pub struct Cpu {
    threads: Rc<Threads>,
    fault: Option<Fault>,
    memory: MemoryCheck,
}

impl Cpu {
    pub fn new(threads: Rc<Threads>) -> Self {
        Self { threads, fault: None, memory: MemoryCheck::new() }
    }
}

/// A kernel that the CPU has prepared.
pub fn compiled(kernel: &KernelHandle) -> &Compiled {
    kernel.0.downcast_ref().expect("a device launches only the kernels that it prepared")
}

pub fn pointer(address: Address) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Asks for transparent huge pages, which cause fewer page faults and TLB misses. The system may decline.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the pages are inside the allocation, and this advice leaves their contents alone.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

impl Device for Cpu {
    fn gpu_name(&self) -> Option<&str> {
        None
    }

    fn prepare(&mut self, kernels: &[Arc<Kernel>]) -> Result<Vec<KernelHandle>, DeviceError> {
        Ok(kernels.iter().map(|kernel| KernelHandle(Rc::new(Compiled::new(kernel)))).collect())
    }

    fn free_memory(&mut self) -> Result<Option<usize>, DeviceError> {
        Ok(None)
    }

    fn allocate(&mut self, _: Memory, bytes: usize) -> Result<Address, DeviceError> {
        let layout = Layout::from_size_align(bytes, ALIGNMENT).map_err(|_| DeviceError::OutOfMemory)?;
        if !self.memory.admit(bytes) {
            return Err(DeviceError::OutOfMemory);
        }
        // SAFETY: the caller never asks for 0 bytes.
        let start = unsafe { alloc::alloc(layout) };
        if start.is_null() {
            return Err(DeviceError::OutOfMemory);
        }
        #[cfg(target_os = "linux")]
        prefer_huge_pages(start, bytes);
        Ok(start.expose_provenance() as Address)
    }

    unsafe fn release(&mut self, _: Memory, address: Address, bytes: usize) {
        // SAFETY: `allocate` accepted this layout and gave this address, which nobody uses any more.
        unsafe { alloc::dealloc(pointer(address), Layout::from_size_align_unchecked(bytes, ALIGNMENT)) }
    }

    unsafe fn launch(&mut self, dispatch: &Dispatch<'_>) -> Result<(), DeviceError> {
        self.memory.mark_written();
        let (mut inputs, mut outputs) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 4]>::new());
        dispatch.inputs.iter().for_each(|&input| inputs.push(pointer(input).cast_const()));
        dispatch.outputs.iter().for_each(|&output| outputs.push(pointer(output)));
        // SAFETY: the caller promises that the buffers cover every access of the kernel.
        let fault = unsafe { compiled(dispatch.kernel).run(&self.threads, &inputs, &outputs, dispatch.numbers) };
        self.fault = self.fault.or(fault.map(|fault| Fault { check: dispatch.first_check + fault.check, ..fault }));
        Ok(())
    }

    unsafe fn copy(&mut self, _: Stream, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError> {
        // SAFETY: the caller promises two separate ranges of this length.
        unsafe { self.threads.copy_bytes(pointer(from), pointer(to), bytes) };
        Ok(())
    }

    fn as_peer(&self) -> Peer {
        Peer(Rc::new(()))
    }

    fn reach(&mut self, peer: &Peer) -> Result<bool, DeviceError> {
        Ok(peer.0.is::<()>())
    }

    unsafe fn copy_from(&mut self, _: &Peer, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the ranges, and another emulated GPU's memory is the host's too.
        unsafe { self.copy(Stream::Upload, from, to, bytes) }
    }

    fn record(&mut self, _: Stream) -> Result<Event, DeviceError> {
        // An emulated upload of a mapped file ends here, and never writes to its buffer.
        self.memory.mark_written();
        Ok(Event(Rc::new(())))
    }

    fn wait(&mut self, _: Stream, _: &Event) -> Result<(), DeviceError> {
        Ok(())
    }

    fn synchronize(&mut self, _: &Event) -> Result<(), DeviceError> {
        Ok(())
    }

    fn finish(&mut self) -> Result<(), DeviceError> {
        Ok(())
    }

    fn take_fault(&mut self) -> Result<Option<Fault>, DeviceError> {
        Ok(self.fault.take())
    }

    fn stamp(&mut self, _: Stream) -> Result<Event, DeviceError> {
        Ok(Event(Rc::new(Instant::now())))
    }

    fn read_stamp(&mut self, stamp: Event) -> Result<Instant, DeviceError> {
        Ok(*stamp.0.downcast_ref().expect("a device reads only its own stamps"))
    }
}
