//! Samples of [`Form::Map`]: every operation and dtype, views, gathers and checks.

use super::{Builder, Sample};
use crate::BinaryOp::{self, Add, And, Div, FloorDiv, Le, Lt, Mod, Mul, Sub};
use crate::DType::{self, BF16, Bool, F16, F32, F64, I32, I64};
use crate::{Form, Node, NodeId, Scalar, ScalarType, UnaryOp};

const COMPUTED: [DType; 4] = [Bool, I64, F32, F64];

pub(super) fn all() -> Vec<Sample> {
    let mut samples = vec![one_point(), merged_arithmetic(F32), merged_arithmetic(F64), merged_arithmetic(I64)];
    samples.extend(COMPUTED.into_iter().flat_map(|dtype| [unary_operations(dtype), binary_operations(dtype)]));
    // Near its zeros, only the absolute error of `lgamma` is small.
    samples.extend([F32, F64].map(|dtype| of_awkward_values(dtype, &[UnaryOp::Lgamma], 1.0)));
    samples.extend(COMPUTED.map(conversions));
    samples.extend([quotients_and_roots(F32), quotients_and_roots(F64), half_arithmetic(F16), half_arithmetic(BF16)]);
    samples.extend(DType::ALL.map(strided_copies));
    samples.extend([bias_gelu(3, 768), bias_gelu(7, 301), bias_gelu(300, 3), bias_gelu(0, 5)]);
    samples.extend([bias_gelu(5, 68), bias_gelu(4, 0), transpose(37, 70), stencil(9)].map(Sample::sized_at_run_time));
    samples.extend([transpose(70, 37), stencil(20), swing(1), swing(64), swing(1027), padded(6, 45), mixed_views()]);
    samples.extend([embedding(F32, 5, 300, 11), embedding(BF16, 40, 3, 11), embedding(F32, 9, 20, 7)]);
    samples.extend([gather(F32, 700, 50), gather(F16, 33, 50), gather(I32, 700, 49), flattened_transpose(7, 9, 63)]);
    // Positions that are consecutive, in runs that start anywhere, transposed, repeated, and beyond 32 bits.
    let words = [(0, [301, 1]), (3, [1001, 1]), (1, [1, 7]), (2, [5, 0]), ((1 << 34) - 500, [301, 1])];
    samples.extend(words.map(|(first, steps)| random_words([7, 301], first, steps)));
    samples
}

/// Ordinary values, and those at the edges of each operation and dtype.
fn awkward_values(dtype: DType) -> Vec<Scalar> {
    let integers = [0, 1, 2, 3, 7, 63, 64, 127, 128, 256, 40_000, (1 << 24) + 1, 1 << 31, (1 << 53) + 1, i64::MAX];
    let small = [0.0, 1e-40, 1e-20, 1e-6, 0.1, 0.5, 0.625, 0.9, 1.0, 1.5, 2.0, 2.5, 3.0, 3.9, 12.0, 88.5, 100.0];
    let large = [300.7, 1e4, 65_520.0, 1e6, 1e8, 1e19, 3e38, f64::INFINITY];
    match dtype.computed_as() {
        ScalarType::Bool => vec![Scalar::Bool(false), Scalar::Bool(true)],
        ScalarType::I64 => integers.into_iter().flat_map(|x| [x, -x]).chain([i64::MIN]).map(Scalar::I64).collect(),
        ScalarType::F32 | ScalarType::F64 => {
            small.into_iter().chain(large).flat_map(|x| [x, -x]).chain([f64::NAN]).map(Scalar::F64).collect()
        }
    }
}

fn unary_operations(dtype: DType) -> Sample {
    let ops = Vec::from_iter(UnaryOp::ALL.iter().copied().filter(|op| *op != UnaryOp::Lgamma));
    of_awkward_values(dtype, &ops, 0.0)
}

fn of_awkward_values(dtype: DType, ops: &[UnaryOp], magnitude: f64) -> Sample {
    let values = awkward_values(dtype);
    let mut b = Builder::new(format!("unary operations on {dtype}"), Form::Map, &[values.len() as i64]);
    let x = b.load_values(dtype, &values, &[1]);
    for &op in ops.iter().filter(|op| op.accepts(dtype.computed_as())) {
        let y = b.unary(op, x);
        b.store(dtype, &[1], y);
    }
    b.finish(magnitude)
}

fn binary_operations(dtype: DType) -> Sample {
    let values = awkward_values(dtype);
    let count = values.len() as i64;
    let mut b = Builder::new(format!("binary operations on {dtype}"), Form::Map, &[count, count]);
    let (x, y) = (b.load_values(dtype, &values, &[1, 0]), b.load_values(dtype, &values, &[0, 1]));
    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(dtype.computed_as())) {
        let z = b.binary(op, x, y);
        b.store(if op.is_comparison() { Bool } else { dtype }, &[count, 1], z);
    }
    let condition = b.load(Bool, &[count, 1]);
    let chosen = b.node(Node::Select(condition, x, y));
    b.store(dtype, &[count, 1], chosen);
    b.finish(0.0)
}

fn conversions(from: DType) -> Sample {
    let values = awkward_values(from);
    let mut b = Builder::new(format!("conversions from {from}"), Form::Map, &[values.len() as i64]);
    let x = b.load_values(from, &values, &[1]);
    for to in DType::ALL {
        let cast = if to.computed_as() == from.computed_as() { x } else { b.node(Node::Cast(to.computed_as(), x)) };
        b.store(to, &[1], cast);
        if to.is_narrow() {
            let narrowed = b.node(Node::Narrow(to, cast));
            b.store(to.computed_as().dtype(), &[1], narrowed);
        }
    }
    b.finish_exact()
}

fn strided_copies(dtype: DType) -> Sample {
    let mut b = Builder::new(format!("strided copies of {dtype}"), Form::Map, &[3, 41]);
    for (from, to) in [([41, 1], [-100, 2]), ([1, -3], [43, 1]), ([1, 0], [41, -1]), ([0, 0], [41, 1])] {
        let x = b.load(dtype, &from);
        b.store(dtype, &to, x);
    }
    b.finish(0.0)
}

fn one_point() -> Sample {
    let mut b = Builder::new("one point", Form::Map, &[]);
    for value in [Scalar::Bool(true), Scalar::I64(-5 << 40), Scalar::F32(1.5), Scalar::F64(0.1)] {
        let (dtype, position) = (value.ty().dtype(), b.number(value));
        let (condition, x, number) = (b.load(Bool, &[]), b.load(dtype, &[]), b.node(Node::Number(position)));
        let chosen = b.node(Node::Select(condition, x, number));
        b.store(dtype, &[], chosen);
        b.store(dtype, &[], number);
    }
    b.finish(0.0)
}

/// Pairs of operations that a back end may merge into one step. Each operand in turn is uniform.
fn merged_arithmetic(dtype: DType) -> Sample {
    let mut b = Builder::new(format!("merged arithmetic on {dtype}"), Form::Map, &[290]);
    let (x, y, uniform) = (b.load(dtype, &[1]), b.load(dtype, &[1]), b.load(dtype, &[0]));
    for (inner, [p, q, r]) in [(Mul, [x, y, x]), (Mul, [uniform, y, x]), (Add, [x, uniform, y]), (Sub, [x, y, uniform])]
    {
        for (op, inner_first) in [(Add, false), (Sub, true), (Sub, false), (Mul, true)] {
            let first = b.binary(inner, p, q);
            let z = if inner_first { b.binary(op, first, r) } else { b.binary(op, r, first) };
            b.store(dtype, &[1], z);
        }
    }
    b.finish_exact()
}

/// Division and square roots of awkward values, which reciprocals and estimates would get wrong in the last bit.
fn quotients_and_roots(dtype: DType) -> Sample {
    let values = awkward_values(dtype);
    let count = values.len() as i64;
    let mut b = Builder::new(format!("quotients and roots of {dtype}"), Form::Map, &[count, count]);
    let (x, y) = (b.load_values(dtype, &values, &[1, 0]), b.load_values(dtype, &values, &[0, 1]));
    let root = b.unary(UnaryOp::Sqrt, y);
    for z in [b.binary(Div, y, x), b.with_constant(Div, y, 3.0), b.binary(Div, x, root), root] {
        b.store(dtype, &[count, 1], z);
    }
    b.finish_exact()
}

/// `(x * y + x) / y` on halves, rounded after each operation.
fn half_arithmetic(dtype: DType) -> Sample {
    let values = awkward_values(dtype);
    let count = values.len() as i64;
    let mut b = Builder::new(format!("arithmetic on {dtype}"), Form::Map, &[count, count]);
    let (x, y) = (b.load_values(dtype, &values, &[1, 0]), b.load_values(dtype, &values, &[0, 1]));
    let z = [(Mul, y), (Add, x), (Div, y)].into_iter().fold(x, |z, (op, operand)| {
        let wide = b.binary(op, z, operand);
        b.node(Node::Narrow(dtype, wide))
    });
    b.store(F32, &[count, 1], z);
    b.finish_exact()
}

/// The tanh approximation of GELU, on f32.
pub(super) fn gelu(b: &mut Builder, x: NodeId) -> NodeId {
    let square = b.binary(Mul, x, x);
    let cube = b.binary(Mul, square, x);
    let scaled_cube = b.with_constant(Mul, cube, 0.044_715);
    let sum = b.binary(Add, x, scaled_cube);
    let argument = b.with_constant(Mul, sum, 0.797_884_56);
    let tanh = b.unary(UnaryOp::Tanh, argument);
    let (gate, half) = (b.with_constant(Add, tanh, 1.0), b.with_constant(Mul, x, 0.5));
    b.binary(Mul, half, gate)
}

pub fn bias_gelu(rows: i64, columns: i64) -> Sample {
    let mut b = Builder::new("bias and gelu", Form::Map, &[rows, columns]);
    let (x, gain, bias) = (b.load(F32, &[columns, 1]), b.load(F32, &[0, 1]), b.load(F32, &[0, 1]));
    let scaled = b.binary(Mul, x, gain);
    let shifted = b.binary(Add, scaled, bias);
    let y = gelu(&mut b, shifted);
    b.store(F32, &[columns, 1], y);
    b.finish(1.0)
}

pub fn transpose(rows: i64, columns: i64) -> Sample {
    let mut b = Builder::new("transpose", Form::Map, &[rows, columns]);
    let x = b.load(F32, &[1, rows]);
    b.store(F32, &[columns, 1], x);
    b.finish(0.0)
}

/// The mean of four neighbours, stored with gaps between its rows.
pub fn stencil(side: i64) -> Sample {
    let mut b = Builder::new("stencil", Form::Map, &[side - 2, side - 2]);
    let grid = b.random_input(F32, side * side);
    let neighbours = [1, side, side + 2, 2 * side + 1].map(|offset| b.load_from(grid, offset, &[side, 1], None, None));
    let sum = neighbours[1..].iter().fold(neighbours[0], |sum, x| b.binary(Add, sum, *x));
    let mean = b.with_constant(Mul, sum, 0.25);
    b.store(F32, &[side, 1], mean);
    b.finish_exact()
}

/// Two updates in place, each of which reads what the other overwrites.
pub fn swing(count: i64) -> Sample {
    let mut b = Builder::new("updates in place", Form::Map, &[count]);
    let (x, v) = (b.load(F32, &[1]), b.load(F32, &[1]));
    let sine = b.unary(UnaryOp::Sin, x);
    let pull = b.with_constant(Mul, sine, 0.1);
    let new_v = b.binary(Sub, v, pull);
    let step = b.with_constant(Mul, v, 0.1);
    let new_x = b.binary(Add, x, step);
    b.overwrite(v, new_v);
    b.overwrite(x, new_x);
    b.finish(1.0)
}

/// `0 <= position < limit`
pub(super) fn within(b: &mut Builder, position: NodeId, limit: i64) -> NodeId {
    let zero = b.constant(I64, 0.0);
    let (above, below) = (b.binary(Le, zero, position), b.with_constant(Lt, position, limit as f64));
    b.binary(And, above, below)
}

/// A matrix padded with two zeros on every side, and a larger one whose border of that width is masked off.
pub fn padded(rows: i64, columns: i64) -> Sample {
    let mut b = Builder::new("padding", Form::Map, &[rows + 4, columns + 4]);
    let (row, column) = (b.index(-2, &[1, 0]), b.index(-2, &[0, 1]));
    let (in_rows, in_columns) = (within(&mut b, row, rows), within(&mut b, column, columns));
    let (inside, matrix) = (b.binary(And, in_rows, in_columns), b.random_input(F32, rows * columns));
    let row_start = b.with_constant(Mul, row, columns as f64);
    let shift = b.binary(Add, row_start, column);
    let x = b.load_from(matrix, 0, &[0, 0], Some(shift), Some(inside));
    b.store(F32, &[columns + 4, 1], x);
    let larger = b.random_input(F32, (rows + 4) * (columns + 4));
    let masked = b.load_from(larger, 0, &[columns + 4, 1], None, Some(inside));
    b.store(F32, &[columns + 4, 1], masked);
    b.finish(0.0)
}

/// The first `count` elements of a flattened transpose, whose positions take a division.
pub fn flattened_transpose(rows: i64, columns: i64, count: i64) -> Sample {
    let mut b = Builder::new("flattened transpose", Form::Map, &[count]);
    let position = b.index(0, &[1]);
    let [column, row] = [FloorDiv, Mod].map(|op| b.with_constant(op, position, rows as f64));
    let row_start = b.with_constant(Mul, row, columns as f64);
    let (shift, matrix) = (b.binary(Add, row_start, column), b.random_input(F32, rows * columns));
    let x = b.load_from(matrix, 0, &[0], Some(shift), None);
    b.store(F32, &[1], x);
    b.finish(0.0)
}

fn mixed_views() -> Sample {
    let mut b = Builder::new("mixed views", Form::Map, &[2, 3, 5, 4]);
    let index = b.index(1 << 33, &[7, -5, 0, 1 << 32]);
    let terms = [[60, 20, 4, 1], [1, 2, 6, 30], [0, -1, 0, 0], [0, 0, 1, 1]].map(|strides| b.load(I64, &strides));
    let sum = terms.into_iter().fold(index, |sum, term| b.binary(Add, sum, term));
    b.store(I64, &[60, 4, 12, 1], sum);
    b.finish(0.0)
}

/// Loads positions in `0..range` and checks them against `limit`. Returns them and whether they pass.
fn checked_positions(b: &mut Builder, count: i64, range: i64, limit: i64, strides: &[i64]) -> (NodeId, NodeId) {
    let positions: Vec<Scalar> = (0..count).map(|i| Scalar::I64(i * 7 % range)).collect();
    let position = b.load_values(I64, &positions, strides);
    let (valid, limit) = (within(b, position, limit), b.constant(I64, limit as f64));
    b.check(valid, [position, limit]);
    (position, valid)
}

/// Looks up rows of a table. With fewer than 11 of them, a check fails.
pub fn embedding(dtype: DType, tokens: i64, width: i64, table_rows: i64) -> Sample {
    let mut b = Builder::new(format!("embedding in {table_rows} rows of {dtype}"), Form::Map, &[tokens, width]);
    let (token, valid) = checked_positions(&mut b, tokens, 11, table_rows, &[1, 0]);
    let (shift, table) = (b.with_constant(Mul, token, width as f64), b.random_input(dtype, table_rows * width));
    let x = b.load_from(table, 0, &[0, 1], Some(shift), Some(valid));
    b.store(dtype, &[width, 1], x);
    b.finish(0.0)
}

/// Looks up single elements. With fewer than 50 of them, a check fails.
pub fn gather(dtype: DType, count: i64, table_size: i64) -> Sample {
    let mut b = Builder::new(format!("gather from {table_size} of {dtype}"), Form::Map, &[count]);
    let (position, valid) = checked_positions(&mut b, count, 50, table_size, &[1]);
    let table = b.random_input(dtype, table_size);
    let x = b.load_from(table, 0, &[0], Some(position), Some(valid));
    b.store(dtype, &[1], x);
    b.finish(0.0)
}

/// Random words for a matrix, from position `first` on, with these steps along its rows and columns.
pub fn random_words([rows, columns]: [i64; 2], first: i64, steps: [i64; 2]) -> Sample {
    let mut b = Builder::new("random words", Form::Map, &[rows, columns]);
    let [key, call] = [-12_345_678_901, (1 << 40) + 3].map(|number| {
        let number = b.number(Scalar::I64(number));
        b.node(Node::Number(number))
    });
    let position = b.index(first, &steps);
    let word = b.node(Node::RandomWord(position, key, call));
    b.store(I64, &[columns, 1], word);
    b.finish_exact()
}
