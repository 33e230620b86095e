//! QR, SVD and the symmetric eigenproblem, on row-major matrices. Each fills a zeroed matrix with its stacked factors.
//!
//! They are for f64 only. `faer`'s QR drops what is left of a column below `16 * rows * epsilon` of its norm, which in
//! f32 would lose whole singular values of a tall matrix.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Mat, MatMut, MatRef, Par};

/// `stacked` is `[rows + columns, rank]`, and gets Q above the transpose of R.
pub fn qr(matrix: &[f64], [rows, columns]: [usize; 2], stacked: &mut [f64]) {
    let rank = stacked.len() / (rows + columns);
    let (mut q, r) = MatMut::from_row_major_slice_mut(stacked, rows + columns, rank).split_at_row_mut(rows);
    let factors = MatRef::from_row_major_slice(matrix, rows, columns).qr();
    q.copy_from(if rank == rows { factors.compute_Q() } else { factors.compute_thin_Q() });
    r.transpose_mut().subrows_mut(0, rows.min(columns)).copy_from(factors.thin_R());
}

/// The first row of `stacked`, which has `width` columns, gets the singular values, from the greatest down. If there
/// are more rows, U and then V follow, with as many of their columns as fit. Says whether it has converged.
pub fn svd(matrix: &[f64], [rows, columns]: [usize; 2], stacked: &mut [f64], width: usize) -> bool {
    let (rank, height) = (rows.min(columns), stacked.len() / width);
    let wanted = match (height > 1, width > rank) {
        (false, _) => ComputeSvdVectors::No,
        (true, false) => ComputeSvdVectors::Thin,
        (true, true) => ComputeSvdVectors::Full,
    };
    let [mut u, mut v] = [rows, columns].map(|size| (height > 1).then(|| Mat::zeros(size, size.min(width))));
    let needed = svd::svd_scratch::<f64>(rows, columns, wanted, wanted, Par::Seq, Default::default());
    let (mut values, mut scratch) = (Diag::zeros(rank), MemBuffer::new(needed));
    let outcome = svd::svd(
        MatRef::from_row_major_slice(matrix, rows, columns),
        values.as_mut(),
        u.as_mut().map(Mat::as_mut),
        v.as_mut().map(Mat::as_mut),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    stack(&values, u.iter().chain(&v), MatMut::from_row_major_slice_mut(stacked, height, width));
    outcome.is_ok()
}

/// Reads the lower triangle. The first row of `stacked` gets the eigenvalues, from the least up. If there are more
/// rows, their columns get the eigenvectors. Says whether it has converged.
pub fn eigh(matrix: &[f64], size: usize, stacked: &mut [f64]) -> bool {
    let height = stacked.len() / size;
    let mut vectors = (height > 1).then(|| Mat::zeros(size, size));
    let wanted = if height > 1 { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let needed = evd::self_adjoint_evd_scratch::<f64>(size, wanted, Par::Seq, Default::default());
    let (mut values, mut scratch) = (Diag::zeros(size), MemBuffer::new(needed));
    let outcome = evd::self_adjoint_evd(
        MatRef::from_row_major_slice(matrix, size, size),
        values.as_mut(),
        vectors.as_mut().map(Mat::as_mut),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    stack(&values, vectors.iter(), MatMut::from_row_major_slice_mut(stacked, height, size));
    outcome.is_ok()
}

fn stack<'a>(values: &'a Diag<f64>, vectors: impl Iterator<Item = &'a Mat<f64>>, mut stacked: MatMut<f64>) {
    let mut top = 0;
    for part in [values.column_vector().transpose().as_mat()].into_iter().chain(vectors.map(Mat::as_ref)) {
        stacked.as_mut().submatrix_mut(top, 0, part.nrows(), part.ncols()).copy_from(part);
        top += part.nrows();
    }
}
