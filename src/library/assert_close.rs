//! `assert_close`, over two trees of one structure.

use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};
use crate::ir::Op;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![assert_close];

fn assert_close(cx: &mut Context, [a, b, rtol, atol]: &[Value; 4]) -> Result<Value> {
    let tolerances = [tolerance(cx, rtol, "`rtol`")?, tolerance(cx, atol, "`atol`")?];
    compare(cx, "", [a, b], &tolerances)?;
    cx.effects += 1;
    Ok(Value::None)
}

fn tolerance(cx: &mut Context, value: &Value, role: &str) -> Result<Value> {
    let value = cx.expect_kind(value, Kind::Float, role)?;
    let is_valid = cx.arithmetic(BinaryOp::Ge, &value, &Value::Int(0))?;
    cx.require(&is_valid, &format!("{role} must be 0 or more, but is {{}}"), std::slice::from_ref(&value))?;
    Ok(value)
}

/// Compares two subtrees. `label` is their path from the roots, as in `.layers[0]`.
fn compare(cx: &mut Context, label: &str, [a, b]: [&Value; 2], tolerances: &[Value; 2]) -> Result<()> {
    if let Some(pairs) = a.paired_with(b) {
        let steps: Vec<String> = match a {
            Value::Record(fields) => fields.keys().map(|key| format!("{label}.{key}")).collect(),
            Value::Complex(z) => z.named().map(|(key, _)| format!("{label}.{key}")).collect(),
            _ => (0..pairs.len()).map(|at| format!("{label}[{at}]")).collect(),
        };
        return steps.iter().zip(pairs).try_for_each(|(label, pair)| compare(cx, label, pair.into(), tolerances));
    }
    let label = label.trim_start_matches('.');
    let shapes =
        [a, b].map(|leaf| leaf.as_tensor().map(|tensor| &tensor.shape[..]).or(leaf.is_number().then_some(&[])));
    // Sizes that are not constants are compared when the program runs.
    let may_agree = matches!(shapes, [Some(a), Some(b)] if a.len() == b.len()
        && a.iter().zip(b).all(|(a, b)| a == b || a.as_constant().is_none() || b.as_constant().is_none()));
    if !may_agree {
        let place = if label.is_empty() { String::new() } else { format!(" at `{label}`") };
        return Err(cx.complaint(format!("cannot compare {} with {}{place}", cx.describe(a), cx.describe(b))));
    }
    let operands = [a, b].into_iter().chain(tolerances).map(|value| cx.operand(value)).collect();
    cx.push(Op::Host(HostOp::AssertClose(label.into())), operands, Vec::new());
    Ok(())
}
