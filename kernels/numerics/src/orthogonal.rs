//! QR, SVD and the symmetric eigenproblem, on row-major matrices. Each fills a zeroed matrix with its stacked factors.
//!
//! They are for f64 only. `faer`'s QR drops what is left of a column below `16 * rows * epsilon` of its norm, which in
//! f32 would lose whole singular values of a tall matrix.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Accum, Mat, MatMut, MatRef, Par};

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

/// The thin [`svd`] of a tall or wide matrix whose results will be rounded to f32, from the eigenvectors of its Gram
/// matrix. That squares the condition number, for which f64 has digits to spare. Says whether it applied.
pub fn svd_by_gram(matrix: &[f64], [rows, columns]: [usize; 2], stacked: &mut [f64], width: usize) -> bool {
    const MIN_RANK: usize = 16;
    /// The long vectors are orthogonal to about 1e-16 over the ratio of the extreme eigenvalues.
    const MIN_RATIO: f64 = 1e-7;
    let (rank, height) = (rows.min(columns), stacked.len() / width);
    if rank < MIN_RANK || rows.max(columns) < 2 * rank || width > rank {
        return false;
    }
    let matrix = MatRef::from_row_major_slice(matrix, rows, columns);
    let (tall, mut gram) = (if rows > columns { matrix } else { matrix.transpose() }, vec![0.0; rank * rank]);
    let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let target = MatMut::from_row_major_slice_mut(&mut gram, rank, rank);
    triangular::matmul(target, lower, Accum::Replace, tall.transpose(), whole, tall, whole, 1.0, Par::Seq);
    let mut eigen = vec![0.0; if height > 1 { (1 + rank) * rank } else { rank }];
    if !(eigh(&gram, rank, &mut eigen) && eigen[0] > MIN_RATIO * eigen[rank - 1]) {
        return false;
    }
    eigen.chunks_mut(rank).for_each(<[f64]>::reverse);
    let ((values, vectors), (squares, short)) = (stacked.split_at_mut(rank), eigen.split_at(rank));
    values.iter_mut().zip(squares).for_each(|(value, square)| *value = square.sqrt());
    if height > 1 {
        let (u, v) = vectors.split_at_mut(rows * rank);
        let (long, to) = if rows > columns { (u, v) } else { (v, u) };
        to.copy_from_slice(short);
        let scaled = Mat::from_fn(rank, rank, |row, column| short[row * rank + column] / values[column]);
        matmul(
            MatMut::from_row_major_slice_mut(long, tall.nrows(), rank),
            Accum::Replace,
            tall,
            scaled.as_ref(),
            1.0,
            Par::Seq,
        );
    }
    true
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
