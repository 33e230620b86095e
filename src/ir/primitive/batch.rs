//! What a batching rule is given. A *batched* tensor has one row for each call that `vmap` stands for, along its first
//! dimension.

use std::collections::HashMap;

use crate::ir::{Coordinate, Emitter, Op, Size, TensorType, Term, Value, Window};

/// One use of a primitive, of whose operands at least one is batched.
pub struct Batch<'v, 'e, 'a> {
    pub emitter: &'e Emitter<'a>,
    pub rows: &'v Size,
    /// The primitive, its operands and its result's type, for one row.
    pub op: &'v Op,
    pub operands: &'v [Value],
    pub result: &'v TensorType,
    /// The batched tensor that stands for each tensor that differs by row.
    pub batched: &'v HashMap<Value, Value>,
}

impl<'e, 'a> Batch<'_, 'e, 'a> {
    pub fn is_batched(&self, position: usize) -> bool {
        self.batched.contains_key(&self.operands[position])
    }

    /// A tensor operand as it is for one row.
    pub fn unbatched(&self, position: usize) -> Term<'e, 'a> {
        self.emitter.term(self.operands[position])
    }

    /// A tensor operand with its rows. One that the rows share is broadcast.
    pub fn operand(&self, position: usize) -> Term<'e, 'a> {
        match self.batched.get(&self.operands[position]) {
            Some(&batched) => self.emitter.term(batched),
            None => self.unbatched(position).repeated(self.rows),
        }
    }

    /// The shape of the batched result.
    pub fn shape(&self) -> Vec<Size> {
        [std::slice::from_ref(self.rows), &self.result.shape].concat()
    }

    /// The result of `op` on the tensors with their rows, and on the same numbers.
    pub fn apply(&self, op: impl Into<Op>) -> Term<'e, 'a> {
        let operand = |(position, &operand): (usize, &Value)| {
            if self.emitter.is_tensor(operand) { self.operand(position).value } else { operand }
        };
        let operands = Vec::from_iter(self.operands.iter().enumerate().map(operand));
        self.emitter.tensor(op, &operands, self.result.dtype, &self.shape())
    }

    /// The rule of a primitive that takes any number of leading dimensions.
    pub fn unchanged(&self) -> Term<'e, 'a> {
        self.apply(self.op.clone())
    }

    /// The rule of a primitive whose tensors all have its independent problems along their first dimension.
    pub fn merged(&self) -> Term<'e, 'a> {
        let merge = |shape: &[Size]| [&[&shape[0] * &shape[1]], &shape[2..]].concat();
        let operands = (0..self.operands.len()).map(|position| self.operand(position));
        let operands = Vec::from_iter(operands.map(|operand| operand.reshape(&merge(&operand.shape())).value));
        self.emitter.tensor(self.op.clone(), &operands, self.result.dtype, &merge(&self.shape())).reshape(&self.shape())
    }
}

impl Window {
    /// The same window in each row.
    pub(super) fn batched(&self) -> Self {
        let shifted = |Coordinate { offset, steps }: &Coordinate| Coordinate {
            offset: offset.clone(),
            steps: steps.iter().map(|(axis, step)| (axis + 1, step.clone())).collect(),
        };
        Self([Coordinate::along(0)].into_iter().chain(self.0.iter().map(shifted)).collect())
    }
}
