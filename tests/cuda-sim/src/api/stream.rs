//! Streams and events.

use super::Out;
use crate::driver::handles::{Handle, handle};
use crate::driver::record::Awaited;
use crate::driver::schedule::{Clock, StreamKind};
use crate::driver::{Driver, Event};
use crate::error::{NOT_READY, Result, require, violation};
use std::mem::replace;

const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_DISABLE_TIMING: u32 = 2;

exports! {
    fn cuStreamCreate(driver, stream: Out<Handle>, flags: u32) {
        require!(flags <= STREAM_NON_BLOCKING, "invalid value: the stream flags {flags:#x}");
        let kind = if flags == STREAM_NON_BLOCKING { StreamKind::NonBlocking } else { StreamKind::Blocking };
        stream.set(handle("stream", driver.schedule.create(driver.current()?, kind)))
    }

    fn cuStreamDestroy_v2(driver, stream: Handle) {
        let stream = driver.stream(stream)?;
        require!(stream >= driver.settings.gpus, "invalid handle: the default stream cannot be destroyed");
        driver.schedule.streams[stream].destroyed = true;
        Ok(())
    }

    fn cuStreamSynchronize(driver, stream: Handle) {
        let stream = driver.stream(stream)?;
        driver.wait(Awaited::Stream(stream), &driver.schedule.end_of(stream))
    }

    fn cuStreamQuery(driver, stream: Handle) {
        let stream = driver.stream(stream)?;
        let polled = replace(&mut driver.schedule.streams[stream].polled, true);
        driver.poll(Awaited::Stream(stream), &driver.schedule.end_of(stream), polled)
    }

    fn cuStreamWaitEvent(driver, stream: Handle, event: Handle, flags: u32) {
        require!(flags == 0, "invalid value: the flags must be 0");
        let (stream, recorded) = (driver.stream(stream)?, recorded(driver, event)?);
        driver.schedule.streams[stream].clock.join(&recorded);
        Ok(())
    }

    fn cuEventCreate(driver, event: Out<Handle>, flags: u32) {
        require!(flags < 4, "invalid value: the event flags {flags:#x}");
        let (gpu, timed) = (driver.current()?, flags & EVENT_DISABLE_TIMING == 0);
        event.set(driver.events.insert(Event { gpu, timed, polled: false, stream: None, record: None }))
    }

    fn cuEventDestroy_v2(driver, event: Handle) {
        driver.current()?;
        driver.events.remove(event)
    }

    fn cuEventRecord(driver, event: Handle, stream: Handle) {
        let (stream, event) = (driver.stream(stream)?, driver.events.get(event)?);
        let gpu = driver.schedule.streams[stream].gpu;
        require!(event.gpu == gpu, "wrong context: an event of GPU {} is recorded on a stream of GPU {gpu}", event.gpu);
        event.record = Some((driver.schedule.end_of(stream), driver.schedule.arrivals));
        (event.stream, event.polled) = (Some(stream), false);
        Ok(())
    }

    fn cuEventSynchronize(driver, event: Handle) {
        let (recorded, stream) = (recorded(driver, event)?, driver.events.get(event)?.stream);
        driver.wait(Awaited::Event(stream), &recorded)
    }

    fn cuEventQuery(driver, event: Handle) {
        let (recorded, event) = (recorded(driver, event)?, driver.events.get(event)?);
        let (stream, polled) = (event.stream, replace(&mut event.polled, true));
        driver.poll(Awaited::Event(stream), &recorded, polled)
    }

    fn cuEventElapsedTime(driver, milliseconds: Out<f32>, start: Handle, end: Handle) {
        milliseconds.set(elapsed(driver, start, end)?)
    }

    fn cuEventElapsedTime_v2(driver, milliseconds: Out<f32>, start: Handle, end: Handle) {
        milliseconds.set(elapsed(driver, start, end)?)
    }
}

/// The work that an event covers. One that was never recorded covers none.
fn recorded(driver: &mut Driver, event: Handle) -> Result<Clock> {
    driver.current()?;
    Ok(driver.events.get(event)?.record.clone().unwrap_or_default().0)
}

/// A made-up time: a microsecond for each job that was queued between the two records.
fn elapsed(driver: &mut Driver, start: Handle, end: Handle) -> Result<f32> {
    driver.current()?;
    let mut time = |event| {
        let event = driver.events.get(event)?;
        let record = event.record.as_ref().filter(|_| event.timed);
        let (clock, jobs) =
            record.ok_or_else(|| violation!("invalid handle: timing needs two recorded, timed events"))?;
        if driver.schedule.has_run(clock) { Ok((event.gpu, *jobs as f64)) } else { Err(NOT_READY) }
    };
    let ((start_gpu, start), (end_gpu, end)) = (time(start)?, time(end)?);
    require!(start_gpu == end_gpu, "wrong context: timing needs two events of one GPU");
    Ok(((end - start) / 1000.0) as f32)
}
