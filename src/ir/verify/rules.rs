//! The type rule of each operation.

use std::collections::HashMap;

use tl_kernels::{DType, ReduceOp};
use tl_runtime::value::Kind;

use super::{Verdict, require};
use crate::ir::{
    Block, Destination, Elementwise, Instruction, Launch, Op, Pick, Placement, Program, Size, TensorType, Type, Value,
    Values, Window,
};

pub fn check(program: &Program, instruction: &Instruction) -> Verdict {
    let Instruction { op, operands, results, blocks, .. } = instruction;
    let values = &program.values;
    let types = |list: &[Value]| list.iter().map(|&value| &values[value].ty).collect::<Vec<_>>();
    let is_event = |ty: &&Type| matches!(ty, Type::Event(_));
    match (op, &types(operands)[..], &types(results)[..], &blocks[..]) {
        (Op::Host(_), _, _, []) | (Op::Yield | Op::Free, _, [], []) => Ok(()),
        (Op::Recall(_), [], [Type::Tensor(_)], []) | (Op::Keep, _, [], []) => Ok(()),
        (Op::Evaluate(_), [], [Type::Host(Kind::Int)], []) => Ok(()),
        (Op::If, [Type::Host(Kind::Bool)], _, [_, _]) => blocks.iter().try_for_each(|branch| {
            require(branch.parameters.is_empty(), "a branch has parameters")?;
            feeds(values, branch.yielded(), results)
        }),
        (Op::For, [Type::Host(Kind::Int), ..], _, [body]) => {
            let (iteration, carried) = body.parameters.split_first().ok_or("the iteration's number is missing")?;
            require(values[*iteration].ty == Type::INT, "the iteration's number is not an int")?;
            carries(values, instruction, body, carried)
        }
        (Op::While, [Type::Host(Kind::Bool), ..], _, [body]) => carries(values, instruction, body, &body.parameters),
        (Op::Timed, [Type::Host(Kind::Int)], [Type::Host(Kind::Float)], [_]) => Ok(()),
        (Op::Launch(launch), _, _, []) => fits_kernel(program, launch, instruction),
        (Op::Record(device, _), [], [Type::Event(recorder)], []) if device == recorder => Ok(()),
        (Op::Wait(..), [Type::Event(_)], [], []) | (Op::Shelf, [], [Type::Shelf(_)], []) => Ok(()),
        (Op::Fetch { .. }, [Type::Shelf(gpu), ..], [Type::Tensor(tensor)], [upload]) if tensor.device() == *gpu => {
            feeds(values, upload.yielded(), results)
        }
        (Op::SendAhead, [Type::Shelf(gpu)], [], [upload]) => match &types(upload.yielded())[..] {
            [Type::Tensor(tensor), ..] if tensor.device() == *gpu => Ok(()),
            _ => Err("what is sent ahead is not for the shelf's GPU".to_owned()),
        },
        (Op::Sync(_), events, [], []) if events.iter().all(is_event) => Ok(()),
        (_, operands, [Type::Tensor(result)], []) => makes_tensor(op, operands, result),
        _ => Err("the operands, results or blocks are of the wrong kind".to_owned()),
    }
}

/// Whether `sources` have the types of `targets`, where sizes that are targets themselves stand for their sources.
fn feeds(values: &Values, sources: &[Value], targets: &[Value]) -> Verdict {
    require(sources.len() == targets.len(), "the wrong number of values is passed on")?;
    let carried: HashMap<_, _> = targets.iter().zip(sources).collect();
    let is_carried = |size: &Size| size.symbols().any(|symbol| carried.contains_key(&symbol));
    let fits = |(source, target): (&Value, &Value)| match (&values[*source].ty, &values[*target].ty) {
        // What number a carried size is cannot be seen from its type.
        (Type::Tensor(a), Type::Tensor(b)) => {
            (a.dtype, a.placement, a.rank()) == (b.dtype, b.placement, b.rank())
                && a.shape.iter().zip(&b.shape).all(|(a, b)| a == b || is_carried(b))
        }
        (a, b) => a == b,
    };
    require(sources.iter().zip(targets).all(fits), "a value is passed on as another type")
}

fn carries(values: &Values, instruction: &Instruction, body: &Block, carried: &[Value]) -> Verdict {
    let (goes_on, next) = body.yielded().split_first().ok_or("the loop does not say whether it goes on")?;
    require(values[*goes_on].ty == Type::BOOL, "whether the loop goes on is not a bool")?;
    feeds(values, &instruction.operands[1..], carried)?;
    feeds(values, next, carried)?;
    feeds(values, carried, &instruction.results)
}

fn fits_kernel(program: &Program, launch: &Launch, instruction: &Instruction) -> Verdict {
    let kernel = program.kernels.get(launch.kernel).ok_or("there is no such kernel")?;
    let dtypes = |list: &[Value]| -> Option<Vec<DType>> {
        list.iter().map(|&value| Some(program.values[value].ty.as_tensor()?.dtype)).collect()
    };
    let operands = dtypes(&instruction.operands).ok_or("an operand is not a tensor")?;
    require(operands.starts_with(&kernel.inputs), "the operands are not the kernel's inputs")?;
    require(dtypes(&instruction.results).as_ref() == Some(&kernel.outputs), "the results are not its outputs")?;
    let counts = (launch.numbers.len(), launch.destinations.len(), launch.checks.len());
    require(counts == (kernel.numbers.len(), kernel.outputs.len(), kernel.checks.len()), "the counts differ")?;
    launch.destinations.iter().enumerate().try_for_each(|(output, destination)| match *destination {
        Destination::Fresh | Destination::Staging => Ok(()),
        Destination::Over(operand) | Destination::Into(operand) => {
            let count = |value: Value| program.values.tensor(value).element_count();
            let target = *instruction.operands.get(operand).ok_or("a destination is not an operand")?;
            require(count(target) == count(instruction.results[output]), "a destination has another size")?;
            let is_read = operand < kernel.inputs.len();
            require(!is_read || kernel.may_overwrite(operand, output), "an output would spoil an input")
        }
    })
}

fn makes_tensor(op: &Op, operands: &[&Type], result: &TensorType) -> Verdict {
    use Type::{Host, Tensor};
    let keeps = |source: &TensorType| source.dtype == result.dtype && source.shape == result.shape;
    let holds = match (op, operands) {
        (Op::Fill, [Host(kind)]) => kind.is_number(),
        (Op::Iota(axis), []) => *axis < result.rank() && result.dtype == DType::I64,
        (Op::Map(op), _) => maps(*op, operands, result),
        (Op::Reduce(op, dimensions), [Tensor(source)]) => {
            let kept = source.shape.iter().enumerate().filter(|(dimension, _)| !dimensions.contains(dimension));
            op.accepts(source.dtype.computed_as())
                && dimensions.is_sorted_by(|a, b| a < b)
                && dimensions.iter().all(|dimension| *dimension < source.rank())
                && kept.map(|(_, size)| size).eq(&result.shape)
                && result.dtype == if op.gives_position() { DType::I64 } else { source.dtype }
        }
        (Op::Contract, [Tensor(lhs), Tensor(rhs)]) => match (&result.shape[..], lhs.shape.last()) {
            ([batch @ .., m, n], Some(k)) => {
                result.dtype != DType::Bool
                    && [lhs, rhs].iter().all(|side| side.dtype == result.dtype)
                    && is_batch_of(lhs, batch, [m, k])
                    && is_batch_of(rhs, batch, [k, n])
            }
            _ => false,
        },
        (Op::Attention { .. }, [Tensor(query), Tensor(key), Tensor(value), Host(Kind::Float), mask @ ..]) => {
            attends([query, key, value], mask, result)
        }
        (Op::View(window), [Tensor(source)]) => source.dtype == result.dtype && shows(window, source, result),
        (Op::Reshape, [Tensor(source)]) => {
            let counts = source.element_count().as_constant().zip(result.element_count().as_constant());
            source.dtype == result.dtype && counts.is_none_or(|(before, after)| before == after)
        }
        (Op::Gather { picks, .. }, [Tensor(source), indices @ ..]) => {
            let is_index = |ty: &&Type| matches!(ty, Tensor(t) if t.dtype.is_integer() && t.shape == result.shape);
            let exists = |pick: &Pick| match *pick {
                Pick::Axis(axis) => axis < result.rank(),
                Pick::Operand(position) => (1..operands.len()).contains(&position),
            };
            (source.dtype, source.rank()) == (result.dtype, picks.len())
                && indices.iter().all(is_index)
                && picks.iter().all(exists)
        }
        (Op::Update(window), [Tensor(target), Tensor(value)]) => {
            keeps(target) && value.dtype == target.dtype && shows(window, target, value)
        }
        (Op::RandomBits, [Host(Kind::Int), Host(Kind::Int)]) => result.dtype == DType::I32,
        (Op::Scan(ReduceOp::Sum | ReduceOp::Prod, dimension), [Tensor(source)]) => {
            keeps(source) && *dimension < source.rank() && source.dtype != DType::Bool
        }
        (Op::Sort { .. }, [Tensor(source)]) => result.dtype == DType::I64 && source.shape == result.shape,
        (Op::Scatter { .. }, [Tensor(target), Tensor(positions), Tensor(rows)]) => {
            keeps(target) && scatters(target, positions, rows)
        }
        (Op::Copy | Op::Borrow | Op::Pin, [Tensor(source)]) => keeps(source),
        (Op::CopyAsync, [Tensor(source)]) => keeps(source) && source.placement != result.placement,
        (Op::Copy | Op::CopyAsync, [Tensor(chunk), Tensor(whole), Host(Kind::Int)]) => {
            whole == result && whole.placement == Placement::CPU && chunk.dtype == whole.dtype
        }
        (Op::Part(_), [Tensor(source)]) => source.dtype == result.dtype,
        (Op::Allocate, []) => true,
        _ => false,
    };
    if holds { Ok(()) } else { Err(format!("{operands:?} cannot give {result:?}")) }
}

fn maps(op: Elementwise, operands: &[&Type], result: &TensorType) -> bool {
    let fits = |ty: &&Type| match ty {
        Type::Tensor(tensor) => tensor.shape == result.shape,
        Type::Host(kind) => kind.is_number(),
        Type::Shelf(_) | Type::Event(_) => false,
    };
    let dtypes: Vec<Option<DType>> = operands.iter().map(|ty| Some(ty.as_tensor()?.dtype)).collect();
    let all_are = |dtypes: &[Option<DType>], dtype: DType| dtypes.iter().flatten().all(|found| *found == dtype);
    operands.iter().all(fits)
        && match (op, &dtypes[..]) {
            (Elementwise::Cast, [Some(_)]) => true,
            (Elementwise::Unary(op), [Some(dtype)]) => op.accepts(dtype.computed_as()) && result.dtype == *dtype,
            (Elementwise::Binary(op), [Some(dtype), _] | [_, Some(dtype)]) => {
                let gives = if op.is_comparison() { DType::Bool } else { *dtype };
                op.accepts(dtype.computed_as()) && all_are(&dtypes, *dtype) && result.dtype == gives
            }
            (Elementwise::Checked(_), [Some(DType::Bool), Some(dtype)]) => result.dtype == *dtype,
            (Elementwise::Select, [Some(DType::Bool), _, _]) => all_are(&dtypes[1..], result.dtype),
            _ => false,
        }
}

fn attends([query, key, value]: [&TensorType; 3], mask: &[&Type], result: &TensorType) -> bool {
    let ([batch @ .., queries, features], [.., keys, depth]) = (&result.shape[..], &key.shape[..]) else {
        return false;
    };
    let masks = |mask: &TensorType| !mask.dtype.is_integer() && is_batch_of(mask, batch, [queries, keys]);
    result.dtype.is_float()
        && [query, key, value].iter().all(|operand| operand.dtype == result.dtype)
        && is_batch_of(query, batch, [queries, depth])
        && is_batch_of(key, batch, [keys, depth])
        && is_batch_of(value, batch, [keys, features])
        && mask.len() <= 1
        && mask.iter().all(|mask| mask.as_tensor().is_some_and(masks))
}

fn scatters(target: &TensorType, positions: &TensorType, rows: &TensorType) -> bool {
    let ([_, width], [count]) = (&target.shape[..], &positions.shape[..]) else { return false };
    positions.dtype == DType::I64 && rows.dtype == target.dtype && is_batch_of(rows, &[], [count, width])
}

fn is_batch_of(tensor: &TensorType, batch: &[Size], matrix: [&Size; 2]) -> bool {
    tensor.shape.iter().eq(batch.iter().chain(matrix))
}

/// Whether the window leads from `view`'s axes to `source`'s dimensions, and stays inside where constants can tell.
fn shows(window: &Window, source: &TensorType, view: &TensorType) -> bool {
    let steps = || window.0.iter().flat_map(|coordinate| &coordinate.steps);
    if window.0.len() != source.rank() || steps().any(|(axis, _)| *axis >= view.rank()) {
        return false;
    }
    let surely_has_elements = view.element_count().as_constant().is_some_and(|count| count > 0);
    let leaves = |(coordinate, size): (&crate::ir::Coordinate, &Size)| {
        let (mut lowest, mut highest) = (coordinate.offset.as_constant()?, coordinate.offset.as_constant()?);
        for (axis, step) in &coordinate.steps {
            let reach = step.as_constant()?.checked_mul(view.shape[*axis].as_constant()? - 1)?;
            (lowest, highest) = (lowest.checked_add(reach.min(0))?, highest.checked_add(reach.max(0))?);
        }
        Some(lowest < 0 || highest >= size.as_constant()?)
    };
    !surely_has_elements || window.0.iter().zip(&source.shape).all(|dimension| leaves(dimension) != Some(true))
}
