//! Writes a primitive that is never fused as a kernel of its own, and the instruction that launches it.

use tl_kernels::{Dim, Kernel, Routine, ScalarType};

use super::emit::dim;
use crate::ir::{Argument, Destination, Instruction, Launch, Op, Placement, Size, TensorType, Type, Values};

/// `register` gives the kernel its place in the program's list.
pub fn emit(instruction: Instruction, values: &mut Values, register: impl FnOnce(Kernel) -> usize) -> Instruction {
    let (routine, extents) = describe(&instruction, values);
    let Instruction { mut operands, mut results, span, .. } = instruction;
    let (mut numbers, mut destinations) = (Vec::new(), vec![Destination::Fresh]);
    let dtype = values.tensor(if routine == Routine::RandomBits { results[0] } else { operands[0] }).dtype;
    match routine {
        Routine::RandomBits => numbers.extend(operands.drain(..).map(|int| Argument::Number(int, ScalarType::I64))),
        Routine::Scatter { .. } => {
            // The target is not an input, so it goes last.
            operands.rotate_left(1);
            destinations[0] = Destination::Into(operands.len() - 1);
        }
        Routine::Scan(_) | Routine::Sort { .. } => {}
    }
    for (work_dtype, multiple) in routine.work_space(dtype) {
        let input = values.tensor(operands[0]);
        let is_used = input.placement != Placement::CPU || routine.sorts_on_cpu(dtype);
        let shape = vec![if is_used { &input.element_count() * &Size::from(multiple) } else { Size::ZERO }];
        results.push(values.add(Type::Tensor(TensorType { dtype: work_dtype, shape, placement: input.placement })));
        destinations.push(Destination::Fresh);
    }
    let axes: Vec<Dim> = extents.iter().map(|extent| dim(&mut numbers, extent)).collect();
    let kernel = register(routine.kernel(dtype, axes, vec![ScalarType::I64; numbers.len()]));
    let launch = Launch { kernel, numbers, destinations, checks: Vec::new(), spans: vec![span] };
    Instruction::new(Op::Launch(Box::new(launch)), operands, results, span)
}

/// The routine, and the extents of its kernel's axes.
fn describe(Instruction { op, operands, results, .. }: &Instruction, values: &Values) -> (Routine, Vec<Size>) {
    let shape = &values.tensor(results[0]).shape[..];
    let (routine, groups) = match *op {
        Op::RandomBits => (Routine::RandomBits, vec![shape]),
        Op::Scan(op, along) => (Routine::Scan(op), vec![&shape[..along], &shape[along..=along], &shape[along + 1..]]),
        Op::Sort { descending } => {
            let (rows, row) = shape.split_at(shape.len().saturating_sub(1));
            (Routine::Sort { descending }, vec![rows, row])
        }
        Op::Scatter { adds } => {
            (Routine::Scatter { adds }, vec![&shape[..1], &values.tensor(operands[1]).shape, &shape[1..]])
        }
        _ => unreachable!("{op:?} is not a routine"),
    };
    (routine, groups.into_iter().map(|sizes| sizes.iter().product()).collect())
}
