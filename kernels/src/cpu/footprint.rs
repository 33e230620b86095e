//! Estimates how much memory a launch touches, to decide what to prefetch and whether to use streaming stores.

use crate::{Affine, Dim, Kernel, Node, Scalar};

/// About the size of a last-level cache. A launch that touches more evicts the start of its outputs before it ends, so
/// caching them is useless.
const CACHED_BYTES: usize = 32 << 20;
/// A smaller buffer is likely to be in a core's own caches already, so it is not prefetched.
const MIN_PREFETCHED_BYTES: usize = 2 << 20;

/// One access for each buffer that the body loads or stores.
pub struct Footprint {
    inputs: Vec<Access>,
    outputs: Vec<Access>,
    bytes_per_point: usize,
}

struct Access {
    buffer: usize,
    at: Affine,
    element_bytes: usize,
    /// Whether the buffer is loaded only once. Several loads, as in a stencil, mostly hit each other's cache lines, so
    /// they are not prefetched.
    is_only: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Whether the outputs should be written with streaming stores.
    pub streams: bool,
    /// The masks have a bit for each buffer that is worth prefetching. `bytes_per_point` is the total over those
    /// buffers.
    pub inputs: u64,
    pub outputs: u64,
    pub bytes_per_point: usize,
}

impl Footprint {
    pub fn new(kernel: &Kernel) -> Self {
        let loaded = kernel.inputs.iter().enumerate().filter_map(|(buffer, dtype)| {
            let mut loads = kernel.body.iter().filter_map(|node| match node {
                Node::Load(load) if load.input == buffer => Some(load),
                _ => None,
            });
            let at = loads.next()?.at.clone();
            Some(Access { buffer, at, element_bytes: dtype.bytes(), is_only: loads.next().is_none() })
        });
        let stored = kernel.stores.iter().map(|store| Access {
            buffer: store.output,
            at: store.at.clone(),
            element_bytes: kernel.outputs[store.output].bytes(),
            is_only: true,
        });
        let (inputs, outputs) = (Vec::from_iter(loaded), Vec::from_iter(stored));
        Self {
            bytes_per_point: inputs.iter().chain(&outputs).map(|access| access.element_bytes).sum(),
            inputs,
            outputs,
        }
    }

    #[inline]
    pub fn traffic(&self, kernel: &Kernel, numbers: &[Scalar]) -> Traffic {
        let at_most = bytes_along(kernel.axes.iter(), self.bytes_per_point, numbers);
        if at_most < MIN_PREFETCHED_BYTES { Traffic::default() } else { self.measure(kernel, numbers) }
    }

    fn measure(&self, kernel: &Kernel, numbers: &[Scalar]) -> Traffic {
        let reached = |access: &Access| {
            let moving = kernel.axes.iter().zip(&access.at.strides).filter(|(_, stride)| stride.resolve(numbers) != 0);
            bytes_along(moving.map(|(extent, _)| extent), access.element_bytes, numbers)
        };
        let streams =
            self.inputs.iter().chain(&self.outputs).map(reached).fold(0, usize::saturating_add) > CACHED_BYTES;
        let mut bytes_per_point = 0;
        let [inputs, outputs] = [&self.inputs[..], if streams { &[] } else { &self.outputs }].map(|accesses| {
            accesses.iter().filter(|access| access.is_only && reached(access) >= MIN_PREFETCHED_BYTES).fold(
                0,
                |bits, access| {
                    bytes_per_point += access.element_bytes;
                    bits | 1_u64.rotate_left(access.buffer as u32)
                },
            )
        });
        Traffic { streams, inputs, outputs, bytes_per_point }
    }
}

#[inline]
fn bytes_along<'a>(extents: impl Iterator<Item = &'a Dim>, element_bytes: usize, numbers: &[Scalar]) -> usize {
    extents.fold(element_bytes, |bytes, extent| bytes.saturating_mul(extent.resolve(numbers) as usize))
}
