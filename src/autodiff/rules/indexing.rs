//! The VJPs of gathers and scatters. That of a gather is a scatter-add, and that of a scatter is a gather.

use tl_kernels::{BinaryOp, DType};

use crate::autodiff::activity::Activity;
use crate::autodiff::emit::Term;
use crate::ir::{Op, Pick, Size, Value};

pub fn gather<'e, 'a>(
    picks: &[Pick],
    wraps: bool,
    operands: &[Value],
    g: Term<'e, 'a>,
    so_far: Option<Value>,
    activity: &Activity,
) -> Term<'e, 'a> {
    let (emitter, source) = (g.emitter, g.emitter.term(operands[0]));
    let (source_shape, shape) = (source.shape(), g.shape());
    // Trailing dimensions that the gather copies whole, as an embedding does, form rows. The scatter then needs one
    // position for each row, and not one for each element.
    let is_copied = |&(dimension, axis): &(usize, usize)| {
        picks[dimension] == Pick::Axis(axis)
            && !picks[..dimension].contains(&Pick::Axis(axis))
            && source_shape[dimension] == shape[axis]
            && !shape[axis].is(0)
            && operands[1..].iter().all(|&index| activity.is_broadcast_along(index, axis))
    };
    let copied = (0..picks.len()).rev().zip((0..shape.len()).rev()).take_while(is_copied).count();
    let ((table, row), picked) = (source_shape.split_at(picks.len() - copied), &shape[..shape.len() - copied]);

    // Each index is viewed again without those axes. Slicing them off would fail where one is empty at run time.
    let indices = operands[1..].iter().map(|&index| match activity.as_view(index) {
        Some((beneath, window)) => emitter.term(*beneath).view(window.clone(), picked).value,
        None => index,
    });
    // Gathering the positions checks and wraps the indices just as gathering the elements did.
    let operands: Vec<Value> = [emitter.positions(table).value].into_iter().chain(indices).collect();
    let positions =
        emitter.tensor(Op::Gather { picks: picks[..table.len()].to_vec(), wraps }, &operands, DType::I64, picked);

    let [rows, count, width] = [table, picked, row].map(|sizes| sizes.iter().product::<Size>());
    let total = so_far.map_or_else(|| source.zeros_like(), |total| emitter.term(total)).reshape(&[rows, width.clone()]);
    scatter(true, total, positions.reshape(std::slice::from_ref(&count)), g.reshape(&[count, width]))
        .reshape(&source_shape)
}

pub fn scatter_target<'e, 'a>(adds: bool, operands: &[Value], g: Term<'e, 'a>) -> Term<'e, 'a> {
    if adds { g } else { scatter(false, g, g.emitter.term(operands[1]), g.emitter.term(operands[2]).zeros_like()) }
}

/// A row that was skipped, or that a later one overwrote, gets zeros.
pub fn scatter_values<'e, 'a>(
    adds: bool,
    positions: Term<'e, 'a>,
    values: Term<'e, 'a>,
    g: Term<'e, 'a>,
) -> Term<'e, 'a> {
    let (emitter, rows, count) = (g.emitter, g.shape().swap_remove(0), values.shape().swap_remove(0));
    let is_inside = positions.is_above(-1.0) & positions.is_below(&rows);
    let inside = positions.only_if(is_inside, 0.0);
    let look_up = |table: Term<'e, 'a>, shape: &[Size]| {
        let op = Op::Gather { picks: vec![Pick::Operand(1), Pick::Axis(1)], wraps: false };
        emitter.tensor(op, &[table.value, inside.spread(&[1], shape).value], table.ty().dtype, shape)
    };
    let mut counts = is_inside;
    if !adds {
        let column = [count, Size::from(1)];
        let order = emitter.positions(&column);
        let last_writers = scatter(false, emitter.full(0.0, DType::I64, &[rows, Size::from(1)]), positions, order);
        counts = counts.binary(BinaryOp::And, look_up(last_writers, &column).equals(order).reshape(&column[..1]));
    }
    look_up(g, &values.shape()).only_if(counts.spread(&[1], &values.shape()), 0.0)
}

fn scatter<'e, 'a>(adds: bool, target: Term<'e, 'a>, positions: Term<'e, 'a>, values: Term<'e, 'a>) -> Term<'e, 'a> {
    target.alike(Op::Scatter { adds }, &[target.value, positions.value, values.value])
}
