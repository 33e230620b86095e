//! What the executor needs from anything that runs kernels: the CPU, a GPU, or the CPU emulating one.

pub(crate) mod cpu;
mod order;
mod set;

use std::any::Any;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tl_kernels::{Fault, Kernel, Scalar};

pub(crate) use self::order::{CHECKPOINTS, StreamId, SyncPoint, Waiter};
pub(crate) use self::set::Devices;
use crate::cuda::CompileCounts;

/// Where a tensor lives and an operation runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DeviceId {
    Cpu,
    Cuda(u32),
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda({ordinal})"),
        }
    }
}

/// One of a GPU's queues. Work on a stream runs in order; work on different streams is ordered only by events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Stream {
    Compute,
    Upload,
    Download,
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compute => "compute",
            Self::Upload => "upload",
            Self::Download => "download",
        })
    }
}

/// Which memory a device is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The device's own memory.
    Own,
    /// Page-locked host memory, which every GPU can copy from and to asynchronously.
    Pinned,
}

/// The start of a buffer, in the address space of the device or host that holds it.
pub type Address = u64;

/// A point in a stream. Only the kind of device that recorded it knows what is inside.
#[derive(Clone)]
pub struct Event(pub Rc<dyn Any>);

/// A kernel that is ready to launch. Only the device that prepared it knows what is inside.
#[derive(Clone)]
pub struct KernelHandle(pub Rc<dyn Any>);

/// What one device needs to know of another to copy from it. Only its own kind knows what is inside.
pub struct Peer(pub Rc<dyn Any>);

#[derive(Debug)]
pub enum DeviceError {
    OutOfMemory,
    /// Any other failure, with a message for the user.
    Failed(String),
}

/// One run of a kernel, on the compute stream.
pub struct Dispatch<'a> {
    pub kernel: &'a KernelHandle,
    pub inputs: &'a [Address],
    pub outputs: &'a [Address],
    pub numbers: &'a [Scalar],
    /// This is added to the position of a check that fails, since many launch sites share one kernel.
    pub first_check: usize,
}

pub trait Device {
    /// The GPU's model, or `None` for the CPU, also when it emulates a GPU.
    fn gpu_name(&self) -> Option<&str>;

    /// Compiles kernels, all at once so that it can be done in parallel, and gives a handle for each. A GPU goes on
    /// compiling in the background, and a launch waits for its own kernel.
    fn prepare(&mut self, kernels: &[Arc<Kernel>]) -> Result<Vec<KernelHandle>, DeviceError>;

    /// Waits for all the kernels that are compiling.
    fn finish_preparing(&mut self) -> Result<(), DeviceError> {
        Ok(())
    }

    /// A line for the user, if a prepared kernel would run faster with a library that is missing.
    fn missing_library(&self) -> Option<&str> {
        None
    }

    /// Only a real GPU compiles with NVRTC.
    fn compile_counts(&self) -> CompileCounts {
        CompileCounts::default()
    }

    /// How much more of its own memory it could allocate, if it knows.
    fn free_memory(&mut self) -> Result<Option<usize>, DeviceError>;

    /// Uninitialised memory, aligned to at least 64 bytes. `bytes` is not 0.
    fn allocate(&mut self, memory: Memory, bytes: usize) -> Result<Address, DeviceError>;

    /// # Safety
    /// `address` came from `allocate` with these arguments, and no queued work and nobody else still uses it.
    unsafe fn release(&mut self, memory: Memory, address: Address, bytes: usize);

    /// # Safety
    /// The kernel and the buffers are this device's, and the buffers hold every element that it reaches with these
    /// numbers. They stay allocated, and are ordered against other streams' accesses, until the kernel has run.
    unsafe fn launch(&mut self, dispatch: &Dispatch<'_>) -> Result<(), DeviceError>;

    /// Queues a copy: from the host on `Upload`, to the host on `Download`, within the device on `Compute`. It may
    /// block the host if the host's memory is not pinned.
    ///
    /// # Safety
    /// Both ranges are `bytes` long and do not overlap. They stay allocated, and are ordered against the host's and
    /// other streams' accesses, until the copy has run.
    unsafe fn copy(&mut self, stream: Stream, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError>;

    fn as_peer(&self) -> Peer;

    /// Lets this device read `peer`'s memory, and says whether it can.
    fn reach(&mut self, peer: &Peer) -> Result<bool, DeviceError>;

    /// Queues a copy from a peer that it reaches, on `Upload`.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    unsafe fn copy_from(&mut self, peer: &Peer, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError>;

    /// An event that happens when all the work now on `stream` has run.
    fn record(&mut self, stream: Stream) -> Result<Event, DeviceError>;

    /// Makes later work on `stream` wait for an event of this kind of device. The host goes on.
    fn wait(&mut self, stream: Stream, event: &Event) -> Result<(), DeviceError>;

    /// Makes the host wait for one of this device's events.
    fn synchronize(&mut self, event: &Event) -> Result<(), DeviceError>;

    /// Makes the host wait for all of this device's streams.
    fn finish(&mut self) -> Result<(), DeviceError>;

    /// Gives and clears a failed check. It sees at least the kernels that the host has waited for, and costs next to
    /// nothing when none failed.
    fn take_fault(&mut self) -> Result<Option<Fault>, DeviceError>;

    /// Queues a reading of the clock on `stream`.
    fn stamp(&mut self, stream: Stream) -> Result<Event, DeviceError>;

    /// Waits for one of its stamps, and gives the reading. Those of one stream are read in order.
    fn read_stamp(&mut self, stamp: Event) -> Result<Instant, DeviceError>;
}
