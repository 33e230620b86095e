//! Streams an operand that is too large for the GPU: a product or a reduction of it becomes a loop over slices,
//! which are cut along the dimension that is outermost in host memory (loop tiling).
//!
//! Before:
//! ```text
//! %1 = view %table[i1, i0] : f32[512, 8192] @cuda(0)        # %table is f32[8192, 512] @cpu
//! %2 = contract %h, %1 : f32[4, 8192] @cuda(0)
//! ```
//! After:
//! ```text
//! %2 = for 32 iterations, carrying zeros {
//!     %5 = view %1[i1, i0 + 256*%i] : f32[256, 512] @cuda(0)
//!     %6 = view %5[i1, i0] : f32[512, 256] @cuda(0)
//!     yield (update %4[i0, i1 + 256*%i] with (contract %h, %6))
//! }
//! ```
//! If the operation reduces over that dimension, the slices' results are combined. The operand's sizes have to be
//! constants.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use tl_kernels::{BinaryOp, DType, ReduceOp};
use tl_runtime::device::DeviceId;
use tl_runtime::plan::PIECE_BYTES;

use super::replacements::Replacements;
use super::survey::{Survey, shares_data};
use super::{Pass, Settings, dce};
use crate::ir::{
    Coordinate, Emitter, Function, Instruction, Op, Primitive, Reduce, Size, Stage, Term, Value, Values, Window,
};

pub const PASS: Pass = Pass { name: "stream", run, produces: Stage::Placed };

fn run(function: &mut Function, settings: &Settings) {
    let (Function { values, body, .. }, budget) = (&mut *function, settings.budget());
    if budget == i64::MAX {
        return;
    }
    let survey = Survey::new(values, body);
    let (mut layouts, mut replacements) = (Layouts::default(), Replacements::default());
    for &instruction in &survey.instructions {
        layouts.note(instruction, values);
        if let Some(tiling) = Tiling::of(instruction, &layouts, &survey, values, budget) {
            let site = values.tensor(instruction.results[0]).placement;
            let result = instruction.results[0];
            replacements.add(values, instruction, |builder| {
                let whole = tiling.emit(&Emitter::new(builder, instruction.span, site), instruction);
                // Slices that are read again stay on the GPU while there is room.
                let reread = tiling.slices.take().into_iter().filter(|&(_, base)| survey.repeats(result, base) > 1.0);
                let count = (tiling.extent / tiling.step).cast_unsigned();
                reread.for_each(|(slice, _)| builder.values[slice].remark.stack_items = Some(count));
                whole
            });
        }
    }
    // Work on the whole operand is dead now, but would still bring it to the GPU.
    if replacements.apply(body) {
        dce::remove(function);
    }
}

/// How a tensor's elements lie in the host memory that they are read or computed from.
#[derive(Clone)]
struct Layout {
    base: Value,
    /// For each axis, how far apart its elements are, which only has to rank the axes. It is 0 only where the tensor is
    /// the same all along the axis.
    strides: Vec<i64>,
    /// The bytes that have to travel, and how many elements those make, not counting broadcasts.
    bytes: i64,
    elements: i64,
    /// The codes and the scales, if it is a matrix of quantized weights or its transpose.
    quantized: Option<[Value; 2]>,
}

#[derive(Default)]
struct Layouts(HashMap<Value, Layout>);

impl Layouts {
    fn get(&self, tensor: Value, values: &Values) -> Option<Layout> {
        let ty = values[tensor].ty.as_tensor()?;
        self.0.get(&tensor).cloned().or_else(|| {
            let bytes = ty.bytes().as_constant().filter(|_| ty.device() == DeviceId::Cpu)?;
            Layout::dense(tensor, bytes, &ty.shape)
        })
    }

    /// Follows data through views, and through the elementwise work on a GPU that the `sink` pass does slice by slice.
    fn note(&mut self, instruction: &Instruction, values: &Values) {
        let Instruction { op, operands, results, .. } = instruction;
        let layout = match op {
            Op::Primitive(map @ Primitive::Map(_)) if values.device(results[0]) != DeviceId::Cpu => {
                let layouts = operands.iter().filter_map(|&operand| self.get(operand, values));
                let largest = layouts.max_by_key(|layout| layout.bytes).filter(|_| !map.properties().may_fail);
                // Another operand may vary where this one is a broadcast.
                largest.zip(values.tensor(results[0]).element_count().as_constant()).map(|(layout, elements)| Layout {
                    strides: layout.strides.iter().map(|&stride| stride.max(1)).collect(),
                    elements,
                    quantized: None,
                    ..layout
                })
            }
            Op::Primitive(Primitive::Dequantize) => self.of_weights([operands[0], operands[1]], results[0], values),
            _ if shares_data(instruction, values) => {
                self.get(operands[0], values).and_then(|source| source.through(op, &values.tensor(results[0]).shape))
            }
            _ => None,
        };
        self.0.extend(layout.map(|layout| (results[0], layout)));
    }

    fn of_weights(&self, parts @ [codes, _]: [Value; 2], weights: Value, values: &Values) -> Option<Layout> {
        let (codes, shape) = (self.get(codes, values)?, &values.tensor(weights).shape);
        let layout = Layout::dense(codes.base, codes.bytes, shape)?;
        matches!(&shape[..], [rows, _] if !rows.is(1)).then_some(Layout { quantized: Some(parts), ..layout })
    }
}

impl Layout {
    fn dense(base: Value, bytes: i64, shape: &[Size]) -> Option<Self> {
        let elements = shape.iter().product::<Size>().as_constant().filter(|&elements| elements > 0)?;
        let mut stride = elements;
        let strides = shape.iter().map(|size| stride.checked_div(size.as_constant()?).inspect(|&next| stride = next));
        Some(Self { base, strides: strides.collect::<Option<_>>()?, bytes, elements, quantized: None })
    }

    fn through(self, op: &Op, shape: &[Size]) -> Option<Self> {
        let Some(window) = op.view_window() else {
            return if op.is_view() { Self::dense(self.base, self.bytes, shape) } else { Some(self) };
        };
        let mut strides = vec![0_i64; shape.len()];
        for (coordinate, stride) in window.0.iter().zip(&self.strides) {
            for (axis, step) in &coordinate.steps {
                strides[*axis] =
                    strides[*axis].checked_add(step.as_constant()?.checked_mul(*stride)?.checked_abs()?)?;
            }
        }
        let moving = shape.iter().zip(&strides).filter(|(_, stride)| **stride > 0).map(|(size, _)| size);
        let elements = moving.product::<Size>().as_constant()?;
        let share = (elements as f64 / self.elements.max(1) as f64).min(1.0);
        let is_whole = |coordinate: &Coordinate| (0..2).any(|axis| *coordinate == Coordinate::along(axis));
        let quantized =
            self.quantized.filter(|_| shape.len() == 2 && elements == self.elements && window.0.iter().all(is_whole));
        Some(Self { base: self.base, strides, bytes: (self.bytes as f64 * share) as i64, elements, quantized })
    }
}

/// How an operation is cut into slices.
struct Tiling {
    layouts: Vec<Option<Layout>>,
    /// The axis of each operand that is cut, if it has one.
    axes: Vec<Option<usize>>,
    merge: Merge,
    extent: i64,
    step: i64,
    /// The views of host memory that have been emitted, each with its base.
    slices: RefCell<Vec<(Value, Value)>>,
}

/// How the slices' results make the whole result.
#[derive(Clone, Copy, PartialEq)]
enum Merge {
    Along(usize),
    With(BinaryOp),
}

/// How to cut `op` so that operand `side`, which has this rank, is cut along `axis`.
fn cut(op: &Primitive, side: usize, rank: usize, axis: usize) -> Option<(Vec<Option<usize>>, Merge)> {
    if let Primitive::Reduce(Reduce { op, dimensions }) = op {
        let merge = match (dimensions.binary_search(&axis), op) {
            (Err(reduced_before), _) => Merge::Along(axis - reduced_before),
            (_, ReduceOp::Sum) => Merge::With(BinaryOp::Add),
            (_, ReduceOp::Prod) => Merge::With(BinaryOp::Mul),
            (_, ReduceOp::Min) => Merge::With(BinaryOp::Min),
            (_, ReduceOp::Max) => Merge::With(BinaryOp::Max),
            (_, ReduceOp::ArgMin | ReduceOp::ArgMax) => return None,
        };
        return Some((vec![Some(axis)], merge));
    }
    let (rows, columns) = (rank - 2, rank - 1);
    Some(match side {
        _ if axis < rows => (vec![Some(axis); 2], Merge::Along(axis)),
        0 if axis == rows => (vec![Some(rows), None], Merge::Along(rows)),
        1 if axis == columns => (vec![None, Some(columns)], Merge::Along(columns)),
        _ => (vec![Some(columns), Some(rows)], Merge::With(BinaryOp::Add)),
    })
}

impl Tiling {
    fn of(reader: &Instruction, known: &Layouts, survey: &Survey, values: &Values, budget: i64) -> Option<Self> {
        let op = reader.op.as_primitive()?;
        // A reduction that is cut no longer fuses with the work around it, so that is the last resort.
        let max_bytes = match op {
            Primitive::Contract => budget / 2,
            Primitive::Reduce(_) => budget,
            _ => return None,
        };
        let result = Some(reader.results[0]).filter(|&result| values.device(result) != DeviceId::Cpu)?;
        let layouts: Vec<_> = reader.operands.iter().map(|&operand| known.get(operand, values)).collect();
        let sides = layouts.iter().enumerate().filter_map(|(side, layout)| Some((side, layout.as_ref()?)));
        let (side, layout) = sides.max_by_key(|(_, layout)| layout.bytes).filter(|(_, it)| it.bytes > max_bytes)?;
        let shape = &values.tensor(reader.operands[side]).shape;
        let axis = (0..shape.len()).filter(|&axis| !shape[axis].is(1)).max_by_key(|&axis| layout.strides[axis])?;
        let (axes, merge) = cut(op, side, shape.len(), axis)?;
        // The `chunk` pass does better with rows that are read once, or that make a large result: it takes the work
        // that follows into its loop.
        let is_large = values.tensor(result).bytes().as_constant().is_some_and(|bytes| bytes > budget / 4);
        let is_read_once = survey.repeats(result, layout.base) <= 1.0;
        let is_left_to_chunk = match merge {
            Merge::Along(0) => is_large || is_read_once || *op != Primitive::Contract,
            Merge::Along(_) => is_large,
            Merge::With(_) => false,
        };
        if side == 0 && is_left_to_chunk {
            return None;
        }
        let extent = shape[axis].as_constant()?;
        let row_bytes = (layout.bytes / extent.max(1)).max(1);
        let step = ((PIECE_BYTES as i64).min(budget / 16) / row_bytes).max(1);
        // A multiple of 128 gives kernels whole tiles.
        let step = if step > 128 { step / 128 * 128 } else { step };
        (step < extent).then_some(Self { layouts, axes, merge, extent, step, slices: RefCell::default() })
    }

    /// Emits the loop, and the operation once more for the rows that are left over.
    fn emit(&self, emitter: &Emitter, reader: &Instruction) -> Value {
        let ty = emitter.term(reader.results[0]).ty();
        // Sums of halves are kept in f32, as they are inside one kernel.
        let widens = matches!(self.merge, Merge::With(_)) && ty.dtype.is_narrow();
        let dtype = if widens { ty.dtype.computed_as().dtype() } else { ty.dtype };
        let add_slice = |total, start: Size, count: i64| {
            let slice = |(side, &operand)| {
                let slice = self.slice(side, emitter.term(operand), &start, count);
                if widens { slice.cast(dtype).value } else { slice.value }
            };
            let operands: Vec<Value> = reader.operands.iter().enumerate().map(slice).collect();
            let part = |shape: &[Size]| emitter.tensor(reader.op.clone(), &operands, dtype, shape);
            match self.merge {
                Merge::With(op) => Term::binary(total, op, part(&ty.shape)),
                Merge::Along(axis) => {
                    let (mut shape, mut window) = (ty.shape.clone(), Window::identity(ty.rank()));
                    (shape[axis], window.0[axis]) = (count.into(), Coordinate::slice(axis, start, 1.into()));
                    Term::update(total, window, part(&shape))
                }
            }
        };
        let first = match &reader.op {
            // The reduction of no rows is the operation's identity.
            Op::Primitive(Primitive::Reduce(Reduce { op, .. })) if matches!(self.merge, Merge::With(_)) => {
                let nothing = emitter.full(0.0, dtype, &[Size::ZERO]).reduce(*op, &[0]);
                nothing.view(Window(Vec::new()), &ty.shape)
            }
            _ => emitter.full(0.0, dtype, &ty.shape),
        };
        let (slices, rest) = (self.extent / self.step, self.extent % self.step);
        let total = first.fold(&slices.into(), |slice, total| add_slice(total, &slice * &self.step.into(), self.step));
        let total = if rest > 0 { add_slice(total, (self.extent - rest).into(), rest) } else { total };
        total.cast(ty.dtype).value
    }

    /// A slice of an operand. One from the CPU is first viewed as it lies there, since that view is what travels.
    fn slice<'e, 'a>(&self, side: usize, operand: Term<'e, 'a>, start: &Size, count: i64) -> Term<'e, 'a> {
        let Some(cut) = self.axes[side] else { return operand };
        let Some(Layout { base, strides, quantized, .. }) = &self.layouts[side] else {
            return operand.narrowed(cut, start, count);
        };
        let mut shape = operand.shape();
        shape[cut] = count.into();
        if let Some(parts) = quantized.filter(|_| strides[cut] > 1) {
            let rows = |part| operand.emitter.term(part).narrowed(0, start, count);
            let (parts, stored) = (parts.map(|part| rows(part).value), [count.into(), shape.swap_remove(1 - cut)]);
            self.slices.borrow_mut().extend(parts.map(|part| (part, *base)));
            return operand.emitter.tensor(Primitive::Dequantize, &parts, DType::F32, &stored).moved(0, cut);
        }
        let mut order: Vec<usize> = (0..shape.len()).filter(|&axis| strides[axis] > 0).collect();
        order.sort_by_key(|&axis| Reverse(strides[axis]));
        let coordinate = |axis: usize| match order.iter().position(|&other| other == axis) {
            Some(place) => Coordinate::slice(place, if axis == cut { start.clone() } else { Size::ZERO }, 1.into()),
            None => Coordinate::fixed(Size::ZERO),
        };
        let stored: Vec<Size> = order.iter().map(|&axis| shape[axis].clone()).collect();
        let slice = operand.view(Window((0..shape.len()).map(coordinate).collect()), &stored);
        self.slices.borrow_mut().push((slice.value, *base));
        slice.view(Window(order.into_iter().map(Coordinate::along).collect()), &shape)
    }
}
