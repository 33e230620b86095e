//! Devices and their primary contexts.

use super::Out;
use crate::driver::contexts;
use crate::driver::handles::{Handle, handle};
use crate::driver::record::Awaited;
use crate::error::{NO_DEVICE, PEER_ACCESS_ALREADY_ENABLED, PEER_ACCESS_UNSUPPORTED, require, violation};
use crate::memory::Home;
use crate::settings::DEFAULT_SHARED_MEMORY;

const MAX_SHARED_MEMORY_PER_BLOCK: u32 = 8;
const MULTIPROCESSOR_COUNT: u32 = 16;
const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;
const MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: u32 = 81;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
const RESERVED_SHARED_MEMORY_PER_BLOCK: u32 = 111;

exports! {
    fn cuInit(driver, flags: u32) {
        require!(flags == 0, "invalid value: the flags must be 0");
        driver.initialised = driver.settings.gpus > 0;
        if driver.initialised { Ok(()) } else { Err(NO_DEVICE) }
    }

    fn cuDriverGetVersion(driver, version: Out<u32>) {
        version.set(driver.settings.driver_version)
    }

    fn cuDeviceGetCount(driver, count: Out<i32>) {
        count.set(driver.settings.gpus as i32)
    }

    fn cuDeviceGet(driver, device: Out<i32>, ordinal: i32) {
        driver.device(ordinal)?;
        device.set(ordinal)
    }

    fn cuDeviceGetName(driver, name: Out<u8>, room: i32, device: i32) {
        driver.device(device)?;
        require!(room > 0, "invalid value: no room for the name");
        let text = format!("Simulated GPU (sm_{})", driver.settings.architecture);
        name.set_all(&text.bytes().take(room as usize - 1).chain([0]).collect::<Vec<_>>())
    }

    fn cuDeviceGetAttribute(driver, value: Out<u32>, which: u32, device: i32) {
        driver.device(device)?;
        let (limit, reserved) = (driver.settings.shared_memory_limit(), driver.settings.reserved_shared_memory());
        value.set(match which {
            MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED_MEMORY as u32,
            MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => limit as u32,
            MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => (limit + reserved) as u32,
            RESERVED_SHARED_MEMORY_PER_BLOCK => reserved as u32,
            MULTIPROCESSOR_COUNT => driver.settings.multiprocessors(),
            COMPUTE_CAPABILITY_MAJOR => driver.settings.architecture / 10,
            COMPUTE_CAPABILITY_MINOR => driver.settings.architecture % 10,
            _ => return Err(violation!("the simulator does not know device attribute {which}")),
        })
    }

    fn cuDeviceTotalMem_v2(driver, bytes: Out<usize>, device: i32) {
        driver.device(device)?;
        bytes.set(driver.settings.memory)
    }

    fn cuDeviceCanAccessPeer(driver, can: Out<i32>, device: i32, peer: i32) {
        driver.device(device).and(driver.device(peer))?;
        can.set((driver.settings.peer && device != peer).into())
    }

    fn cuCtxEnablePeerAccess(driver, context: Handle, flags: u32) {
        require!(flags == 0, "invalid value: the flags must be 0");
        let (gpu, peer) = (driver.current()?, driver.context(context)?);
        require!(gpu != peer, "invalid value: GPU {gpu} is named as its own peer");
        if !driver.settings.peer {
            return Err(PEER_ACCESS_UNSUPPORTED);
        }
        if driver.memory.peers.insert((gpu, Home::Gpu(peer))) { Ok(()) } else { Err(PEER_ACCESS_ALREADY_ENABLED) }
    }

    fn cuDevicePrimaryCtxRetain(driver, context: Out<Handle>, device: i32) {
        let gpu = driver.device(device)?;
        driver.retained[gpu] += 1;
        context.set(handle("context", gpu))
    }

    fn cuDevicePrimaryCtxRelease_v2(driver, device: i32) {
        driver.release_context(driver.device(device)?)
    }

    fn cuCtxSetCurrent(driver, context: Handle) {
        let gpu = (context != 0).then(|| driver.context(context)).transpose()?;
        contexts::pop();
        gpu.into_iter().for_each(contexts::push);
        Ok(())
    }

    fn cuCtxGetCurrent(_, context: Out<Handle>) {
        context.set(contexts::top().map_or(0, |gpu| handle("context", gpu)))
    }

    fn cuCtxPushCurrent_v2(driver, context: Handle) {
        driver.context(context).map(contexts::push)
    }

    fn cuCtxPopCurrent_v2(_, context: Out<Handle>) {
        let gpu = contexts::pop().ok_or_else(|| violation!("missing context: this thread has no context to pop"))?;
        if context.0.is_null() { Ok(()) } else { context.set(handle("context", gpu)) }
    }

    fn cuCtxSynchronize(driver) {
        let gpu = driver.current()?;
        driver.wait(Awaited::Gpu(gpu), &driver.schedule.all(|stream| stream.gpu == gpu))
    }
}
