//! Gives a GPU's large products to cuBLAS, which is opened when the first one comes.

use std::cell::OnceCell;

use cudarc::driver::sys::CUstream;
use tl_kernels::Kernel;
use tl_kernels::cuda::{Bindings, Gemms, Launch, Piece};

use super::blas::{Blas, Cublas};
use super::driver::call;
use super::library::Status;
use super::target::Target;
use crate::device::{Address, DeviceError};

/// A piece of this size fills a GPU, and is still in a large one's L2 cache when its epilogue reads it.
const MAX_PIECE_BYTES: usize = 32 << 20;
/// A piece takes at most the GPU's memory divided by this.
const PIECES_IN_MEMORY: usize = 256;

/// The GPU's context must be current during every call.
pub struct Products {
    target: Target,
    blas: OnceCell<Option<Blas>>,
    max_piece_bytes: usize,
    /// Scratch buffers for pieces, with their sizes. Only the last and largest is used. The others stay allocated,
    /// because the host would have to wait for the stream before freeing them.
    buffers: Vec<(Address, usize)>,
}

/// A product that is ready to be queued.
pub struct Planned<'a> {
    blas: &'a Blas,
    gemms: Gemms<'a>,
    bindings: Bindings<'a>,
}

impl Products {
    pub fn new(target: Target, gpu_bytes: usize) -> Self {
        let max_piece_bytes = MAX_PIECE_BYTES.min(gpu_bytes / PIECES_IN_MEMORY);
        Self { target, blas: OnceCell::new(), max_piece_bytes, buffers: Vec::new() }
    }

    /// `None` if tl's own kernel must compute this product. The stream must always be the same.
    pub fn plan<'a>(&'a mut self, kernel: &'a Kernel, bindings: Bindings<'a>, stream: CUstream) -> Option<Planned<'a>> {
        let gemms = Gemms::plan(kernel, &bindings, self.max_piece_bytes)?;
        let blas = self.blas.get_or_init(|| Cublas::find(self.target).ok()?.start(stream)).as_ref()?;
        let (mut scratch, bytes) = self.buffers.last().copied().unwrap_or_default();
        if bytes < gemms.scratch_bytes() {
            let bytes = gemms.scratch_bytes().max(2 * bytes).min(self.max_piece_bytes);
            // SAFETY: it writes one address.
            if unsafe { call!(cuMemAlloc_v2(&mut scratch, bytes)) } != Status::SUCCESS {
                return None;
            }
            self.buffers.push((scratch, bytes));
        }
        Some(Planned { blas, gemms, bindings: Bindings { scratch, ..bindings } })
    }

    /// The stream must be idle, and still alive.
    pub fn release(&mut self) {
        self.blas.take();
        for (address, _) in self.buffers.drain(..) {
            // SAFETY: only work on the stream has used it.
            unsafe { call!(cuMemFree_v2(address)) };
        }
    }

    /// Leaks the cuBLAS handle, which cannot be destroyed once its context can no longer be made current.
    pub fn abandon(&mut self) {
        std::mem::forget(self.blas.take());
    }
}

impl Planned<'_> {
    /// Says whether cuBLAS took the product. If not, nothing has been queued.
    ///
    /// # Safety
    /// The bindings' buffers hold all that the kernel reaches, until it has run.
    pub unsafe fn queue(&self, launch: impl Fn(Launch) -> Result<(), DeviceError>) -> Result<bool, DeviceError> {
        for (position, Piece { gemm, then, instead }) in self.gemms.pieces(&self.bindings).enumerate() {
            // SAFETY: its matrices are within those buffers and the scratch memory.
            let launches = match unsafe { self.blas.multiply(&gemm) } {
                true => then,
                false if position == 0 => return Ok(false),
                false => instead,
            };
            launches.into_iter().try_for_each(&launch)?;
        }
        Ok(true)
    }
}
