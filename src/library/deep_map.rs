//! Maps over everything in a value. Unlike the walks in [`super::trees`], it also looks inside sequences.

use std::rc::Rc;

use super::{Sequence, Value};

impl Value {
    /// Applies `change` to each nested value that is not a list, record or sequence. Unchanged parts are shared.
    pub fn deep_map(&self, change: &mut dyn FnMut(&Value) -> Value) -> Value {
        if let Self::Sequence(sequence) = self {
            return Self::Sequence(Rc::new(sequence.map_parts(&mut |part| part.deep_map(change))));
        }
        let Some(parts) = self.parts() else { return change(self) };
        let changed: Vec<Value> = parts.iter().map(|part| part.deep_map(change)).collect();
        let is_same = |(old, new): (&&Value, &Value)| match (old, new) {
            // A session reuses ids, so equal ids do not show that two tensors are the same.
            (Self::Tensor(old), Self::Tensor(new)) => Rc::ptr_eq(old, new),
            _ => old.id().is_none() && old.is_identical(new),
        };
        if parts.iter().zip(&changed).all(is_same) { self.clone() } else { self.with_parts(changed) }
    }
}

impl Sequence {
    fn map_parts(&self, change: &mut dyn FnMut(&Value) -> Value) -> Self {
        match self {
            Self::Of(items) => Self::Of(change(items)),
            Self::Progress(items) => Self::Progress(change(items)),
            Self::Range { start, stop, step } => {
                Self::Range { start: change(start), stop: change(stop), step: change(step) }
            }
            Self::Enumerate { items, start } => Self::Enumerate { items: change(items), start: change(start) },
            Self::Zip(sources) => Self::Zip(sources.iter().map(change).collect()),
            Self::Input { batch } => Self::Input { batch: batch.as_ref().map(change) },
            Self::Batches(batches) => Self::Batches(batches.map_parts(change)),
        }
    }
}
