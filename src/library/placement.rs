//! Device placement. An operation runs where the innermost annotation says, or else where its placed operands are.

use tl_runtime::device::DeviceId;

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Error, Result, Tensor, Value};
use crate::ir::{Op, Transfer};
use crate::source::Span;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![devices, unplaced, placed_like];

/// A placement: a device, and the annotation or call that chose it.
#[derive(Clone, Copy)]
pub struct Home {
    pub device: DeviceId,
    pub span: Span,
}

impl Context {
    /// Where an operation on the tensors in `operands` runs. `None` if its result is unplaced.
    pub fn home_of(&self, operands: &[Value]) -> Result<Option<Home>> {
        if self.annotation.is_some() {
            return Ok(self.annotation);
        }
        let mut placed = operands.iter().flat_map(Value::tensors).filter_map(|tensor| Some((tensor, tensor.home?)));
        let Some(first) = placed.next() else { return Ok(None) };
        match placed.find(|(_, home)| home.device != first.1.device) {
            Some(other) => Err(self.mixed_devices([first, other])),
            None => Ok(Some(first.1)),
        }
    }

    fn mixed_devices(&self, mut sides: [(&Tensor, Home); 2]) -> Error {
        let devices = format!("{} and {}", sides[0].1.device, sides[1].1.device);
        let mut error = self.complaint(format!("needs its operands on one device, but they are on {devices}"));
        let name = |tensor: &Tensor| self.builder.values[tensor.id].name.clone();
        for (tensor, home) in sides {
            let subject = name(tensor).map_or("an operand".to_owned(), |name| format!("`{name}`"));
            error = error.also(home.span, format!("{subject} is on {} because of this", home.device));
        }
        sides.sort_by_key(|(_, home)| home.device);
        let (moved, target) = (name(sides[0].0).unwrap_or_default(), sides[1].1.device);
        error.help(format!("move one with `{moved}.to({target})`, or write `@{target}` to say where this runs"))
    }

    /// Does `work` as if under this annotation, or under none.
    pub fn annotated<T>(&mut self, annotation: Option<Home>, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.annotation, annotation);
        let result = work(self);
        self.annotation = outer;
        result
    }

    /// Runs `work` so that everything it emits is placed where one operation on `operands` would run.
    pub(super) fn colocated<T>(&mut self, operands: &[Value], work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let home = self.home_of(operands)?;
        self.annotated(home, work)
    }

    /// Moves `tensor` to `home`. A `home` of `None` makes it unplaced.
    pub fn moved(&mut self, tensor: &Tensor, home: Option<Home>) -> Tensor {
        let device = |home: Option<Home>| home.map(|home| home.device);
        if device(tensor.home) == device(home) {
            return tensor.clone();
        }
        let copy = self.new_tensor(tensor.dtype, tensor.shape.clone(), home);
        self.push(Op::Transfer(Transfer::Place), vec![tensor.id], vec![copy.id]);
        copy
    }

    /// Moves each tensor in `value` to `home`, if there is one.
    pub fn placed(&mut self, value: Value, home: Option<Home>) -> Value {
        let is_elsewhere = |tensor: &Tensor| tensor.home.map(|home| home.device) != home.map(|home| home.device);
        if home.is_none() || !value.tensors().any(is_elsewhere) {
            return value;
        }
        value.map_leaves(&mut |leaf| match leaf {
            Value::Tensor(tensor) => Value::Tensor(self.moved(tensor, home)),
            other => other.clone(),
        })
    }

    /// Copies each tensor in `value`, which is on the CPU, to pinned (page-locked) memory.
    pub fn pinned(&mut self, value: &Value) -> Value {
        value.map_leaves(&mut |leaf| match leaf {
            Value::Tensor(tensor) => {
                let staged = self.new_tensor(tensor.dtype, tensor.shape.clone(), tensor.home);
                self.push(Op::Transfer(Transfer::Pin), vec![tensor.id], vec![staged.id]);
                Value::Tensor(staged)
            }
            other => other.clone(),
        })
    }

    /// Returns the result of a no-op, which must still move `tensor` to the annotated device.
    pub(super) fn unchanged(&mut self, tensor: &Tensor) -> Tensor {
        self.moved(tensor, self.annotation.or(tensor.home))
    }

    fn devices_of(&self, tree: &Value) -> Vec<DeviceId> {
        let mut devices = Vec::new();
        for tensor in tree.tensors() {
            let device = tensor.home.map_or(self.default_device, |home| home.device);
            if !devices.contains(&device) {
                devices.push(device);
            }
        }
        devices
    }

    /// `tree.device`
    pub(super) fn device_of(&self, tree: &Value) -> Result<Value> {
        match self.devices_of(tree)[..] {
            [device] => Ok(Value::Device(device)),
            [] => Err(self.error(format!("{} holds no tensor, so it has no device", self.describe(tree)))),
            ref several => {
                let names: Vec<String> = several.iter().map(DeviceId::to_string).collect();
                let error = self.error(format!("the tensors are on different devices: {}", names.join(", ")));
                Err(error.help("`devices(...)` lists them, and `.to(device)` brings them together"))
            }
        }
    }

    /// `cuda(ordinal)`
    pub fn gpu(&mut self, ordinal: &Value) -> Result<DeviceId> {
        let ordinal = self.expect_constant_int(ordinal, "a GPU's number")?;
        ordinal.try_into().map(DeviceId::Cuda).map_err(|_| self.error(format!("there is no GPU number {ordinal}")))
    }
}

fn devices(cx: &mut Context, [tree]: &[Value; 1]) -> Result<Value> {
    Ok(Value::list(cx.devices_of(tree).into_iter().map(Value::Device).collect()))
}

/// The tensor, placed only by the annotation if there is one, as one that was just made of numbers is.
fn unplaced(cx: &mut Context, [tensor]: &[Value; 1]) -> Result<Value> {
    Ok(Value::Tensor(cx.moved(&cx.expect_tensor(tensor)?, cx.annotation)))
}

/// The tensor, where the result of an operation on `other` would be.
fn placed_like(cx: &mut Context, [tensor, other]: &[Value; 2]) -> Result<Value> {
    Ok(Value::Tensor(cx.moved(&cx.expect_tensor(tensor)?, cx.home_of(std::slice::from_ref(other))?)))
}
