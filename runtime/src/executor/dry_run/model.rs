//! The devices of a dry run. They hold no memory and compute nothing, and only advance a shared [`Timeline`].

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tl_kernels::{Fault, Kernel};

use super::rates;
use crate::device::{
    Address, Device, DeviceError, DeviceId, Dispatch, Event, KernelHandle, Memory, Peer, Stream, StreamId,
};
use crate::executor::profiler::HOST;
use crate::plan::Origin;

/// A picture with more is of no use to anybody.
const MAX_BARS: usize = 5000;
/// No machine has more, and the sum of so many bytes cannot overflow.
const MAX_BYTES: usize = 1 << 56;

/// Estimates when each job runs: the host and each stream take their jobs in order, and wait as they are told.
#[derive(Default)]
pub struct Timeline {
    /// When the last job of each stream ends, in seconds.
    ends: Vec<(StreamId, f64)>,
    /// The step that is queueing jobs.
    pub origin: usize,
    /// The time that this step's jobs have taken so far.
    pub spent: Spent,
    pub picture: Option<Picture>,
}

/// In seconds.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub in_kernels: f64,
    /// On copies within one device, which are clones and staging.
    pub in_local_copies: f64,
    pub on_the_bus: f64,
    /// How long a GPU had nothing to do before a kernel.
    pub idle: f64,
}

#[derive(Default)]
pub struct Picture {
    pub bars: Vec<Bar>,
    /// Where iterations were left out: when, of which loop, and how many if that is known.
    pub cuts: Vec<(f64, Origin, Option<u64>)>,
}

/// A job, or the host's part in one.
pub struct Bar {
    pub origin: Origin,
    pub device: DeviceId,
    pub stream: Stream,
    pub seconds: Range<f64>,
}

impl Picture {
    pub fn is_full(&self) -> bool {
        self.bars.len() >= MAX_BARS
    }
}

impl Timeline {
    pub fn end_of(&self, stream: StreamId) -> f64 {
        self.ends.iter().find(|(other, _)| *other == stream).map_or(0.0, |(_, end)| *end)
    }

    /// When all that has been queued is done.
    pub fn end(&self) -> f64 {
        self.ends.iter().map(|(_, end)| *end).fold(0.0, f64::max)
    }

    fn advance_to(&mut self, stream: StreamId, time: f64) {
        match self.ends.iter_mut().find(|(other, _)| *other == stream) {
            Some((_, end)) => *end = end.max(time),
            None => self.ends.push((stream, time)),
        }
    }

    /// Queues a job. One for a GPU first takes some of the host's time.
    fn run(&mut self, stream: StreamId, seconds: f64) {
        if stream != HOST {
            self.run(HOST, rates::LAUNCH);
        }
        let start = self.end_of(stream).max(self.end_of(HOST));
        self.advance_to(stream, start + seconds);
        if let Some(picture) = self.picture.as_mut().filter(|picture| seconds > 0.0 && !picture.is_full()) {
            let (StreamId(device, stream), origin) = (stream, Origin(self.origin));
            match picture.bars.last_mut() {
                Some(last)
                    if (last.origin, last.device, last.stream, last.seconds.end) == (origin, device, stream, start) =>
                {
                    last.seconds.end += seconds;
                }
                _ => picture.bars.push(Bar { origin, device, stream, seconds: start..start + seconds }),
            }
        }
    }

    fn wait_on_host(&mut self, time: f64) {
        self.run(HOST, (time + rates::WAKING - self.end_of(HOST)).max(rates::LAUNCH));
    }
}

pub struct ModelDevice {
    pub id: DeviceId,
    pub timeline: Rc<RefCell<Timeline>>,
    /// In bytes a second, to or from the host.
    pub bus_rate: f64,
    /// Each block gets another address, since the pools tell blocks apart by that.
    pub next_address: Address,
    pub allocated_bytes: usize,
}

fn time_of(event: &Event) -> f64 {
    *event.0.downcast_ref().expect("a dry run's events are times")
}

impl Device for ModelDevice {
    fn gpu_name(&self) -> Option<&str> {
        (self.id != DeviceId::Cpu).then_some("model")
    }

    fn prepare(&mut self, kernels: &[Arc<Kernel>]) -> Result<Vec<KernelHandle>, DeviceError> {
        Ok(kernels.iter().map(|kernel| KernelHandle(Rc::new(kernel.clone()))).collect())
    }

    fn free_memory(&mut self) -> Result<Option<usize>, DeviceError> {
        Ok(None)
    }

    fn allocate(&mut self, _: Memory, bytes: usize) -> Result<Address, DeviceError> {
        if bytes > MAX_BYTES - self.allocated_bytes {
            return Err(DeviceError::OutOfMemory);
        }
        self.allocated_bytes += bytes;
        self.next_address += 256;
        Ok(self.next_address)
    }

    unsafe fn release(&mut self, _: Memory, _: Address, bytes: usize) {
        self.allocated_bytes -= bytes;
    }

    unsafe fn launch(&mut self, dispatch: &Dispatch<'_>) -> Result<(), DeviceError> {
        let kernel: &Arc<Kernel> = dispatch.kernel.0.downcast_ref().expect("a device launches only its own kernels");
        let (seconds, stream) =
            (rates::kernel_seconds(self.id, kernel, dispatch.numbers), StreamId(self.id, Stream::Compute));
        let timeline = &mut *self.timeline.borrow_mut();
        let free = timeline.end_of(stream);
        timeline.run(stream, seconds);
        timeline.spent.in_kernels += seconds;
        timeline.spent.idle += (timeline.end_of(stream) - seconds - free).max(0.0);
        Ok(())
    }

    unsafe fn copy(&mut self, stream: Stream, _: Address, _: Address, bytes: usize) -> Result<(), DeviceError> {
        let timeline = &mut *self.timeline.borrow_mut();
        let (seconds, total) = match stream {
            Stream::Compute => (rates::local_copy_seconds(self.id, bytes), &mut timeline.spent.in_local_copies),
            _ => (bytes as f64 / self.bus_rate + rates::LAUNCH / 4.0, &mut timeline.spent.on_the_bus),
        };
        *total += seconds;
        timeline.run(StreamId(self.id, stream), seconds);
        Ok(())
    }

    fn as_peer(&self) -> Peer {
        Peer(Rc::new(()))
    }

    fn reach(&mut self, _: &Peer) -> Result<bool, DeviceError> {
        Ok(true)
    }

    unsafe fn copy_from(&mut self, _: &Peer, from: Address, to: Address, bytes: usize) -> Result<(), DeviceError> {
        // SAFETY: a model's copy touches no memory.
        unsafe { self.copy(Stream::Upload, from, to, bytes) }
    }

    fn record(&mut self, stream: Stream) -> Result<Event, DeviceError> {
        Ok(Event(Rc::new(self.timeline.borrow().end_of(StreamId(self.id, stream)))))
    }

    fn wait(&mut self, stream: Stream, event: &Event) -> Result<(), DeviceError> {
        self.timeline.borrow_mut().advance_to(StreamId(self.id, stream), time_of(event));
        Ok(())
    }

    fn synchronize(&mut self, event: &Event) -> Result<(), DeviceError> {
        self.timeline.borrow_mut().wait_on_host(time_of(event));
        Ok(())
    }

    fn finish(&mut self) -> Result<(), DeviceError> {
        let timeline = &mut *self.timeline.borrow_mut();
        let ends = timeline.ends.iter().filter(|(stream, _)| stream.0 == self.id && *stream != HOST);
        if let Some(end) = ends.map(|(_, end)| *end).reduce(f64::max) {
            timeline.wait_on_host(end);
        }
        Ok(())
    }

    fn take_fault(&mut self) -> Result<Option<Fault>, DeviceError> {
        Ok(None)
    }

    fn stamp(&mut self, _: Stream) -> Result<Event, DeviceError> {
        unreachable!("a dry run has its own timeline, and is never profiled")
    }

    fn read_stamp(&mut self, _: Event) -> Result<Instant, DeviceError> {
        unreachable!("a dry run makes no stamps")
    }
}
