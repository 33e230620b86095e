//! What a function is compiled for when another program calls it, and the elaboration of that call.
//!
//! Lists and records cross the boundary as a [`Structure`] beside a flat list of leaves.

use std::rc::Rc;
use std::sync::Arc;

use tl_runtime::host::HostOp;

use super::parameters::Parameter;
use crate::elaborate::Evaluator;
use crate::ir::{Block, Op};
use crate::library::{Caller, Context, Home, Result, Tensor, Value, vjp};

/// A value without its tensors, numbers and strings, which are its leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Structure {
    None,
    Leaf,
    List(Vec<Structure>),
    Record(Vec<(Arc<str>, Structure)>),
    /// It is no leaf, and only a variable that is read can hold one.
    Function,
}

/// A call without its leaves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallForm {
    pub positional: Vec<Structure>,
    pub keywords: Vec<(Arc<str>, Structure)>,
    /// Each turns the call so far into its backward pass, which has none of its effects.
    pub vjps: Vec<Vjp>,
}

/// A backward pass. It takes a cotangent for each output after the other leaves, and gives a gradient for each input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vjp {
    /// Positions among the tensors that the forward pass takes.
    pub inputs: Vec<usize>,
    /// Positions among the tensors that it gives.
    pub outputs: Vec<usize>,
}

/// What to do with the value that an entry ends in.
#[derive(Clone, Copy)]
pub struct Signature<'a> {
    /// The positions that lead through the value's lists and records to the part that is meant.
    pub path: &'a [usize],
    /// How the part is called, or `None` to read it.
    pub form: Option<&'a CallForm>,
    /// One for each leaf.
    pub parameters: &'a [Parameter],
}

impl Structure {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::None => Self::None,
            Value::Function(_) => Self::Function,
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Record(fields) => {
                Self::Record(fields.iter().map(|(key, field)| (Arc::from(&**key), Self::of(field))).collect())
            }
            _ => Self::Leaf,
        }
    }

    fn filled(&self, leaves: &mut impl Iterator<Item = Value>) -> Value {
        match self {
            Self::None | Self::Function => Value::None,
            Self::Leaf => leaves.next().expect("a signature has a parameter for each leaf"),
            Self::List(items) => Value::list(items.iter().map(|item| item.filled(leaves)).collect()),
            Self::Record(fields) => {
                Value::record(fields.iter().map(|(key, field)| (Rc::from(&**key), field.filled(leaves))).collect())
            }
        }
    }
}

impl Value {
    /// The part that these positions lead to.
    pub(crate) fn part_along(&self, path: &[usize]) -> Option<&Self> {
        path.iter().try_fold(self, |whole, &position| whole.parts()?.get(position).copied())
    }

    /// The leaves that its [`Structure`] leaves out.
    pub(crate) fn passed_leaves(&self) -> impl Iterator<Item = &Self> {
        self.leaves().filter(|leaf| !matches!(leaf, Self::None | Self::Function(_)))
    }
}

impl Evaluator<'_> {
    /// Adds the signature's parameters, and gives the result. A dtype or a device in it becomes its name.
    pub(super) fn call_from_outside(&mut self, whole: &Value, signature: Signature) -> Result<Value> {
        let Signature { path, form, parameters } = signature;
        let part = whole.part_along(path).ok_or_else(|| self.cx.error("this no longer holds the function"))?;
        let mut symbols = Vec::new();
        let leaves = parameters.iter().map(|parameter| parameter.emit(&mut self.cx, &mut symbols));
        let leaves = leaves.collect::<Result<_>>()?;
        let result = match form {
            Some(form) => call(self, part, (form, &form.vjps), parameters, leaves)?,
            None => part.clone(),
        };
        if result.has_complex() {
            let error = self.cx.error("a complex tensor or dtype cannot be passed out of tl");
            return Err(error.help("pass `view_as_real(z)`"));
        }
        let is_refused =
            |leaf: &&Value| matches!((leaf, form), (Value::Sequence(_), _) | (Value::Function(_), Some(_)));
        if let Some(leaf) = result.leaves().find(is_refused) {
            let help = matches!(leaf, Value::Sequence(_)).then_some("make a list of it with `list(...)`");
            return Err(self.cx.error(format!("{} cannot be passed out of tl", self.cx.describe(leaf))).help_if(help));
        }
        Ok(result.deep_map(&mut |leaf| match leaf {
            Value::DType(dtype) => Value::str(dtype.name()),
            Value::Type(ty) => Value::str(&ty.to_string()),
            Value::Stream(stream) => Value::str(stream.name()),
            Value::Device(device) => Value::str(&device.to_string()),
            _ => leaf.clone(),
        }))
    }
}

fn call(
    caller: &mut dyn Caller,
    function: &Value,
    (form, vjps): (&CallForm, &[Vjp]),
    parameters: &[Parameter],
    mut leaves: Vec<Value>,
) -> Result<Value> {
    let Some((Vjp { inputs, outputs }, inner)) = vjps.split_last() else {
        let (cx, leaves) = (caller.context(), &mut leaves.into_iter());
        let mut fill = |structure: &Structure| cx.within_limits(structure.filled(leaves));
        let positional = form.positional.iter().map(&mut fill).collect::<Result<_>>()?;
        let keywords = form.keywords.iter().map(|(name, structure)| Ok((Rc::from(&**name), fill(structure)?)));
        let keywords = keywords.collect::<Result<_>>()?;
        return caller.call_with(function, positional, keywords);
    };
    let cotangents = tensors_in(&leaves.split_off(leaves.len().saturating_sub(outputs.len())));
    let tensors = parameters.iter().enumerate().filter_map(|(position, parameter)| match parameter {
        Parameter::Tensor(tensor) => Some((position, tensor.device)),
        _ => None,
    });
    let inputs = chosen(caller.context(), &Vec::from_iter(tensors), inputs)?;
    let primals = Vec::from_iter(inputs.iter().map(|&(position, _)| leaves[position].clone()));
    let gradients = vjp(caller, &primals, &cotangents, |caller, tracked| {
        inputs.iter().zip(tracked).for_each(|(&(position, _), input)| leaves[position] = Value::Tensor(input.clone()));
        let result = call(caller, function, (form, inner), &parameters[..leaves.len()], leaves)?;
        chosen(caller.context(), &tensors_in(result.leaves()), outputs)
    })?;
    // The caller wants each gradient where its tensor is, also one that the function sees as unplaced.
    let cx = caller.context();
    let placed = gradients.iter().zip(inputs).map(|(gradient, (_, device))| {
        let home = Home { device, span: cx.site.span };
        Value::Tensor(cx.moved(gradient, Some(home)))
    });
    Ok(Value::list(placed.collect()))
}

fn tensors_in<'a>(leaves: impl IntoIterator<Item = &'a Value>) -> Vec<Tensor> {
    leaves.into_iter().filter_map(Value::as_tensor).cloned().collect()
}

fn chosen<T: Clone>(cx: &Context, all: &[T], positions: &[usize]) -> Result<Vec<T>> {
    let chosen = positions.iter().map(|&position| all.get(position).cloned());
    chosen.collect::<Option<_>>().ok_or_else(|| cx.error("the function has changed since its forward pass"))
}

/// Removes what the forward pass has shown or written already. Checks stay, since kernels rely on them.
pub(super) fn drop_effects(body: &mut Block) {
    let is_effect = |op: &Op| {
        matches!(op, Op::Host(HostOp::Print(_) | HostOp::Progress(_) | HostOp::AssertClose(_)))
            || matches!(op, Op::Host(HostOp::Save(_) | HostOp::Plot(_)))
    };
    body.rewrite(&mut |block| block.instructions.retain(|instruction| !is_effect(&instruction.op)));
}
