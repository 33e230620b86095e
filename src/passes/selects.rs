//! Turns a GPU's concatenation of two equal parts into a select, which fusion can compute inside its reader. A rotary
//! embedding is then one launch, and not four.
//!
//! Before:
//! ```text
//! %3 = update %zeros[i0, i1] with %1 : f32[8, 64] @cuda(0)
//! %4 = update %3[i0, i1 + 32] with %2 : f32[8, 64] @cuda(0)
//! ```
//! After:
//! ```text
//! %7 = select %is_first, (view %1[i0, i2]), (view %2[i0, i2]) : f32[8, 2, 32] @cuda(0)
//! %4 = reshape %7 : f32[8, 64] @cuda(0)
//! ```
//! Each point reads both parts, which costs a GPU less than the launches do. It would cost the CPU more.

use tl_kernels::DType;
use tl_runtime::device::DeviceId;

use super::replacements::Replacements;
use super::survey::Survey;
use super::{Pass, Settings};
use crate::ir::{
    Coordinate, Emitter, Function, Instruction, Iota, Op, Primitive, Size, Stage, Update, Value, Values, Window,
};

pub const PASS: Pass = Pass { name: "selects", run, produces: Stage::Local };

fn run(function: &mut Function, _: &Settings) {
    let Function { values, body, .. } = function;
    let (survey, mut replacements) = (Survey::new(values, body), Replacements::default());
    for &update in &survey.instructions {
        let Some((axis, parts)) = halves(update, &survey, values) else { continue };
        let (mut shape, site) = (values.tensor(parts[0]).shape.clone(), values.tensor(update.results[0]).placement);
        shape.insert(axis, Size::from(2));
        replacements.add(values, update, |builder| {
            let emitter = Emitter::new(builder, update.span, site);
            let [first, second] = parts.map(|part| emitter.term(part).spread(&[axis], &shape));
            first.only_if(emitter.tensor(Iota(axis), &[], DType::I64, &shape).is_below(&Size::from(1)), second).value
        });
    }
    replacements.apply(body);
}

/// If `last` ends the concatenation of two equal parts on a GPU: its axis, and the parts.
fn halves(last: &Instruction, survey: &Survey, values: &Values) -> Option<(usize, [Value; 2])> {
    let window = |update: &Instruction| match &update.op {
        Op::Primitive(Primitive::Update(Update(window))) => Some(window.clone()),
        _ => None,
    };
    let axis = window(last)?.0.iter().position(|coordinate| !coordinate.offset.is(0))?;
    let first = survey.definition(last.operands[0])?;
    let (whole, mut expected) = (values.tensor(last.results[0]), window(first)?);
    let (parts, mut half) = ([first, last].map(|update| update.operands[1]), whole.shape.clone());
    half[axis] = Size::from(half[axis].as_constant().filter(|size| size % 2 == 0)? / 2);
    let starts_whole = expected == Window::identity(whole.rank());
    expected.0[axis] = Coordinate::slice(axis, half[axis].clone(), Size::from(1));
    (starts_whole
        && window(last)? == expected
        && whole.device() != DeviceId::Cpu
        && parts.iter().all(|&part| values.tensor(part).shape == half)
        && survey.definition(first.operands[0])?.op == Op::Primitive(Primitive::Fill))
    .then_some((axis, parts))
}
