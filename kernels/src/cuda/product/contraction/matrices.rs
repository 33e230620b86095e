//! Views in the terms that a BLAS library takes.

use crate::cuda::Bindings;
use crate::cuda::indexing::Group;
use crate::cuda::product::CHUNK;
use crate::{Affine, DType};

/// Column-major matrices. Distances are in elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    pub address: u64,
    pub dtype: DType,
    pub transposed: bool,
    pub leading: i32,
    pub stride: i64,
}

impl Matrices {
    /// Describes the view `at` over its batches, rows and columns. `None` if they overlap, run backwards or have no
    /// dense side.
    pub(super) fn of(
        address: u64,
        dtype: DType,
        at: &Affine,
        axes: [&Group; 3],
        bindings: &Bindings<'_>,
    ) -> Option<Self> {
        let [stride, down, across] = axes.map(|axes| axes.stride(at, bindings.numbers).filter(|stride| *stride >= 0));
        let (transposed, leading, dense) = match (down?, across?) {
            (1, across) => (false, across, axes[1]),
            (down, 1) => (true, down, axes[2]),
            _ => return None,
        };
        let leading =
            i32::try_from(leading).ok().filter(|_| leading.unsigned_abs() >= dense.count(bindings.numbers))?;
        let address = address.wrapping_add_signed(at.offset.resolve(bindings.numbers) * dtype.bytes() as i64);
        Some(Self { address, dtype, transposed, leading, stride: stride? })
    }

    /// Matrices of this size that follow each other from `address` on. Their dense side is padded to whole packs, which
    /// a library needs for its fastest kernels.
    pub(super) fn dense(address: u64, dtype: DType, [rows, columns]: [u64; 2], transposed: bool) -> Self {
        let [dense, other] = if transposed { [columns, rows] } else { [rows, columns] };
        let leading = dense.next_multiple_of(CHUNK);
        Self { address, dtype, transposed, leading: leading as i32, stride: (leading * other).cast_signed() }
    }

    /// The bytes that this many [dense](Self::dense) matrices take, rounded up so that what follows stays aligned.
    pub(super) fn bytes(self, batches: u64) -> u64 {
        (self.stride.unsigned_abs().saturating_mul(batches * self.dtype.bytes() as u64).min(1 << 60))
            .next_multiple_of(256)
    }

    pub(super) fn starting_at(self, [batch, row, column]: [u64; 3]) -> Self {
        let [dense, other] = if self.transposed { [column, row] } else { [row, column] };
        let elements = batch * self.stride.unsigned_abs() + other * u64::from(self.leading.unsigned_abs()) + dense;
        Self { address: self.address + elements * self.dtype.bytes() as u64, ..self }
    }

    pub(super) fn transpose(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}
