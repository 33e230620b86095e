//! The operations on a `str[n]`.

use std::collections::HashMap;

use smallvec::smallvec;
use tl_kernels::DType;

use super::indexing::wrap;
use crate::value::HostValue::{Bool, Int, Str, Tensor};
use crate::value::{HostError, HostResults, HostTensor, HostValue, Kind, Strings};

named_operations! {
    /// Each comment starts with `operands -> result`. A negative index counts from the end.
    ListOp {
        /// `str... -> str[n]`
        Make "make_list",
        /// `str[n], str[m] -> str[n + m]`
        Extend "extend",
        /// `str[n] -> int`
        Len "count",
        /// `str[n], index: int -> str`
        Item "list_item",
        /// `str[n], start: int, length: int, step: int -> str[length]`. The positions are all in the list.
        Slice "sublist",
        /// `str[n], 1-d tensor -> str[m]`: the items at these indices, or where the n bools are true.
        Take "take",
        /// `str[n], str -> bool`
        Contains "contains",
    }
}

impl ListOp {
    pub(super) fn result_kind(self, operands: &[Kind]) -> Option<Kind> {
        use Kind::{Bool, Int, Str, Strings};
        match (self, operands) {
            (Self::Make, _) => operands.iter().all(|kind| *kind == Str).then_some(Strings),
            (Self::Extend, [Strings, Strings]) | (Self::Slice, [Strings, Int, Int, Int]) => Some(Strings),
            (Self::Len, [Strings]) => Some(Int),
            (Self::Item, [Strings, Int]) => Some(Str),
            (Self::Contains, [Strings, Str]) => Some(Bool),
            _ => None,
        }
    }

    /// `None` if it does not apply to such operands.
    pub(super) fn apply(self, operands: &[HostValue]) -> Result<Option<HostValue>, HostError> {
        if self == Self::Make {
            let texts = operands.iter().filter_map(|item| if let Str(text) = item { Some(text.clone()) } else { None });
            return Ok(Some(HostValue::Strings(Strings::collect(texts)?)));
        }
        let [HostValue::Strings(items), rest @ ..] = operands else { return Ok(None) };
        Ok(Some(match (self, rest) {
            (Self::Extend, [HostValue::Strings(more)]) => HostValue::Strings(items.extended(more)?),
            (Self::Len, []) => Int(items.len() as i64),
            (Self::Item, &[Int(index)]) => Str(items.get(wrap(index, items.len() as i64)? as usize).clone()),
            (Self::Slice, &[Int(start), Int(length), Int(step)]) => HostValue::Strings(match (length, step) {
                (1.., 1) => items.slice(start as usize..(start + length) as usize),
                _ => Strings::collect((0..length).map(|taken| items.get((start + taken * step) as usize).clone()))?,
            }),
            (Self::Take, [Tensor(chosen)]) => HostValue::Strings(take(items, chosen)?),
            (Self::Contains, [Str(wanted)]) => Bool(items.iter().any(|item| item == wanted)),
            _ => return Ok(None),
        }))
    }
}

fn take(items: &Strings, chosen: &HostTensor) -> Result<Strings, HostError> {
    if chosen.dtype == DType::Bool {
        return Strings::collect(items.iter().zip(chosen.data()).filter(|(_, is)| **is != 0).map(|(it, _)| it.clone()));
    }
    let item = |index: i64| Ok(items.get(wrap(index, items.len() as i64)? as usize).clone());
    Strings::collect(chosen.elements().filter_map(|index| index.as_int()).map(item).collect::<Result<Vec<_>, _>>()?)
}

/// The different items in the order of their code points, and each item's position among those.
pub(super) fn unique(items: &Strings) -> Result<HostResults, HostError> {
    let mut positions: HashMap<_, i64> = items.iter().map(|item| (item, 0)).collect();
    let mut sorted = Vec::from_iter(positions.keys().copied());
    sorted.sort_unstable();
    positions.extend(sorted.iter().copied().zip(0..));
    let inverse = HostTensor::of_ints(vec![items.len()], items.iter().map(|item| positions[item]));
    Ok(smallvec![HostValue::Strings(Strings::collect(sorted.into_iter().cloned())?), Tensor(inverse)])
}
