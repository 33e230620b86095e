//! Samples of [`Form::Routine`].

use super::rows::extreme_factor;
use super::{Builder, Sample};
use crate::DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8};
use crate::ReduceOp::{Max, Prod, Sum};
use crate::{
    Bitcast, DType, Factorize, Form, Fourier, ReduceOp, Routine, Scalar, Scan, Scatter, Sort, Substitute, TruePositions,
};

pub fn all() -> Vec<Sample> {
    let mut samples = vec![true_positions(I64, 1031, 3), scan(Sum, F32, [2, 0, 3]), sort(F32, false, [3, 0])];
    // With run-time sizes, one compiled kernel serves all these samples.
    let mut at_run_time = Vec::new();
    for (length, one_in) in [(0, 1), (5, 2), (256, 1), (300, 1 << 40), (2050, 7)] {
        at_run_time.push(true_positions(I32, length, one_in));
    }
    for extents in [[0, 4, 2], [3, 4, 0], [1, 1, 1], [5, 7, 3], [3, 131, 1], [1, 4200, 1], [2, 300, 3]] {
        at_run_time.push(scan(Sum, F32, extents));
    }
    for extents in [[0, 5], [4, 1], [300, 7], [9, 100], [2, 2400]] {
        at_run_time.push(sort(F32, false, extents));
    }
    for extents in [[0, 4, 2], [4, 0, 2], [4, 2, 0], [1, 1, 1], [50, 70, 5], [3, 2500, 2]] {
        at_run_time.extend([true, false].map(|adds| scatter(F32, adds, extents)));
    }
    for kind in [Fourier::Forward, Fourier::Inverse, Fourier::FromReal, Fourier::ToReal] {
        at_run_time.extend([[2, 1, 1], [1, 37, 2], [3, 64, 1], [2, 66, 19]].map(|extents| fourier(kind, F32, extents)));
    }
    at_run_time.extend([[0, 2, 2], [3, 5, 1], [1, 40, 300]].map(|extents| substitute(F32, false, extents)));
    samples.extend(at_run_time.into_iter().map(Sample::sized_at_run_time));
    samples.extend([(Sum, U8), (Prod, I64), (Sum, BF16), (Prod, F16)].map(|(op, dtype)| scan(op, dtype, [3, 41, 1])));
    samples.extend([scan(Prod, F64, [2, 9, 5]), scan(Sum, I32, [1, 200, 2])]);
    samples.extend(
        [(F32, [4, 300, 1]), (F64, [2, 50, 3]), (BF16, [4, 41, 1])]
            .map(|(dtype, extents)| extreme_scan(dtype, extents)),
    );
    samples.extend([Bool, I8, I64, F16, F64].map(|dtype| sort(dtype, dtype != I64, [2, 301])));
    samples.extend([Bool, I8, F16].map(|dtype| scatter(dtype, true, [7, 40, 3])));
    samples.extend([scatter(BF16, true, [2, 1500, 1]), scatter(F64, false, [7, 40, 3])]);
    samples.extend([scan(Max, F32, [1, 4200, 1]), scan(Max, I8, [2, 9, 5])]);
    samples.extend([bitcast(F32, I32), bitcast(F16, F64), bitcast(I64, U8)]);
    samples.extend([fourier(Fourier::FromReal, F64, [2, 12, 1]), substitute(F64, true, [2, 7, 3])]);
    for kind in [Factorize::Cholesky, Factorize::Lu] {
        samples.extend([factorize(kind, F32, 9, 3), factorize(kind, F64, 2, 32)]);
    }
    samples
}

fn builder(routine: Routine, dtype: DType, extents: &[i64]) -> Builder {
    Builder::new(format!("{routine} of {dtype}"), Form::Routine(routine), extents)
}

/// Completes a sample that has its inputs, by adding the routine's result and work space.
fn with_outputs(mut sample: Sample, routine: Routine, dtype: DType, result: Vec<u8>) -> Sample {
    let elements = sample.inputs.first().map_or(0, |input| input.len() / sample.kernel.inputs[0].bytes());
    let blank = |(dtype, multiple): (DType, i64)| blank(dtype, elements as i64 * multiple);
    sample.outputs = [result].into_iter().chain(routine.work_space(dtype).map(blank)).collect();
    sample.kernel = routine.kernel(dtype, sample.kernel.axes, sample.kernel.numbers);
    sample
}

fn blank(dtype: DType, count: i64) -> Vec<u8> {
    vec![0xa5; count as usize * dtype.bytes()]
}

/// Pseudo-random numbers, which are the same on each run.
fn jumbled(count: i64) -> impl Iterator<Item = u64> {
    (1..=count.cast_unsigned()).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15)).map(|x| (x >> 32).pow(2) >> 16)
}

/// A mask in which about one element in `one_in` is true.
pub fn true_positions(dtype: DType, length: i64, one_in: u64) -> Sample {
    let mask: Vec<bool> = jumbled(length).map(|x| x.is_multiple_of(one_in)).collect();
    let count_to = |end: usize| mask[..end].iter().filter(|is_true| **is_true).count() as i64;
    let (routine, count) = (Routine::TruePositions(TruePositions), count_to(mask.len()));
    let mut b = builder(routine, dtype, &[length, count]);
    b.input(Bool, mask.iter().copied().map(Scalar::Bool));
    b.input(I64, (TruePositions::SEGMENT..=mask.len()).step_by(TruePositions::SEGMENT).map(count_to).map(Scalar::I64));
    with_outputs(b.finish_exact(), routine, dtype, blank(dtype, count))
}

pub fn scan(op: ReduceOp, dtype: DType, extents: [i64; 3]) -> Sample {
    let (mut b, count) = (builder(Routine::Scan(Scan(op)), dtype, &extents), extents.iter().product());
    // These factors keep a long product from ending up as 0.
    let factor = |x: u64| match dtype.is_float() {
        true => Scalar::F64(1.0 + ((x % 101) as f64 - 50.0) / 1024.0),
        false => Scalar::I64((x % 50) as i64 * 2 - 49),
    };
    _ = if op == Prod { b.input(dtype, jumbled(count).map(factor)) } else { b.random_input(dtype, count) };
    // An f64 has no wider type to accumulate in, so only its scan needs a large tolerance.
    let magnitude = if dtype == F64 { extents[1] as f64 } else { 1e-3 };
    with_outputs(b.finish(magnitude), Routine::Scan(Scan(op)), dtype, blank(dtype, count))
}

/// Running products of lines of [`extreme_factor`]s.
pub fn extreme_scan(dtype: DType, extents @ [_, length, inner]: [i64; 3]) -> Sample {
    let (mut b, count) = (builder(Routine::Scan(Scan(Prod)), dtype, &extents), extents.iter().product());
    let factor = |place| extreme_factor(dtype, place / inner / length * inner + place % inner, place / inner % length);
    b.input(dtype, (0..count).map(factor));
    with_outputs(b.finish_exact(), Routine::Scan(Scan(Prod)), dtype, blank(dtype, count))
}

/// A sort in which half of the elements are extremes, zeros and NaNs, so that there are many ties.
pub fn sort(dtype: DType, descending: bool, extents: [i64; 2]) -> Sample {
    let routine = Routine::Sort(Sort { descending });
    let (mut b, count) = (builder(routine, dtype, &extents), extents.iter().product());
    let special = [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, 1.0, -1e-40];
    let value = |x: u64| special.get(x as usize % 16).copied().unwrap_or((x % 200_003) as f64 / 7.0 - 14_000.0);
    b.input(dtype, jumbled(count).map(value).map(Scalar::F64));
    with_outputs(b.finish(0.0), routine, dtype, blank(I64, count))
}

/// A scatter whose positions repeat, and some of which are outside the target.
pub fn scatter(dtype: DType, adds: bool, extents: [i64; 3]) -> Sample {
    let (routine, [targets, count, width]) = (Routine::Scatter(Scatter { adds }), extents);
    let mut b = builder(routine, dtype, &extents);
    let outside = [-1, targets, i64::MIN, i64::MAX, 1 << 32];
    let position = |x: u64| outside.get(x as usize % 37).copied().unwrap_or((x / 37) as i64 % targets.max(1));
    b.input(I64, jumbled(count).map(position).map(Scalar::I64));
    b.random_input(dtype, count * width);
    b.random_input(dtype, targets * width);
    // Halves get no extra tolerance, since they must be as accurate as if they were rounded once.
    let mut sample =
        b.finish(if adds && !dtype.is_narrow() { (count / targets.max(1)) as f64 / 8.0 + 1.0 } else { 0.0 });
    let target = sample.inputs.remove(2);
    with_outputs(sample, routine, dtype, target)
}

fn bitcast(from: DType, to: DType) -> Sample {
    let (routine, counts) = (Routine::Bitcast(Bitcast { from }), [from, to].map(|dtype| 2400 / dtype.bytes() as i64));
    let mut b = builder(routine, to, &counts);
    b.random_input(from, counts[0]);
    with_outputs(b.finish_exact(), routine, to, blank(to, counts[1]))
}

/// Small elements, with a large one in each row where `is_large(row, column)` says.
fn dominant(batch: i64, n: i64, is_large: impl Fn(i64, i64) -> bool) -> impl Iterator<Item = Scalar> {
    let small = move |x: u64| ((x % 1009) as f64 / 1009.0 - 0.5) / n as f64;
    let element = move |(at, x): (i64, u64)| Scalar::F64(small(x) + f64::from(is_large(at / n % n, at % n)));
    (0..).zip(jumbled(batch * n * n)).map(element)
}

/// LU has to exchange the rows, and the last matrix for Cholesky is not positive definite.
fn factorize(kind: Factorize, dtype: DType, batch: i64, n: i64) -> Sample {
    let (routine, shift) = (Routine::Factorize(kind), i64::from(kind == Factorize::Lu));
    let mut b = builder(routine, dtype, &[batch, n, n, n]);
    let mut elements = Vec::from_iter(dominant(batch, n, |row, column| (row + shift) % n == column));
    elements[(batch * n * n - 1) as usize] = Scalar::F64(-0.01);
    b.input(dtype, elements);
    with_outputs(b.finish(1.0), routine, dtype, blank(dtype, batch * (n + shift) * n))
}

fn substitute(dtype: DType, is_upper: bool, extents @ [batch, n, width]: [i64; 3]) -> Sample {
    let routine = Routine::Substitute(Substitute { is_upper, is_unit: is_upper });
    let mut b = builder(routine, dtype, &extents);
    b.input(dtype, dominant(batch, n, |row, column| row == column));
    b.random_input(dtype, batch * n * width);
    with_outputs(b.finish(4.0), routine, dtype, blank(dtype, batch * n * width))
}

fn fourier(kind: Fourier, dtype: DType, extents @ [outer, length, inner]: [i64; 3]) -> Sample {
    let [input, output] = kind.line_floats(length as usize).map(|floats| outer * floats as i64 * inner);
    let mut b = builder(Routine::Fourier(kind), dtype, &extents);
    b.random_input(dtype, input);
    with_outputs(b.finish(length as f64), Routine::Fourier(kind), dtype, blank(dtype, output))
}
