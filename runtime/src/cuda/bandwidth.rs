//! Times copies between the host and a GPU, alone and with kernels queued behind them, on the host's clock.

use std::sync::Arc;
use std::time::Instant;

use tl_kernels::{Affine, DType, Dim, Form, Kernel, Node, NodeId, Scalar, ScalarType, Store};

use super::Gpu;
use crate::Interrupt;
use crate::device::{Address, Device, DeviceError, Dispatch, KernelHandle, Memory, Stream};

const MAX_BYTES: usize = 64 << 20;
/// A copy takes at most the GPU's free memory divided by this.
const COPIES_IN_MEMORY: usize = 128;
const MAX_TRIES: usize = 5;
/// No further try starts after this.
const MAX_SECONDS: f64 = 0.2;
/// The fewest random words that a kernel makes.
const MIN_WORK: usize = 1 << 10;

pub struct Measured {
    /// The size of each copy.
    pub bytes: usize,
    pub speeds: Vec<Speed>,
}

pub struct Speed {
    pub route: &'static str,
    pub bytes_per_second: f64,
    /// 0 if a copy and kernels take the sum of their times, and 1 if the longer hides the shorter.
    pub overlap: f64,
}

/// The error is worded for the user.
pub fn measure(ordinal: u32) -> Result<Measured, String> {
    let mut bench = Bench {
        gpu: Gpu::open(ordinal, &Interrupt::default())?,
        bytes: 0,
        pageable: Vec::new(),
        allocated: Vec::new(),
    };
    bench.measure().map_err(|error| match error {
        DeviceError::OutOfMemory => "there is too little free GPU memory, or pinned memory".into(),
        DeviceError::Failed(message) => message,
    })
}

/// It keeps every buffer until the GPU has finished, also after an error.
struct Bench {
    gpu: Gpu,
    /// The size of each buffer.
    bytes: usize,
    pageable: Vec<u8>,
    allocated: Vec<(Memory, Address)>,
}

/// A kernel that makes random words, and the buffer that it fills.
#[derive(Clone, Copy)]
struct Work<'a> {
    kernel: &'a KernelHandle,
    output: Address,
}

/// A kernel that keeps the GPU busy. It stores as many random words as its one number says.
fn random_words() -> Kernel {
    let at = Affine { offset: Dim::ZERO, strides: vec![Dim::Const(1)] };
    Kernel {
        inputs: Vec::new(),
        outputs: vec![DType::I32],
        numbers: vec![ScalarType::I64],
        axes: vec![Dim::Number(0)],
        form: Form::Map,
        body: vec![
            Node::Index(at.clone()),
            Node::Const(Scalar::I64(0)),
            Node::RandomWord(NodeId(0), NodeId(1), NodeId(1)),
        ],
        stores: vec![Store { output: 0, at, value: NodeId(2), per_row: false }],
        checks: Vec::new(),
    }
}

impl Bench {
    fn measure(&mut self) -> Result<Measured, DeviceError> {
        let share = self.gpu.free_memory()?.map_or(MAX_BYTES, |free| free / COPIES_IN_MEMORY);
        self.bytes = 1 << share.clamp(4 * MIN_WORK, MAX_BYTES).ilog2();
        // Zeros would not be backed by pages yet, and the first copy would pay for the page faults.
        self.pageable = vec![1; self.bytes];
        let pageable = self.pageable.as_mut_ptr() as Address;
        let (pinned, own) = (self.allocate(Memory::Pinned)?, self.allocate(Memory::Own)?);
        let kernel = &self.gpu.prepare(&[Arc::new(random_words())])?[0];
        let work = Work { kernel, output: self.allocate(Memory::Own)? };
        let routes = [
            ("pinned upload", Stream::Upload, pinned, own),
            ("pinned download", Stream::Download, own, pinned),
            ("pageable upload", Stream::Upload, pageable, own),
            ("pageable download", Stream::Download, own, pageable),
        ];
        let speeds = routes.into_iter().map(|(route, stream, from, to)| {
            // SAFETY: both buffers are that long and outlive the GPU's work, and each try is finished before the next.
            let copy = |bench: &mut Self| unsafe { bench.gpu.copy(stream, from, to, bench.bytes) };
            let alone = self.seconds(copy)?;
            let (words, working) = self.work_for(alone, work)?;
            let both = self.seconds(|bench| copy(bench).and_then(|()| bench.queue(work, words)))?;
            Ok(Speed { route, bytes_per_second: self.bytes as f64 / alone, overlap: overlap(alone, working, both) })
        });
        Ok(Measured { speeds: speeds.collect::<Result<_, DeviceError>>()?, bytes: self.bytes })
    }

    fn allocate(&mut self, memory: Memory) -> Result<Address, DeviceError> {
        let address = self.gpu.allocate(memory, self.bytes)?;
        self.allocated.push((memory, address));
        Ok(address)
    }

    /// How many words keep the GPU busy for at least `seconds`, and how long they take.
    fn work_for(&mut self, seconds: f64, work: Work) -> Result<(usize, f64), DeviceError> {
        let mut words = MIN_WORK;
        loop {
            let taken = self.seconds(|bench| bench.queue(work, words))?;
            if taken >= seconds {
                return Ok((words, taken));
            }
            words *= 2;
        }
    }

    fn queue(&mut self, Work { kernel, output }: Work, words: usize) -> Result<(), DeviceError> {
        let at_once = words.min(self.bytes / DType::I32.bytes());
        let numbers = [Scalar::I64(at_once as i64)];
        let dispatch = Dispatch { kernel, inputs: &[], outputs: &[output], numbers: &numbers, first_check: 0 };
        // SAFETY: the output has room for that many words, and only kernels use it.
        (0..words / at_once).try_for_each(|_| unsafe { self.gpu.launch(&dispatch) })
    }

    /// The least time from queueing some work to its end.
    fn seconds(&mut self, queue: impl Fn(&mut Self) -> Result<(), DeviceError>) -> Result<f64, DeviceError> {
        let (first, mut least) = (Instant::now(), f64::INFINITY);
        for _ in 0..MAX_TRIES {
            let start = Instant::now();
            queue(self)?;
            self.gpu.finish()?;
            least = least.min(start.elapsed().as_secs_f64());
            if first.elapsed().as_secs_f64() > MAX_SECONDS {
                break;
            }
        }
        Ok(least)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if self.gpu.finish().is_err() {
            // A copy may still be using the buffers, so they are leaked.
            return std::mem::forget(std::mem::take(&mut self.pageable));
        }
        for &(memory, address) in &self.allocated {
            // SAFETY: it was allocated so, and the GPU has finished.
            unsafe { self.gpu.release(memory, address, self.bytes) };
        }
    }
}

/// The share of the shorter of two tasks that the longer hides, from their times alone and their time together.
fn overlap(one: f64, other: f64, both: f64) -> f64 {
    ((one + other - both) / one.min(other)).clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::overlap;

    #[test]
    fn overlap_is_the_share_of_the_shorter_that_is_hidden() {
        assert_eq!([6.0, 5.0, 4.0].map(|both| overlap(2.0, 4.0, both)), [0.0, 0.5, 1.0]);
        assert_eq!([6.5, 3.5].map(|both| overlap(2.0, 4.0, both)), [0.0, 1.0], "noise stays within the range");
    }
}
