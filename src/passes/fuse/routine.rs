//! Writes a primitive that is never fused as a kernel of its own, and the instruction that launches it.

use tl_kernels::{Dim, Kernel, Routine, ScalarType};

use super::emit::dim;
use crate::ir::{
    Destination, Instruction, Launch, Placement, RoutineCall, Schedule, Size, TensorType, Type, Values, routine_rules,
};

/// Emits the routine's launch. `register` adds the kernel to the function's list, and gives its position.
pub fn emit(
    routine: Routine,
    instruction: Instruction,
    values: &mut Values,
    register: impl FnOnce(Kernel) -> usize,
) -> Instruction {
    let Instruction { operands, mut results, span, .. } = instruction;
    let RoutineCall { dtype, extents, inputs: mut operands, target } =
        routine_rules(&routine).lower(&operands, values.tensor(results[0]), values);
    let mut destinations = vec![target.map_or(Destination::Fresh, |_| Destination::Into(operands.len()))];
    operands.extend(target);
    for (work_dtype, multiple) in routine.work_space(dtype) {
        let input = values.tensor(operands[0]);
        let is_used = input.placement != Placement::CPU || routine.sorts_on_cpu(dtype);
        let shape = vec![if is_used { &input.element_count() * &Size::from(multiple) } else { Size::ZERO }];
        results.push(values.add(Type::Tensor(TensorType { dtype: work_dtype, shape, placement: input.placement })));
        destinations.push(Destination::Fresh);
    }
    let mut numbers = Vec::new();
    let axes: Vec<Dim> = extents.iter().map(|extent| dim(&mut numbers, extent)).collect();
    let kernel = register(routine.kernel(dtype, axes, vec![ScalarType::I64; numbers.len()]));
    let launch = Launch { kernel, numbers, destinations, checks: Vec::new(), spans: vec![span], main_span: span };
    Instruction::schedule(Schedule::Launch(Box::new(launch)), operands, results, span)
}
