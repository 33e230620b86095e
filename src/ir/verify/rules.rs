//! The type rule of each operation. A primitive's is in its own module.

use std::collections::HashMap;

use tl_kernels::DType;
use tl_runtime::value::Kind;

use super::{Verdict, require};
use crate::ir::{
    Block, Control, Destination, Function, Instruction, Launch, Op, Placement, Schedule, Size, TensorType, Transfer,
    Type, Value, Values,
};

const WRONG_KIND: &str = "the operands, results or blocks are of the wrong kind";

pub fn check(function: &Function, instruction: &Instruction) -> Verdict {
    let Instruction { op, operands, results, blocks, .. } = instruction;
    let (operands, results) = (&types(&function.values, operands)[..], &types(&function.values, results)[..]);
    let holds = match op {
        Op::Control(op) => return control(*op, &function.values, instruction),
        Op::Schedule(op) => return scheduled(op, function, instruction),
        Op::Primitive(op) => matches!(results, [Type::Tensor(result)] if op.rules().is_well_typed(operands, result)),
        Op::Host(_) => true,
        Op::Evaluate(_) => operands.is_empty() && results == [&Type::INT],
        Op::Transfer(Transfer::CopyInto) => copies_into(operands, results),
        Op::Transfer(Transfer::Copy) => copies(operands, results),
        Op::Transfer(Transfer::Place | Transfer::Borrow | Transfer::Pin) => {
            converts(operands, results, TensorType::is_like)
        }
        Op::Hint(_) => false,
    };
    require(blocks.is_empty(), WRONG_KIND)?;
    if holds { Ok(()) } else { Err(format!("{operands:?} cannot give {results:?}")) }
}

fn types<'a>(values: &'a Values, list: &[Value]) -> Vec<&'a Type> {
    list.iter().map(|&value| &values[value].ty).collect()
}

fn control(op: Control, values: &Values, instruction: &Instruction) -> Verdict {
    let Instruction { operands, results, blocks, .. } = instruction;
    match (op, &types(values, operands)[..], &types(values, results)[..], &blocks[..]) {
        (Control::If, [Type::Host(Kind::Bool)], _, [_, _]) => blocks.iter().try_for_each(|branch| {
            require(branch.parameters.is_empty(), "a branch has parameters")?;
            feeds(values, branch.yielded(), results)
        }),
        (Control::For, [Type::Host(Kind::Int), ..], _, [body]) => {
            let (iteration, carried) = body.parameters.split_first().ok_or("the iteration's number is missing")?;
            require(values[*iteration].ty == Type::INT, "the iteration's number is not an int")?;
            carries(values, instruction, body, carried)
        }
        (Control::While, [Type::Host(Kind::Bool), ..], _, [body]) => {
            carries(values, instruction, body, &body.parameters)
        }
        (Control::Timed, [Type::Host(Kind::Int)], [Type::Host(Kind::Float)], [_]) | (Control::Yield, _, [], []) => {
            Ok(())
        }
        _ => Err(WRONG_KIND.to_owned()),
    }
}

fn scheduled(op: &Schedule, function: &Function, instruction: &Instruction) -> Verdict {
    let (Instruction { operands, results, blocks, .. }, values) = (instruction, &function.values);
    let (operands, result_types) = (&types(values, operands)[..], &types(values, results)[..]);
    let holds = match (op, operands, result_types, &blocks[..]) {
        (Schedule::Launch(launch), _, _, []) => return fits_kernel(function, launch, instruction),
        (Schedule::Alias, _, _, []) => converts(operands, result_types, TensorType::may_reshape_to),
        (Schedule::Part(_), _, _, []) => converts(operands, result_types, |whole, part| whole.dtype == part.dtype),
        (Schedule::Allocate, [], [Type::Tensor(_)], []) | (Schedule::Free, _, [], []) => true,
        (Schedule::CacheSlot, [], [Type::CacheSlot(_)], []) => true,
        (Schedule::Fetch { .. }, [Type::CacheSlot(gpu), ..], [Type::Tensor(tensor)], [upload]) => {
            feeds(values, upload.yielded(), results)?;
            tensor.device() == *gpu
        }
        (Schedule::Prefetch, [Type::CacheSlot(gpu)], [], [upload]) => {
            matches!(&types(values, upload.yielded())[..], [Type::Tensor(tensor), ..] if tensor.device() == *gpu)
        }
        (Schedule::CopyAsync, _, _, []) => copies(operands, result_types),
        (Schedule::CopyIntoAsync, _, _, []) => copies_into(operands, result_types),
        (Schedule::Record(device, _), [], [Type::Event(recorder)], []) => device == recorder,
        (Schedule::Wait(..), [Type::Event(_)], [], []) => true,
        (Schedule::Sync(_), events, [], []) => events.iter().all(|ty| matches!(ty, Type::Event(_))),
        _ => false,
    };
    require(holds, WRONG_KIND)
}

/// Whether one tensor gives one tensor, and the two are `related`.
fn converts(operands: &[&Type], results: &[&Type], related: impl Fn(&TensorType, &TensorType) -> bool) -> bool {
    matches!((operands, results), ([Type::Tensor(source)], [Type::Tensor(result)]) if related(source, result))
}

fn copies(operands: &[&Type], results: &[&Type]) -> bool {
    converts(operands, results, |source, copy| source.is_like(copy) && source.placement != copy.placement)
}

fn copies_into(operands: &[&Type], results: &[&Type]) -> bool {
    let ([Type::Tensor(chunk), Type::Tensor(whole), Type::Host(Kind::Int)], [Type::Tensor(result)]) =
        (operands, results)
    else {
        return false;
    };
    whole == result && whole.placement == Placement::CPU && chunk.dtype == whole.dtype
}

/// Whether `sources` have the types of `targets`, where sizes that are targets themselves stand for their sources.
fn feeds(values: &Values, sources: &[Value], targets: &[Value]) -> Verdict {
    require(sources.len() == targets.len(), "the wrong number of values is passed on")?;
    let carried: HashMap<_, _> = targets.iter().zip(sources).collect();
    let is_carried = |size: &Size| size.symbols().any(|symbol| carried.contains_key(&symbol));
    let fits = |(source, target): (&Value, &Value)| match (&values[*source].ty, &values[*target].ty) {
        // A loop-carried size cannot be compared, since the type does not show its value.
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

fn fits_kernel(function: &Function, launch: &Launch, instruction: &Instruction) -> Verdict {
    let kernel = function.kernels.get(launch.kernel).ok_or("there is no such kernel")?;
    let dtypes = |list: &[Value]| -> Option<Vec<DType>> {
        list.iter().map(|&value| Some(function.values[value].ty.as_tensor()?.dtype)).collect()
    };
    let operands = dtypes(&instruction.operands).ok_or("an operand is not a tensor")?;
    require(operands.starts_with(&kernel.inputs), "the operands are not the kernel's inputs")?;
    require(dtypes(&instruction.results).as_ref() == Some(&kernel.outputs), "the results are not its outputs")?;
    let counts = (launch.numbers.len(), launch.destinations.len(), launch.checks.len());
    require(counts == (kernel.numbers.len(), kernel.outputs.len(), kernel.checks.len()), "the counts differ")?;
    launch.destinations.iter().enumerate().try_for_each(|(output, destination)| match *destination {
        Destination::Fresh | Destination::Staging => Ok(()),
        Destination::Over(operand) | Destination::Into(operand) => {
            let count = |value: Value| function.values.tensor(value).element_count();
            let target = *instruction.operands.get(operand).ok_or("a destination is not an operand")?;
            require(count(target) == count(instruction.results[output]), "a destination has another size")?;
            let is_read = operand < kernel.inputs.len();
            require(!is_read || kernel.may_overwrite(operand, output), "an output would spoil an input")
        }
    })
}
