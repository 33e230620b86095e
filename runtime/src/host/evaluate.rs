//! The types and values of the operations that depend on their operands alone.

use tl_kernels::DType;

use super::characters::Indexes;
use super::{HostOp, indexing, tokens};
use crate::value::HostValue::{Bool, Float, Int, Str, Tensor};
use crate::value::{HostError, HostValue, Kind, Literal, show, to_json};

/// The kind that `op` gives for operands of these kinds, or `None` if it does not apply to them.
///
/// It is also `None` for an operation that needs a tensor, gives one, or gives nothing.
pub fn result_kind(op: &HostOp, operands: &[Kind]) -> Option<Kind> {
    use Kind::{Bool, Int, Str};
    match (op, operands) {
        (HostOp::Constant(constant), []) => Some(constant.kind()),
        (HostOp::Unary(op), &[operand]) => op.result_kind(operand),
        (HostOp::Binary(op), &[left, right]) => op.result_kind(left, right),
        (HostOp::Select, &[Bool, if_true, if_false]) => if_true.common(if_false),
        (HostOp::Pick, [Int, first, rest @ ..]) => rest.iter().try_fold(*first, |kind, other| kind.common(*other)),
        (HostOp::Lookup(table), [Int]) => Some(table.kind()),
        (HostOp::Find(table), &[item]) => (item == table.kind()).then_some(Int),
        (HostOp::CheckRange(_), &[number]) => number.is_number().then_some(number),
        (HostOp::Concat, _) => operands.iter().all(|kind| *kind == Str).then_some(Str),
        (HostOp::In, [Str, Str]) => Some(Bool),
        (HostOp::Show, [_]) => Some(Str),
        (HostOp::Format(spec), &[operand]) => spec.check(operand).ok().map(|()| Str),
        (HostOp::Text(op), _) => op.result_kind(operands),
        (HostOp::List(op), _) => op.result_kind(operands),
        (HostOp::ToJson(_), _) => Some(Str),
        (HostOp::Index | HostOp::SliceBound { .. } | HostOp::SliceLength { .. }, [Int, Int])
        | (HostOp::RangeLength, [Int, Int, Int]) => Some(Int),
        _ => None,
    }
}

/// The result of an operation that gives one value from its operands alone. The others need a [`Host`](super::Host).
pub fn evaluate(op: &HostOp, operands: &[HostValue]) -> Result<HostValue, HostError> {
    let result = match (op, operands) {
        (HostOp::Constant(constant), []) => Some(constant.clone().into()),
        (HostOp::Unary(op), [operand]) => op.apply(operand)?,
        (HostOp::Binary(op), [left, right]) => op.apply(left, right)?,
        (HostOp::Select, [Bool(condition), choices @ ..]) if choices.len() == 2 => {
            promoted(choices, usize::from(!condition))
        }
        (HostOp::Pick, [Int(index), choices @ ..]) => {
            promoted(choices, indexing::wrap(*index, choices.len() as i64)? as usize)
        }
        (HostOp::Lookup(table), [Int(index)]) => Some(table.get(*index)?),
        (HostOp::Find(table), [item]) => {
            item.to_constant().map(|item| Int(table.position(&item).map_or(-1, |position| position as i64)))
        }
        // As in PyTorch, a u8 may be written as a negative number.
        (HostOp::CheckRange(DType::U8), [number @ Int(-255..0)]) => Some(number.clone()),
        (HostOp::CheckRange(dtype), [number]) => Some(in_range(number, *dtype)?),

        (HostOp::Concat, _) | (HostOp::Show, [_]) => Some(Str(show::joined(operands)?.into())),
        (HostOp::Show, [Tensor(real), Tensor(imaginary)]) => Some(Str(show::complex(real, imaginary).into())),
        (HostOp::In, [Str(part), Str(whole)]) => Some(Bool(whole.contains(&**part))),
        (HostOp::Text(op), _) => op.apply(operands, &mut Indexes::default())?,
        (HostOp::List(op), _) => op.apply(operands)?,
        (HostOp::ToJson(outline), _) => Some(Str(to_json(&outline.filled(operands))?.into())),
        (HostOp::Format(spec), [value]) => Some(Str(spec.apply(value)?.into())),

        (HostOp::Index, &[Int(index), Int(size)]) => Some(Int(indexing::wrap(index, size)?)),
        (HostOp::SliceBound { backwards }, &[Int(bound), Int(size)]) => {
            Some(Int(indexing::slice_bound(bound, size, *backwards)))
        }
        (&HostOp::SliceLength { step }, &[Int(start), Int(stop)])
        | (HostOp::RangeLength, &[Int(start), Int(stop), Int(step)]) => {
            Some(Int(indexing::range_length(start, stop, step)?))
        }

        (HostOp::Item, [Tensor(tensor)]) => Some(tensor.item()?),
        (HostOp::Literal(literal), []) => Some(Tensor(literal.to_tensor())),
        (HostOp::Pack { dtype, shape }, _) => {
            Some(Tensor(Literal::from_numbers(*dtype, shape.clone(), operands)?.to_tensor()))
        }
        (HostOp::Decode(tokenizer), [Tensor(ids), Bool(skips), start @ ..]) => {
            let start = start.first().and_then(HostValue::as_int).map(|start| start as usize);
            Some(Str(tokens::decode(tokenizer, ids, *skips, start)?.into()))
        }
        (HostOp::Chat(template, outline), [Bool(adds_prompt), leaves @ ..]) => {
            Some(Str(template.render(&outline.filled(leaves), *adds_prompt)?.into()))
        }
        (HostOp::FromUtf8, [Tensor(bytes)]) => Some(Str(String::from_utf8_lossy(bytes.data()).into())),
        _ => None,
    };
    result.ok_or_else(|| does_not_apply(op, operands))
}

/// One of `choices`, as wide as the widest number among them, so that its kind does not depend on the choice.
fn promoted(choices: &[HostValue], position: usize) -> Option<HostValue> {
    let chosen = &choices[position];
    match choices.iter().try_fold(chosen.kind()?, |kind, other| kind.common(other.kind()?))? {
        Kind::Float => chosen.as_float().map(Float),
        Kind::Int => chosen.as_int().map(Int),
        Kind::Bool | Kind::Str | Kind::Strings => Some(chosen.clone()),
    }
}

fn in_range(number: &HostValue, dtype: DType) -> Result<HostValue, HostError> {
    let stored = Literal::from_numbers(dtype, Vec::new(), std::slice::from_ref(number))?.to_tensor().item()?;
    let [was_finite, is_finite] = [number, &stored].map(|it| it.as_float().is_some_and(f64::is_finite));
    if was_finite && !is_finite {
        let error = HostError::new(format!("a tensor of dtype {dtype} cannot hold {number}"));
        return Err(error.with_help("write `inf` or `-inf` if that is what you mean, or use a wider dtype"));
    }
    Ok(number.clone())
}

pub(super) fn does_not_apply(op: &HostOp, operands: &[HostValue]) -> HostError {
    let describe = |value: &HostValue| value.kind().map_or_else(|| "tensor".to_owned(), |kind| kind.to_string());
    let kinds: Vec<String> = operands.iter().map(describe).collect();
    HostError::new(format!("`{op}` does not apply to ({})", kinds.join(", ")))
}
