//! Loop fusion of a large scatter on the CPU with the gathers and the elementwise work that make its rows. They are made
//! a slice at a time, which stays in the cache until it is scattered.
//!
//! Before:
//! ```text
//! %3 = gather %x[%sources, i1] : f32[524288, 64] @cpu
//! %4 = scatter %zeros[%targets] adding %3 : f32[50000, 64] @cpu
//! ```
//! After:
//! ```text
//! %4 = for 256 iterations, carrying %zeros {
//!     %7 = gather %x[(view %sources[i0 + 2048*%i, i1]), i1] : f32[2048, 64] @cpu
//!     yield (scatter %6[(view %targets[i0 + 2048*%i])] adding %7)
//! }
//! ```

use tl_kernels::Routine;
use tl_runtime::device::DeviceId;

use super::replacements::Replacements;
use super::survey::Survey;
use super::{Pass, Settings, dce};
use crate::ir::{Emitter, Function, Gather, Instruction, Op, Pick, Placement, Primitive, Size, Stage};
use crate::ir::{Term, Value, Values};

pub const PASS: Pass = Pass { name: "scatters", run, produces: Stage::Local };

/// Rows that take fewer bytes than this stay in the last cache anyway.
const MIN_BYTES: i64 = 8 << 20;
const SLICE_BYTES: i64 = 512 << 10;
/// The longest chain of operations that is moved.
const MAX_DEPTH: usize = 32;

fn run(function: &mut Function, _: &Settings) {
    let Function { values, body, .. } = function;
    let (survey, mut replacements) = (Survey::new(values, body), Replacements::default());
    for &scatter @ Instruction { op, operands, span, .. } in &survey.instructions {
        let Some([count, step]) = slicing(scatter, &survey, values) else { continue };
        replacements.add(values, scatter, |builder| {
            let emitter = Emitter::new(builder, *span, Placement::CPU);
            let add_slice = |target, start: Size, rows: i64| {
                let slice = |operand| slice(emitter.term(operand), &survey, &start, rows, MAX_DEPTH).value;
                Term::alike(target, op.clone(), &[target.value, slice(operands[1]), slice(operands[2])])
            };
            let (target, rest) = (emitter.term(operands[0]), count % step);
            let most =
                target.fold(&(count / step).into(), |slice, target| add_slice(target, &slice * &step.into(), step));
            if rest > 0 { add_slice(most, (count - rest).into(), rest) } else { most }.value
        });
    }
    if replacements.apply(body) {
        dce::remove(function);
    }
}

/// How many rows a scatter has, and how many go into one slice, if it is to be cut.
fn slicing(Instruction { op, operands, .. }: &Instruction, survey: &Survey, values: &Values) -> Option<[i64; 2]> {
    let Op::Primitive(Primitive::Routine(routine @ Routine::Scatter(_))) = op else { return None };
    let rows = values.tensor(operands[2]);
    let (bytes, count) = (rows.bytes().as_constant()?, rows.shape[0].as_constant()?);
    // A scatter that sorts rounds each sum once, which slices would not.
    let pays = rows.device() == DeviceId::Cpu && bytes >= MIN_BYTES && !routine.sorts_on_cpu(rows.dtype);
    let step = (SLICE_BYTES / (bytes / count.max(1)).max(1)).max(1);
    (pays && step < count && by_rows(operands[2], survey).is_some()).then_some([count, step])
}

/// The operation that makes `tensor`, if nothing else needs its result and it can make some rows alone.
fn by_rows<'a>(tensor: Value, survey: &Survey<'a>) -> Option<&'a Instruction> {
    let [reader] = survey.readers(tensor) else { return None };
    let is_near = survey.nest(*reader.results.first()?).innermost == survey.nest(tensor).innermost;
    survey.definition(tensor).filter(|maker| match &maker.op {
        Op::Primitive(Primitive::Map(_)) => is_near,
        Op::Primitive(Primitive::Gather(Gather { picks, .. })) => is_near && !picks.contains(&Pick::Axis(0)),
        _ => false,
    })
}

/// Emits `rows` rows of a tensor from `start` on.
fn slice<'e, 'a>(whole: Term<'e, 'a>, survey: &Survey, start: &Size, rows: i64, depth: usize) -> Term<'e, 'a> {
    let Some(Instruction { op, operands, span, .. }) = by_rows(whole.value, survey).filter(|_| depth > 0) else {
        return whole.narrowed(0, start, rows);
    };
    let (emitter, has_table) = (whole.emitter, matches!(op, Op::Primitive(Primitive::Gather(_))));
    let part = |(position, &operand): (usize, &Value)| match emitter.is_tensor(operand) && !(has_table && position == 0)
    {
        true => slice(emitter.term(operand), survey, start, rows, depth - 1).value,
        false => operand,
    };
    let (operands, shape) =
        (Vec::from_iter(operands.iter().enumerate().map(part)), [&[rows.into()], &whole.shape()[1..]].concat());
    emitter.tensor_at(*span, op.clone(), &operands, whole.ty().dtype, &shape)
}
