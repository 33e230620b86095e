//! Samples of [`Form::Contraction`].

use super::convolutions::Convolution;
use super::maps::{gelu, within};
use super::{Builder, Sample};
use crate::BinaryOp::Add;
use crate::DType::{self, BF16, F16, F32, F64, I8, I64, U8};
use crate::{Contraction, Dim, Form, Node, NodeId, Scalar};

pub(super) fn all() -> Vec<Sample> {
    let mut samples = Vec::new();
    for layout in [Layout::Plain, Layout::Transposed] {
        let sizes = [[1, 70, 133], [3, 37, 70], [35, 67, 19], [45, 1, 50], [1, 1, 300]];
        samples.extend(sizes.map(|sizes| linear(F32, layout, sizes)));
        samples.extend([linear(F16, layout, [1, 66, 40]), linear(BF16, layout, [9, 35, 21])]);
        samples.extend([[1, 64, 48], [16, 40, 24]].map(|sizes| linear(F32, layout, sizes).sized_at_run_time()));
    }
    samples.extend([[0, 4, 4], [3, 5, 0]].map(|sizes| linear(F32, Layout::Plain, sizes).sized_at_run_time()));
    samples.extend([[F32, F32], [F64, F64], [I64, I64], [I64, I8], [F16, BF16], [F64, F32]].map(batched));
    samples.extend([windows(40, 5, 3, 16), convolution(2, 7, 3, 5), outer_product(), checked_product()]);
    let strided = Convolution { stride: 2, ..Convolution::new(2, 20, [9, 9]) };
    samples.extend([Convolution::new(2, 20, [5, 5]), strided].map(Convolution::sample));
    for codes in [I8, U8] {
        let sizes = [[1, 37, 96], [3, 6, 1056], [20, 70, 64], [70, 40, 160]];
        samples.extend(sizes.map(|sizes| quantized([F32, codes, F16], sizes, [sizes[2], 1])));
        // As in a backward pass, and with views that cut across the groups.
        samples.extend([2, 60].map(|rows| quantized([F32, codes, F32], [rows, 96, 21], [1, 96])));
        samples.push(quantized([F32, codes, BF16], [2, 40, 50], [55, 1]).sized_at_run_time());
        samples.push(quantized([F64, codes, F64], [9, 11, 7], [-3, 35]));
    }
    samples.extend([Layout::Plain, Layout::Transposed].map(|layout| linear_of([BF16, BF16], layout, [21, 35, 46])));
    samples.push(infinite_halves());
    // A GPU runs the first three in one launch, and the others one by one.
    samples.extend([2, 20].map(|rows| {
        let members = [
            (Layout::Transposed, [rows, 40, 520]),
            (Layout::Plain, [rows, 72, 136]),
            (Layout::Transposed, [rows, 33, 64]),
        ];
        Sample::parallel(&members.map(|(layout, sizes)| linear(BF16, layout, sizes).dense_at_run_time()))
    }));
    samples
}

/// How a matrix of weights is stored.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// `[depth, columns]`
    Plain,
    /// `[columns, depth]`
    Transposed,
}

/// The axes of a contraction: batch, rows, columns and depth.
pub type Groups<'a> = [&'a [i64]; 4];

/// Starts a contraction in the type of its left operand, and returns its product node.
pub fn contraction(name: &str, groups: Groups, operands: [(DType, &[i64]); 2]) -> (Builder, NodeId) {
    let [batch, rows, _, depth] = groups;
    let mut b = Builder::new(format!("{name} of {operands:?} over {depth:?}"), Form::Map, &groups[..3].concat());
    let [lhs, rhs] = operands.map(|(dtype, strides)| b.operand(dtype, &groups.concat(), strides));
    let (depth, ty) = (depth.iter().copied().map(Dim::Const).collect(), operands[0].0.computed_as());
    b.set_form(Form::Contraction(Contraction { batch: batch.len(), rows: rows.len(), depth, lhs, rhs, ty }));
    let product = b.node(Node::Product);
    (b, product)
}

/// `residual += gelu(x @ weights + bias)`. As in a compiled program, an axis of extent 1 is left out.
pub fn linear(weights: DType, layout: Layout, sizes: [i64; 3]) -> Sample {
    linear_of([F32, weights], layout, sizes)
}

/// As [`linear`], with this dtype for everything but the weights.
pub fn linear_of([dtype, weights]: [DType; 2], layout: Layout, [rows, columns, depth]: [i64; 3]) -> Sample {
    let kept = |strides: &[i64]| -> Vec<i64> {
        strides.iter().zip([rows, columns, 0]).filter(|(_, extent)| *extent != 1).map(|(stride, _)| *stride).collect()
    };
    let group = |extent: i64| if extent == 1 { Vec::new() } else { vec![extent] };
    let weight_strides = match layout {
        Layout::Plain => [0, 1, columns],
        Layout::Transposed => [0, depth, 1],
    };
    let operands = [(dtype, &kept(&[depth, 0, 1])[..]), (weights, &kept(&weight_strides)[..])];
    let (mut b, product) = contraction("linear", [&[], &group(rows), &group(columns), &[depth]], operands);
    let (bias, residual) = (b.load(dtype, &kept(&[0, 1])), b.load(dtype, &kept(&[columns, 1])));
    let biased = b.binary(Add, product, bias);
    let activated = gelu(&mut b, biased);
    let y = b.binary(Add, residual, activated);
    b.overwrite(residual, y);
    b.finish(depth as f64 * if weights.is_float() { 0.25 } else { 25.0 } + 2.0)
}

/// A matrix of the first dtype, times weights whose codes and scales have the others. `steps` lead to the next column
/// of those, and along the depth.
pub fn quantized([dtype, codes, scales]: [DType; 3], [rows, columns, depth]: [i64; 3], steps: [i64; 2]) -> Sample {
    let mut b =
        Builder::new(format!("{dtype} times {codes} codes at {steps:?} over {depth}"), Form::Map, &[rows, columns]);
    let lhs = b.operand(dtype, &[rows, columns, depth], &[depth, 0, 1]);
    let rhs = b.quantized([codes, scales], &[rows, columns, depth], &[0, steps[0], steps[1]]);
    let ty = dtype.computed_as();
    b.set_form(Form::Contraction(Contraction { batch: 0, rows: 1, depth: vec![Dim::Const(depth)], lhs, rhs, ty }));
    let product = b.node(Node::Product);
    b.store(dtype, &[columns, 1], product);
    b.finish(depth as f64 * if codes == I8 { 16.0 } else { 1.0 })
}

/// Two bf16s that are read as one f32 make a NaN if the second is infinite, and that must not be quietened.
fn infinite_halves() -> Sample {
    let operands = [(BF16, &[64, 0, 1][..]), (BF16, &[0, 64, 1][..])];
    let (mut b, product) = contraction("infinities", [&[], &[20], &[24], &[64]], operands);
    b.store(F32, &[24, 1], product);
    let mut sample = b.finish(16.0);
    BF16.write(Scalar::F32(f32::INFINITY), &mut sample.inputs[1][2..]);
    sample
}

/// `residual += x @ weights + bias` in two batches, whose epilogue only adds.
pub fn added([rows, columns, depth]: [i64; 3]) -> Sample {
    let operands = [(F32, &[rows * depth, depth, 0, 1][..]), (F32, &[0, 0, 1, columns][..])];
    let (mut b, product) = contraction("added", [&[2], &[rows], &[columns], &[depth]], operands);
    let (bias, residual) = (b.load(F32, &[columns, 0, 1]), b.load(F32, &[rows * columns, columns, 1]));
    let biased = b.binary(Add, product, bias);
    let y = b.binary(Add, residual, biased);
    b.overwrite(residual, y);
    b.finish(depth as f64 / 4.0 + 2.0)
}

/// A transposed left operand, a right one shared by part of the batch, and a transposed result.
fn batched([lhs, rhs]: [DType; 2]) -> Sample {
    let operands = [(lhs, &[297, 99, 1, 0, 9][..]), (rhs, &[0, 198, 0, 1, -18][..])];
    let (mut b, product) = contraction("batches", [&[2, 3], &[9], &[18], &[11]], operands);
    b.store(lhs, &[486, 162, 1, 9], product);
    b.finish(4.0)
}

/// Overlapping windows of a series, against transposed weights.
pub fn windows(count: i64, length: i64, channels: i64, features: i64) -> Sample {
    let depth = length * channels;
    let operands = [(F32, &[channels, 0, 1][..]), (F32, &[0, depth, 1][..])];
    let (mut b, product) = contraction("windows", [&[], &[count], &[features], &[depth]], operands);
    b.store(F32, &[features, 1], product);
    b.finish(depth as f64 / 4.0)
}

/// A 3 by 3 convolution, whose rows and depth have three axes each.
pub fn convolution(images: i64, side: i64, channels: i64, filters: i64) -> Sample {
    let (area, out) = (side * side, side - 2);
    let image_strides = [channels * area, side, 1, 0, area, side, 1];
    let operands = [(F32, &image_strides[..]), (F32, &[0, 0, 0, channels * 9, 9, 3, 1][..])];
    let (mut b, product) =
        contraction("convolution", [&[], &[images, out, out], &[filters], &[channels, 3, 3]], operands);
    b.store(F32, &[filters * out * out, out, 1, out * out], product);
    b.finish(channels as f64 * 3.0)
}

/// No depth axis, and two column axes.
fn outer_product() -> Sample {
    let (mut b, product) = contraction("outer", [&[], &[7], &[3, 5], &[]], [(F32, &[1, 0, 0]), (F32, &[0, 1, 3])]);
    b.store(F32, &[15, 5, 1], product);
    b.finish(0.0)
}

/// An epilogue with a position, a failing check and two outputs.
fn checked_product() -> Sample {
    let (mut b, product) = contraction("checked", [&[], &[5], &[6], &[4]], [(I64, &[4, 0, 1]), (I64, &[0, 1, 6])]);
    let position = b.index(0, &[6, 1]);
    let (valid, sum) = (within(&mut b, position, 29), b.binary(Add, product, position));
    b.check(valid, [position, product]);
    b.store(I64, &[6, 1], sum);
    b.store(I8, &[1, 5], product);
    b.finish(0.0)
}
