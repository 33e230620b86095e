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

#[cfg(test)]
mod tests {
    use std::fs;

    use tl_kernels::{BinaryOp, DType, ReduceOp};
    use tl_runtime::device::DeviceId;
    use tl_runtime::host::HostOp;
    use tl_runtime::value::{Constant, Kind};
    use tl_runtime::{GpuPolicy, Machine};

    use super::*;
    use crate::ir::{Builder, Elementwise, Program, Value, verify};
    use crate::lower::lower;
    use crate::passes::{PIPELINE, Settings};
    use crate::source::{Sources, Span};

    /// Prints four random words, their order, and what two scatters by that order make of a scan.
    fn program(span: Span) -> Program {
        let mut b = Builder::default();
        let tensor = |dtype, shape: &[i64]| {
            let shape = shape.iter().copied().map(Size::from).collect();
            Type::Tensor(TensorType { dtype, shape, placement: Placement::Unplaced })
        };
        let draw = vec![b.values.add(Type::INT), b.values.add(Type::INT)];
        b.push(Instruction::new(Op::Host(HostOp::AdvanceRng), Vec::new(), draw.clone(), span));
        let mut emit = |op, operands: &[Value], ty| b.emit(op, operands.to_vec(), ty, span);
        let bits = emit(Op::RandomBits, &draw, tensor(DType::I32, &[4]));
        let order = emit(Op::Sort { descending: false }, &[bits], tensor(DType::I64, &[4]));
        let one = emit(Op::Host(HostOp::Constant(Constant::Int(1))), &[], Type::INT);
        let ones = emit(Op::Fill, &[one], tensor(DType::F16, &[4, 1]));
        let counts = emit(Op::Scan(ReduceOp::Sum, 0), &[ones], tensor(DType::F16, &[4, 1]));
        let ranks = emit(Op::Scatter { adds: false }, &[ones, order, counts], tensor(DType::F16, &[4, 1]));
        let doubled = emit(Op::Map(Elementwise::Binary(BinaryOp::Add)), &[ranks, ranks], tensor(DType::F16, &[4, 1]));
        let sums = emit(Op::Scatter { adds: true }, &[doubled, order, doubled], tensor(DType::F16, &[4, 1]));
        let shown = [bits, order, ones, ranks, sums].map(|x| emit(Op::Host(HostOp::Show), &[x], Type::Host(Kind::Str)));
        b.push(Instruction::new(Op::Host(HostOp::Print), shown.to_vec(), Vec::new(), span));
        b.finish()
    }

    #[test]
    fn routines_run_and_leave_a_target_that_is_still_needed() {
        for default_device in [DeviceId::Cpu, DeviceId::Cuda(0)] {
            let mut sources = Sources::default();
            let mut program = program(Span::new(sources.add("test", "x"), 0..1));
            for pass in PIPELINE {
                (pass.run)(&mut program, &Settings { default_device, overlaps: true, gpu_memory: None });
                verify(&program, pass.produces).unwrap();
            }
            let (plan, output) = (lower(&program, &sources).plan, tempfile::NamedTempFile::new().unwrap());
            let mut machine = Machine::new(GpuPolicy::Off, 1, Box::new(output.reopen().unwrap()));
            assert!(machine.open_gpus(&plan).and_then(|_| machine.run(&plan, tl_runtime::timing::Timing::Off)).is_ok());
            // The words are the published ones for a key and a counter of 0: 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
            let expected = [
                "[1713891541, -513161843, -1135104948, -1694442536]",
                "[3, 2, 1, 0]",
                "[[1.0], [1.0], [1.0], [1.0]]",
                "[[4.0], [3.0], [2.0], [1.0]]",
                "[[10.0], [10.0], [10.0], [10.0]]",
            ];
            assert_eq!(fs::read_to_string(output).unwrap(), expected.concat());
        }
    }
}
