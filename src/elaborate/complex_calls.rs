//! Calls of built-ins with complex arguments. A built-in that is not handled here refuses them by its own types.

use super::Evaluator;
use super::calls::Arguments;
use crate::library::{Closure, Result, Value};

/// These do the same to each part of their first argument.
const PARTWISE: &str = "size numel reshape permute flatten unflatten squeeze unsqueeze transpose movedim expand \
    broadcast_to narrow unfold diagonal diag_embed split chunk unbind flip roll repeat tile pixel_shuffle \
    pixel_unshuffle clone contiguous detach sum mean zeros_like fftshift ifftshift";

impl Evaluator<'_> {
    pub(super) fn apply_to_complex(&mut self, closure: &Closure, mut arguments: Arguments) -> Result<Value> {
        let name = closure.operation.unwrap_or_default();
        let first = arguments.positional.first().filter(|first| first.as_complex().is_some()).cloned();
        let is_plain = first.is_some() && !arguments.keywords.iter().any(|(keyword, _)| *keyword.text == *"dtype");
        match (first.as_ref().and_then(Value::as_complex), self.library.complex_variant(name)) {
            (Some(z), _) if is_plain && PARTWISE.split(' ').any(|partwise| partwise == name) => {
                let [real, imaginary] = z.parts.clone().map(|part| {
                    arguments.positional[0] = part;
                    self.apply_closure(closure, arguments.clone())
                });
                Ok(joined(real?, &imaginary?))
            }
            (_, Some(variant)) => {
                let variant = self.builtin(variant)?;
                self.apply_closure(Closure::of(&variant).expect("it is a function"), arguments)
            }
            _ => self.apply_closure(closure, arguments),
        }
    }
}

/// Pairs the tensors in what a function gave for each part.
fn joined(real: Value, imaginary: &Value) -> Value {
    match (&real, imaginary, real.paired_with(imaginary)) {
        (Value::Tensor(real), Value::Tensor(imaginary), _) => Value::complex([real.clone(), imaginary.clone()]),
        (.., Some(pairs)) => real.with_parts(pairs.into_iter().map(|(a, b)| joined(a.clone(), b)).collect()),
        _ => real,
    }
}
