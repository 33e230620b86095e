//! Gives a GPU's large products to cuBLAS, which is opened when the first kernel that may need it is prepared.

use std::sync::Arc;

use cudarc::driver::sys::CUstream;
use tl_kernels::Kernel;
use tl_kernels::cuda::{self, Bindings, Gemms, Launch, Piece, Route};

use super::blas::{Blas, Cublas};
use super::driver::call;
use super::library::Status;
use super::target::Target;
use crate::device::{Address, DeviceError};

/// A piece of this size fills a GPU, and is still in a large one's L2 cache when its epilogue reads it.
pub const MAX_SCRATCH_BYTES: usize = 32 << 20;
/// A piece takes at most the GPU's memory divided by this.
const PIECES_IN_MEMORY: usize = 256;

/// The GPU's context must be current during every call.
pub struct Products {
    target: Target,
    library: Library,
    max_piece_bytes: usize,
    /// Scratch buffers for pieces, with their sizes. Only the last and largest is used. The others stay allocated,
    /// because the host would have to wait for the stream before freeing them.
    buffers: Vec<(Address, usize)>,
}

enum Library {
    NotNeeded,
    Started(Blas),
    /// The reason, worded for the user.
    Missing(String),
    /// It would not start, most likely for want of memory.
    Failed,
}

/// A product that is ready to be queued.
pub struct Planned<'a> {
    blas: &'a Blas,
    gemms: Gemms<'a>,
    bindings: Bindings<'a>,
}

impl Products {
    pub fn new(target: Target, gpu_bytes: usize) -> Self {
        let max_piece_bytes = MAX_SCRATCH_BYTES.min(gpu_bytes / PIECES_IN_MEMORY);
        Self { target, library: Library::NotNeeded, max_piece_bytes, buffers: Vec::new() }
    }

    /// Starts cuBLAS if one of the kernels may use it. Gives the scratch memory that it may have, if it is running. The
    /// stream must always be the same.
    pub fn prepare(&mut self, kernels: &[Arc<Kernel>], stream: CUstream) -> Option<usize> {
        let routes =
            |kernel: &Arc<Kernel>| cuda::routes(kernel, self.target.architecture.capabilities(), self.max_piece_bytes);
        if matches!(self.library, Library::NotNeeded) && kernels.iter().any(|it| routes(it).contains(&Route::Blas)) {
            self.library = match Cublas::find(self.target) {
                Ok(cublas) => cublas.start(stream).map_or(Library::Failed, Library::Started),
                Err(reason) => Library::Missing(reason),
            };
        }
        matches!(self.library, Library::Started(_)).then_some(self.max_piece_bytes)
    }

    /// Why cuBLAS could not be opened, if a kernel would have gained from it.
    pub fn why_missing(&self) -> Option<&str> {
        if let Library::Missing(reason) = &self.library { Some(reason) } else { None }
    }

    /// `None` if tl's own kernel must compute this product.
    pub fn plan<'a>(&'a mut self, kernel: &'a Kernel, bindings: Bindings<'a>) -> Option<Planned<'a>> {
        let Library::Started(blas) = &self.library else { return None };
        let gemms = Gemms::plan(kernel, self.target.architecture.capabilities(), &bindings, self.max_piece_bytes)?;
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
        self.library = Library::NotNeeded;
        for (address, _) in self.buffers.drain(..) {
            // SAFETY: only work on the stream has used it.
            unsafe { call!(cuMemFree_v2(address)) };
        }
    }

    /// Leaks the cuBLAS handle, which cannot be destroyed once its context can no longer be made current.
    pub fn abandon(&mut self) {
        std::mem::forget(std::mem::replace(&mut self.library, Library::Failed));
    }
}

impl Planned<'_> {
    /// Says whether cuBLAS took the product. If not, nothing has been stored.
    ///
    /// # Safety
    /// The bindings' buffers hold all that the kernel reaches, until it has run.
    pub unsafe fn queue(&self, mut launch: impl FnMut(Launch) -> Result<(), DeviceError>) -> Result<bool, DeviceError> {
        for (position, Piece { before, gemm, then, instead }) in self.gemms.pieces(&self.bindings).enumerate() {
            before.into_iter().try_for_each(&mut launch)?;
            // SAFETY: its matrices are within those buffers and the scratch memory.
            let launches = match unsafe { self.blas.multiply(&gemm) } {
                true => then,
                false if position == 0 => return Ok(false),
                false => vec![instead],
            };
            launches.into_iter().try_for_each(&mut launch)?;
        }
        Ok(true)
    }
}
