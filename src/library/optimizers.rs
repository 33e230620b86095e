//! The intrinsics of the module `optim`. It does this work for each of a model's many parameters, and in tl that would
//! take hundreds of steps of evaluation each time.

use tl_kernels::DType;

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};
use crate::syntax::tree::BinaryOp;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![is_trained, upcast_leaves, in_dtype_of, check_counterpart];

/// Whether an optimizer updates this leaf of the parameters.
fn is_trained(cx: &mut Context, [leaf]: &[Value; 1]) -> Result<Value> {
    trains(cx, leaf).map(Value::Bool)
}

fn trains(cx: &Context, leaf: &Value) -> Result<bool> {
    match leaf {
        Value::Tensor(tensor) => Ok(tensor.dtype.is_float()),
        _ if leaf.is_number() => Ok(leaf.type_name() != "bool"),
        _ => Err(cx.needs("only tensors and numbers", leaf)),
    }
}

/// Casts the half-precision tensors in a tree to f32.
fn upcast_leaves(cx: &mut Context, [tree]: &[Value; 1]) -> Result<Value> {
    match (tree, tree.parts()) {
        (Value::Tensor(half), _) if half.dtype.is_half() => cx.cast(half, DType::F32).map(Value::Tensor),
        (_, Some(parts)) => {
            let parts = parts.into_iter().map(|part| upcast_leaves(cx, std::array::from_ref(part)));
            Ok(tree.with_parts(parts.collect::<Result<_>>()?))
        }
        (leaf, None) => Ok(leaf.clone()),
    }
}

/// Casts `value` to the dtype of `leaf`, if both are tensors.
fn in_dtype_of(cx: &mut Context, [leaf, value]: &[Value; 2]) -> Result<Value> {
    let (Value::Tensor(leaf), Value::Tensor(tensor)) = (leaf, value) else { return Ok(value.clone()) };
    let cast = cx.cast(tensor, leaf.dtype)?;
    Ok(Value::Tensor(cx.unchanged(&cast)))
}

/// Checks that `other`, the tree called `name`, has the structure and the shapes of `params`.
fn check_counterpart(cx: &mut Context, [params, other, name]: &[Value; 3]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "a name")?;
    compare(cx, params, other, &name, &String::new).map(|()| Value::None)
}

/// Compares the parts at `path` in the two trees.
fn compare(cx: &mut Context, part: &Value, other: &Value, name: &str, path: &dyn Fn() -> String) -> Result<()> {
    let subject = || format!("needs `{name}` to match `params`, but `{name}{}`", path());
    let differs = |cx: &Context| {
        cx.complaint(format!("{} is {} and `params{}` is {}", subject(), cx.describe(other), path(), cx.describe(part)))
    };
    if matches!(part, Value::List(_) | Value::Record(_)) {
        let pairs = part.paired_with(other).ok_or_else(|| differs(cx))?;
        let step = |position: usize| match part {
            Value::Record(fields) => format!(".{}", fields.keys()[position]),
            _ => format!("[{position}]"),
        };
        let mut pairs = pairs.into_iter().enumerate();
        return pairs.try_for_each(|(position, (a, b))| compare(cx, a, b, name, &|| path() + &step(position)));
    }
    if !trains(cx, part)? {
        return Ok(());
    }
    if !matches!(other.type_name(), "tensor" | "int" | "float") {
        return Err(differs(cx));
    }
    let shapes = [part, other].map(|leaf| leaf.as_tensor().map_or(&[][..], |tensor| &tensor.shape));
    if shapes[0] == shapes[1] {
        return Ok(());
    }
    let [wanted, found] = shapes.map(|shape| cx.ints(shape));
    let are_equal = cx.binary_operator(BinaryOp::Equal, &found, &wanted)?;
    let message = format!("`{}` {{}} has the shape {{}} and `params{{}}` has {{}}", cx.site.operation);
    cx.require(&are_equal, &message, &[Value::str(&subject()), found, Value::str(&path()), wanted])
}
