//! One GPU as the driver knows it: its model, its context and its pool of events.

use std::cell::RefCell;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};
use cudarc::driver::sys::{CUcontext, CUdevice, CUevent, CUevent_flags};

use super::driver::{PEER_ACCESS_ALREADY_ENABLED, call, check};
use super::library::Status;
use super::target::Architecture;
use crate::device::DeviceError;

/// A GPU's properties. Reading them creates no context, so it takes none of the GPU's memory.
pub struct Card {
    device: CUdevice,
    pub name: String,
    pub architecture: Architecture,
    pub bytes: usize,
}

impl Card {
    /// The driver must have been started.
    pub fn count() -> Result<u32, DeviceError> {
        let mut count = 0;
        // SAFETY: it writes one int.
        check("counting the GPUs", unsafe { call!(cuDeviceGetCount(&mut count)) })?;
        Ok(count.unsigned_abs())
    }

    /// The driver must have been started.
    pub fn find(ordinal: u32) -> Result<Self, DeviceError> {
        const DOING: &str = "describing a GPU";
        let (count, mut device, mut name) = (Self::count()?, 0, [0_u8; 256]);
        if ordinal >= count {
            return Err(DeviceError::Failed(no_such_gpu(ordinal, count)));
        }
        // SAFETY: it writes one handle.
        check(DOING, unsafe { call!(cuDeviceGet(&mut device, ordinal.cast_signed())) })?;
        // SAFETY: it writes fewer bytes than `name` has.
        check(DOING, unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device)) })?;
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: it writes one int.
            check(DOING, unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) })?;
            Ok(value.unsigned_abs())
        };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let mut bytes = 0;
        // SAFETY: it writes one size.
        check(DOING, unsafe { call!(cuDeviceTotalMem_v2(&mut bytes, device)) })?;
        Ok(Self { device, name, architecture: Architecture(major * 10 + minor), bytes })
    }
}

fn no_such_gpu(ordinal: u32, count: u32) -> String {
    let found = match count {
        0 => "no GPU".into(),
        1 => "only cuda(0)".into(),
        _ => format!("only cuda(0) to cuda({})", count - 1),
    };
    format!("there is no cuda({ordinal}): the NVIDIA driver sees {found}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
}

/// A GPU's primary context, which other machines and libraries in the process share. It is retained for as long as
/// the device or any of its events lives.
pub struct Context {
    device: CUdevice,
    pub handle: CUcontext,
    idle_events: RefCell<Vec<CUevent>>,
}

impl Context {
    pub fn retain(card: &Card) -> Result<Rc<Self>, DeviceError> {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle.
        check("starting the GPU", unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, card.device)) })?;
        Ok(Rc::new(Self { device: card.device, handle, idle_events: RefCell::default() }))
    }

    /// Makes this the thread's current context until the guard is dropped. Nothing is assumed about which one was
    /// current, because other libraries on the thread select their own.
    pub fn enter(&self) -> Result<ContextGuard, DeviceError> {
        // SAFETY: the context is retained.
        check("selecting the GPU", unsafe { call!(cuCtxPushCurrent_v2(self.handle)) })?;
        Ok(ContextGuard(PhantomData))
    }

    pub fn free_memory(&self) -> Result<usize, DeviceError> {
        let _current = self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes two sizes.
        check("telling its free memory", unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) })?;
        Ok(free)
    }

    /// Enables access to `peer`'s memory, and says whether that could be done. If not, copies go through the host.
    pub fn reach(&self, peer: &Self) -> Result<bool, DeviceError> {
        let _current = self.enter()?;
        let mut can = 0;
        // SAFETY: it writes one int.
        check("looking for a peer", unsafe { call!(cuDeviceCanAccessPeer(&mut can, self.device, peer.device)) })?;
        if can == 0 {
            return Ok(false);
        }
        // SAFETY: both contexts are retained.
        let enabled = unsafe { call!(cuCtxEnablePeerAccess(peer.handle, 0)) };
        Ok(matches!(enabled, Status::SUCCESS | PEER_ACCESS_ALREADY_ENABLED))
    }

    /// An event to record. The context must be current.
    pub fn event(self: &Rc<Self>) -> Result<PooledEvent, DeviceError> {
        let mut handle = self.idle_events.borrow_mut().pop().unwrap_or(ptr::null_mut());
        if handle.is_null() {
            let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
            // SAFETY: it writes one handle.
            check("creating an event", unsafe { call!(cuEventCreate(&mut handle, flags)) })?;
        }
        Ok(PooledEvent { handle, context: Rc::clone(self) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Ok(_current) = self.enter() {
            for event in self.idle_events.take() {
                // SAFETY: nothing else holds an idle event.
                unsafe { call!(cuEventDestroy_v2(event)) };
            }
        }
        // SAFETY: this matches the retain, and nothing uses the context afterwards.
        unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) };
    }
}

/// Restores the context that was current before [`Context::enter`]. It cannot be sent to another thread, since each
/// thread has its own stack of contexts.
#[must_use]
pub struct ContextGuard(PhantomData<CUcontext>);

impl Drop for ContextGuard {
    fn drop(&mut self) {
        let mut popped = ptr::null_mut();
        // SAFETY: this matches the push, and the call writes one handle.
        unsafe { call!(cuCtxPopCurrent_v2(&mut popped)) };
    }
}

/// An event that returns to its context's pool when dropped. It may be reused before it has completed, because
/// recording it again does not affect a wait that is already queued.
pub struct PooledEvent {
    pub handle: CUevent,
    context: Rc<Context>,
}

impl Drop for PooledEvent {
    fn drop(&mut self) {
        self.context.idle_events.borrow_mut().push(self.handle);
    }
}
