//! Factorizations and triangular solves. A task takes one matrix, or one band of its right-hand sides.

use tl_numerics::{Eliminate, eigh, qr, svd, svd_by_gram};

use super::array::{Array, Input};
use crate::cpu::element::{Lane, Number};
use crate::cpu::threads::piece;
use crate::cpu::{LaunchContext, Threads};
use crate::{DType, Factorize, Substitute};

/// Enough columns to repay a pass over the triangle. It does not depend on the threads, so neither does the result.
const BAND: usize = 256;

pub(super) fn factorize<T: Number + Eliminate>(launch: &LaunchContext, threads: &Threads, factorize: Factorize) {
    let [batch, rows, columns, width] = [0, 1, 2, 3].map(|axis| launch.extent(axis));
    // SAFETY: each task writes its own matrix.
    let (input, output) = (Input::<T>::input(launch, 0), unsafe { Array::<T>::output(launch, 0) });
    let (size, stacked_size) = (rows * columns, output.len() / batch);
    threads.parallel_for(batch, 1000 + size.saturating_mul(width), |tasks| {
        for task in tasks {
            let matrix = input.part(task * size, size).to_slice();
            let stacked = match factorize {
                Factorize::Cholesky => cholesky(matrix.into_owned(), width),
                Factorize::Lu => Some(lu(matrix.into_owned(), width)),
                _ => orthogonal(factorize, &matrix, [rows, columns, width], stacked_size),
            };
            let stacked = stacked.unwrap_or_else(|| vec![f64::NAN.cast(); stacked_size]);
            output.part(task * stacked_size, stacked_size).copy_from(&stacked);
        }
    });
}

fn cholesky<T: Number + Eliminate>(mut matrix: Vec<T>, size: usize) -> Option<Vec<T>> {
    let is_definite = T::cholesky(&mut matrix, size);
    matrix.chunks_mut(size).enumerate().for_each(|(at, row)| row[at + 1..].fill(T::default()));
    is_definite.then_some(matrix)
}

fn lu<T: Number + Eliminate>(mut matrix: Vec<T>, size: usize) -> Vec<T> {
    let order = T::lu(&mut matrix, size);
    matrix.extend(order.into_iter().map(|row| (row as i64).cast::<T>()));
    matrix
}

fn orthogonal<T: Number>(factorize: Factorize, matrix: &[T], sizes: [usize; 3], count: usize) -> Option<Vec<T>> {
    let (matrix, mut stacked) = (Vec::from_iter(matrix.iter().map(|x| x.cast::<f64>())), vec![0.0; count]);
    let [rows, columns, width] = sizes;
    let is_done = match factorize {
        _ if !matrix.iter().all(|x| x.is_finite()) => false,
        Factorize::Svd { .. }
            if T::DTYPE == DType::F32 && svd_by_gram(&matrix, [rows, columns], &mut stacked, width) =>
        {
            true
        }
        Factorize::Svd { .. } => svd(&matrix, [rows, columns], &mut stacked, width),
        Factorize::Eigh { .. } => eigh(&matrix, width, &mut stacked),
        _ => {
            qr(&matrix, [rows, columns], &mut stacked);
            true
        }
    };
    is_done.then(|| stacked.into_iter().map(Lane::cast).collect())
}

pub(super) fn substitute<T: Number + Eliminate>(launch: &LaunchContext, threads: &Threads, substitute: Substitute) {
    let [batch, size, width] = [0, 1, 2].map(|axis| launch.extent(axis));
    let (triangles, sides) = (Input::<T>::input(launch, 0), Input::<T>::input(launch, 1));
    // SAFETY: each task writes its own columns of one matrix.
    let (output, bands) = (unsafe { Array::<T>::output(launch, 0) }, width.div_ceil(BAND));
    threads.parallel_for(batch * bands, 300 + size * size * width.min(BAND) / 8, |tasks| {
        let mut band = Vec::new();
        for task in tasks {
            let (matrix, columns) = (task / bands, piece(task % bands, BAND, width));
            let starts = (0..size).map(|row| (matrix * size + row) * width + columns.start);
            band.clear();
            starts.clone().for_each(|start| band.extend_from_slice(&sides.part(start, columns.len()).to_slice()));
            let triangle = triangles.part(matrix * size * size, size * size).to_slice();
            T::substitute(&triangle, size, substitute.is_upper, substitute.is_unit, &mut band);
            starts
                .zip(band.chunks(columns.len()))
                .for_each(|(start, row)| output.part(start, row.len()).copy_from(row));
        }
    });
}
