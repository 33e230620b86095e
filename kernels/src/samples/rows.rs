//! Samples of [`Form::Rows`]: every reduction, along every kind of row, and kernels with several passes.

use super::maps::within;
use super::{Builder, Sample};
use crate::BinaryOp::{Add, Div, Mul, Sub};
use crate::DType::{self, BF16, F32, F64, I64};
use crate::{Form, ReduceOp, Scalar, UnaryOp};

pub(super) fn all() -> Vec<Sample> {
    let mut samples = Vec::new();
    for dtype in [F32, F64, I64] {
        samples.extend([reductions(dtype, 1, &[5, 301], &[301, 1]), reductions(dtype, 1, &[70, 9], &[1, 70])]);
        samples.extend([reductions(dtype, 1, &[3, 0], &[1, 1]), special_values(dtype)]);
    }
    samples.extend([
        reductions(F32, 0, &[20_011], &[1]),
        reductions(F32, 1, &[300, 3], &[3, 1]),
        reductions(F32, 1, &[0, 4], &[4, 1]),
        reductions(F32, 1, &[6], &[1]),
        reductions(F32, 1, &[3, 2000], &[1, 3]),
        reductions(I64, 0, &[40, 30], &[1, 40]),
        reductions(I64, 2, &[2, 3, 5, 37], &[37, -74, 222, 1]),
        reductions(BF16, 1, &[4, 130], &[130, 1]),
    ]);
    for dtype in [F32, F64] {
        let shapes = [([5, 2100], [2100, 1]), ([45, 40], [40, 1]), ([37, 300], [1, 37])];
        samples.extend(shapes.map(|(extents, strides)| extreme_products(dtype, extents, strides)));
    }
    samples.extend([softmax(5, 300), softmax(70, 3), softmax(1, 9000), layer_norm(3, 768), layer_norm(40, 7)]);
    let at_run_time =
        [softmax(3, 77), layer_norm(1, 768), layer_norm(2, 0), reductions(F32, 1, &[2, 5000], &[5000, 1])];
    samples.extend(at_run_time.map(Sample::sized_at_run_time));
    samples.extend([
        distances(9, 20, 32),
        pairs_of_terms(F32, true),
        pairs_of_terms(F64, false),
        folds(F32, 11, 37),
        folds(I64, 3, 16),
        centred_columns(50, 35),
        picked(6, 40, 40),
        picked(50, 5, 4),
        picked(3, 0, 0),
    ]);
    samples
}

/// Every reduction of one view.
pub fn reductions(dtype: DType, outer: usize, extents: &[i64], strides: &[i64]) -> Sample {
    let mut b = Builder::new(format!("reductions of {dtype} by {strides:?}"), Form::Rows { outer }, extents);
    let x = b.load(dtype, strides);
    let result_strides: Vec<i64> = (0..outer).map(|axis| extents[axis + 1..outer].iter().product()).collect();
    let length = extents[outer..].iter().product::<i64>() as f64;
    // Factors near 1 keep a long product in range.
    let small = b.with_constant(Mul, x, if dtype.is_float() { 1.0 / length.max(1.0) } else { 2.0 });
    let factor = b.with_constant(Add, small, 1.0);
    for &op in ReduceOp::ALL {
        let y = b.reduce(op, if op == ReduceOp::Prod { factor } else { x });
        b.store_per_row(if op.gives_position() { I64 } else { dtype.computed_as().dtype() }, &result_strides, y);
    }
    b.finish(2.0 * length.sqrt())
}

/// The factor at a step of a line. Huge and tiny factors alternate, so the product in order stays in range while that
/// of every other factor does not. Some lines go on with huge factors only, after a zero or before one.
pub(super) fn extreme_factor(dtype: DType, line: i64, step: i64) -> Scalar {
    let huge = 2_f64.powi(if dtype == F64 { 1000 } else { 120 });
    Scalar::F64(match (line % 4, step) {
        (1, 0) | (3, 19) => 0.0,
        (1 | 3, _) => huge,
        (_, 7) => -3.0 / huge,
        _ if step % 2 == 0 => huge,
        _ => 1.0 / huge,
    })
}

/// Products of rows of [`extreme_factor`]s. The strides are those of a dense matrix or of its transpose.
pub fn extreme_products(dtype: DType, extents @ [rows, length]: [i64; 2], strides: [i64; 2]) -> Sample {
    let mut b = Builder::new(format!("extreme {dtype} products by {strides:?}"), Form::Rows { outer: 1 }, &extents);
    let factor = |place| extreme_factor(dtype, place / strides[0] % rows, place / strides[1] % length);
    let x = b.load_values(dtype, &Vec::from_iter((0..rows * length).map(factor)), &strides);
    let product = b.reduce(ReduceOp::Prod, x);
    b.store_per_row(dtype.computed_as().dtype(), &[1], product);
    b.finish_exact()
}

/// Sums, minima and maxima of contiguous rows.
pub fn folds(dtype: DType, rows: i64, length: i64) -> Sample {
    let mut b = Builder::new(format!("folds of {dtype}"), Form::Rows { outer: 1 }, &[rows, length]);
    let (x, one) = (b.load(dtype, &[length, 1]), b.constant(dtype, 1.0));
    for (op, operand) in [(ReduceOp::Sum, x), (ReduceOp::Min, x), (ReduceOp::Max, x), (ReduceOp::Sum, one)] {
        let y = b.reduce(op, operand);
        b.store_per_row(dtype, &[1], y);
    }
    b.finish(2.0 * (length as f64).sqrt())
}

/// Rows with ties, rows with NaNs, and rows that hold only a reduction's identity.
fn special_values(dtype: DType) -> Sample {
    let (infinity, length) = (f64::INFINITY, 70);
    let rows = [(1.0, 1.0), (0.0, f64::NAN), (infinity, infinity), (-infinity, -infinity), (1.0, 2.0), (1.0, -1.0)];
    let row = |(usual, rare)| (0..length).map(move |i| Scalar::F64(if i % 17 == 16 { rare } else { usual }));
    let values: Vec<Scalar> = rows.into_iter().flat_map(row).collect();
    let mut b = Builder::new(format!("special {dtype} values"), Form::Rows { outer: 1 }, &[rows.len() as i64, length]);
    let x = b.load_values(dtype, &values, &[length, 1]);
    for &op in ReduceOp::ALL {
        let y = b.reduce(op, x);
        b.store_per_row(if op.gives_position() { I64 } else { dtype }, &[1], y);
    }
    b.finish(0.0)
}

pub fn softmax(rows: i64, length: i64) -> Sample {
    let mut b = Builder::new("softmax", Form::Rows { outer: 1 }, &[rows, length]);
    let (x, mask) = (b.load(F32, &[length, 1]), b.load(F32, &[0, 1]));
    let scaled = b.with_constant(Mul, x, 4.0);
    let score = b.binary(Add, scaled, mask);
    let highest = b.reduce(ReduceOp::Max, score);
    let lowered = b.binary(Sub, score, highest);
    let weight = b.unary(UnaryOp::Exp, lowered);
    let total = b.reduce(ReduceOp::Sum, weight);
    let y = b.binary(Div, weight, total);
    b.store(F32, &[length, 1], y);
    b.finish(8.0 / length.max(1) as f64)
}

/// Adds a residual in place, and stores its normalised form and its mean.
pub fn layer_norm(rows: i64, length: i64) -> Sample {
    let mut b = Builder::new("layer norm", Form::Rows { outer: 1 }, &[rows, length]);
    let (x, skip) = (b.load(F32, &[length, 1]), b.load(F32, &[length, 1]));
    let (gain, bias) = (b.load(F32, &[0, 1]), b.load(F32, &[0, 1]));
    let sum = b.binary(Add, x, skip);
    let total = b.reduce(ReduceOp::Sum, sum);
    let mean = b.with_constant(Div, total, length as f64);
    let centred = b.binary(Sub, sum, mean);
    let square = b.binary(Mul, centred, centred);
    let squares = b.reduce(ReduceOp::Sum, square);
    let variance = b.with_constant(Div, squares, length as f64);
    let padded = b.with_constant(Add, variance, 1e-5);
    let scale = b.unary(UnaryOp::Rsqrt, padded);
    let normal = b.binary(Mul, centred, scale);
    let scaled = b.binary(Mul, normal, gain);
    let y = b.binary(Add, scaled, bias);
    b.overwrite(x, sum);
    b.store(F32, &[length, 1], y);
    b.store_per_row(F32, &[1], mean);
    b.finish(2.0)
}

/// A short reduction under a broadcast.
pub fn distances(points: i64, centres: i64, features: i64) -> Sample {
    let mut b = Builder::new("distances", Form::Rows { outer: 2 }, &[points, centres, features]);
    let (point, centre) = (b.load(F32, &[features, 0, 1]), b.load(F32, &[0, features, 1]));
    let difference = b.binary(Sub, point, centre);
    let square = b.binary(Mul, difference, difference);
    let distance = b.reduce(ReduceOp::Sum, square);
    b.store_per_row(F32, &[centres, 1], distance);
    b.finish(0.0)
}

/// Sums of two products or squared differences. They have one right value in either order, unless a term is fused
/// into the sum.
fn pairs_of_terms(dtype: DType, are_distances: bool) -> Sample {
    let mut b = Builder::new(format!("pairs of {dtype} terms"), Form::Rows { outer: 2 }, &[9, 64, 2]);
    let (x, y) = (b.load(dtype, &[2, 0, 1]), b.load(dtype, &[0, 2, 1]));
    let difference = b.binary(Sub, x, y);
    let term = if are_distances { b.binary(Mul, difference, difference) } else { b.binary(Mul, x, y) };
    let sum = b.reduce(ReduceOp::Sum, term);
    b.store_per_row(dtype, &[64, 1], sum);
    b.finish_exact()
}

/// Subtracts each column's mean in place.
pub fn centred_columns(rows: i64, columns: i64) -> Sample {
    let mut b = Builder::new("centred columns", Form::Rows { outer: 1 }, &[columns, rows]);
    let (x, one) = (b.load(F32, &[1, columns]), b.constant(F32, 1.0));
    let (total, count) = (b.reduce(ReduceOp::Sum, x), b.reduce(ReduceOp::Sum, one));
    let mean = b.binary(Div, total, count);
    let centred = b.binary(Sub, x, mean);
    b.overwrite(x, centred);
    b.finish(1.0)
}

/// Looks up the position of each row's greatest element in a table, checking it once for each row.
pub fn picked(rows: i64, length: i64, table_size: i64) -> Sample {
    let mut b = Builder::new(format!("picked from {table_size}"), Form::Rows { outer: 1 }, &[rows, length]);
    let x = b.load(F32, &[length, 1]);
    let best = b.reduce(ReduceOp::ArgMax, x);
    let (valid, row) = (within(&mut b, best, table_size), b.index(0, &[1, 0]));
    b.check(valid, [best, row]);
    let table = b.random_input(F32, table_size);
    let y = b.load_from(table, 0, &[0, 0], Some(best), Some(valid));
    b.store_per_row(F32, &[1], y);
    b.store(F32, &[length, 1], y);
    b.finish(0.0)
}
