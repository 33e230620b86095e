//! Cholesky, LU and substitution, in place on row-major square matrices.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::traits::RealField;
use faer::{MatMut, MatRef, Par};

pub trait Eliminate: Sized {
    /// Reads and replaces the lower triangle. Says whether the matrix is positive definite.
    fn cholesky(matrix: &mut [Self], size: usize) -> bool;

    /// Leaves L below the diagonal and U in the rest, and gives the original row of each row. What follows a pivot of
    /// zero is not defined.
    fn lu(matrix: &mut [Self], size: usize) -> Vec<usize>;

    /// Solves for the columns of `sides`, reading only one triangle, and with `is_unit` not its diagonal.
    fn substitute(triangle: &[Self], size: usize, is_upper: bool, is_unit: bool, sides: &mut [Self]);
}

macro_rules! eliminate {
    ($($float:ty),*) => {$(
        impl Eliminate for $float {
            fn cholesky(matrix: &mut [Self], size: usize) -> bool {
                cholesky(MatMut::from_row_major_slice_mut(matrix, size, size))
            }

            fn lu(matrix: &mut [Self], size: usize) -> Vec<usize> {
                lu(MatMut::from_row_major_slice_mut(matrix, size, size))
            }

            fn substitute(triangle: &[Self], size: usize, is_upper: bool, is_unit: bool, sides: &mut [Self]) {
                let sides = MatMut::from_row_major_slice_mut(sides, size, sides.len() / size);
                substitute(MatRef::from_row_major_slice(triangle, size, size), is_upper, is_unit, sides);
            }
        }
    )*};
}

eliminate!(f32, f64);

/// `faer` is fastest on columns.
fn by_columns<T: RealField, R>(mut matrix: MatMut<T>, work: impl FnOnce(MatMut<T>) -> R) -> R {
    let mut columns = matrix.to_owned();
    let result = work(columns.as_mut());
    matrix.copy_from(&columns);
    result
}

fn cholesky<T: RealField>(matrix: MatMut<T>) -> bool {
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(matrix.nrows(), Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    by_columns(matrix, |it| cholesky_in_place(it, Default::default(), Par::Seq, stack, Default::default()).is_ok())
}

fn lu<T: RealField>(matrix: MatMut<T>) -> Vec<usize> {
    let size = matrix.nrows();
    let mut scratch = MemBuffer::new(lu_in_place_scratch::<usize, T>(size, size, Par::Seq, Default::default()));
    let (mut order, mut inverse, stack) = (vec![0; size], vec![0; size], MemStack::new(&mut scratch));
    by_columns(matrix, |it| _ = lu_in_place(it, &mut order, &mut inverse, Par::Seq, stack, Default::default()));
    order
}

fn substitute<T: RealField>(triangle: MatRef<T>, is_upper: bool, is_unit: bool, sides: MatMut<T>) {
    let (lower, sides) =
        if is_upper { (triangle.reverse_rows_and_cols(), sides.reverse_rows_mut()) } else { (triangle, sides) };
    if is_unit {
        solve_unit_lower_triangular_in_place(lower, sides, Par::Seq);
    } else {
        solve_lower_triangular_in_place(lower, sides, Par::Seq);
    }
}
