//! Lets a cotangent skip a view whose own cotangent would be far larger than the work that it comes from.
//!
//! In `cache[layer][t]`, the cotangent of `cache[layer]` would be zeros but for one row. In `a @ batch`, that of the
//! broadcast `a` would hold a matrix for each item. So the backward pass differentiates an equal instruction that reads
//! the view's source. The forward pass stays as it is.

use std::collections::{HashMap, HashSet};

use super::Differentiator;
use crate::ir::{Instruction, Op, Primitive, Size, TensorType, Type, Value, View, Window};

/// What is known of the block so far.
#[derive(Default)]
pub struct Shortcuts {
    /// Each view, as one window on the first tensor in its chain of views.
    views: HashMap<Value, (Value, Window)>,
    /// The buffers that have a later version. A new cotangent for one of these would be added to that version's whole.
    outdated: HashSet<Value>,
}

impl Differentiator<'_> {
    /// For each operand of an active instruction that has a shortcut, its position and the view to pass its cotangent
    /// through instead. A view may be replaced as a whole.
    pub(super) fn shortcut(
        &mut self,
        instruction: &mut Instruction,
        known: &mut Shortcuts,
    ) -> Vec<(usize, Instruction)> {
        let (source, result) = (instruction.operands[0], instruction.results[0]);
        if instruction.op == Op::Primitive(Primitive::Contract) {
            return (0..2).filter_map(|side| Some((side, self.unbroadcast(instruction, side, known)?))).collect();
        }
        if let Some(window) = instruction.op.view_window() {
            let [whole, part] = [source, result].map(|tensor| self.builder.values.tensor(tensor));
            let inner = known.views.get(&source).filter(|(first, _)| !known.outdated.contains(first));
            let composed = inner.and_then(|(first, inner)| Some((*first, inner.then(window)?)));
            known.views.insert(result, composed.clone().unwrap_or_else(|| (source, window.clone())));
            let is_part = !window.may_repeat(&part.shape) && part.element_count() != whole.element_count();
            if let Some((first, window)) = composed.filter(|_| is_part) {
                (instruction.op, instruction.operands[0]) = (View(window).into(), first);
            }
        }
        Vec::new()
    }

    /// A view that shows a product's operand with the size 1 along the batch axes where it is broadcast. It never runs:
    /// the product's VJP needs only its shape.
    fn unbroadcast(&mut self, product: &Instruction, side: usize, known: &Shortcuts) -> Option<Instruction> {
        let (source, window) = known.views.get(&product.operands[side])?;
        let ty = self.builder.values.tensor(product.operands[side]);
        let is_shared = |axis: usize| axis + 2 < ty.rank() && !window.follows(axis);
        let size = |axis| if is_shared(axis) { Size::from(1) } else { ty.shape[axis].clone() };
        let shape: Vec<Size> = (0..ty.rank()).map(size).collect();
        if shape == ty.shape {
            return None;
        }
        let shared = self.builder.values.add(Type::Tensor(TensorType { shape, ..ty.clone() }));
        Some(Instruction::new(View(window.clone()).into(), vec![*source], vec![shared], product.span))
    }
}

impl Shortcuts {
    pub fn note_writes(&mut self, instruction: &Instruction) {
        self.note_write(instruction);
        instruction.blocks.iter().for_each(|block| block.walk(&mut |inner| self.note_write(inner)));
    }

    fn note_write(&mut self, instruction: &Instruction) {
        match instruction.op.as_primitive() {
            Some(op) if op.properties().updates_target || *op == Primitive::Reshape => {
                self.outdated.insert(instruction.operands[0]);
            }
            _ if instruction.op.is_loop() => self.outdated.extend(&instruction.operands),
            _ => {}
        }
    }
}
