//! How a session's tensor is made from the elements that are stored for it.
//!
//! A broadcast or overlapping windows may be far larger than any memory, so only the data beneath them is stored, and
//! each entry that uses them makes the views again. Any other view is no larger than its source, and is stored itself.

use std::collections::HashMap;

use crate::ir::{self, Instruction, Op, Primitive, Size, TensorType, Type, Values, View};
use crate::source::Span;

/// All its types have one placement.
#[derive(Clone)]
pub struct Recipe {
    pub beneath: TensorType,
    /// In the order in which they are made, each with the type of its result.
    views: Vec<(Op, TensorType)>,
}

impl Recipe {
    /// With the value that holds the elements, which may have another placement.
    pub fn of(tensor: ir::Value, makers: &HashMap<ir::Value, &Instruction>, values: &Values) -> (Self, ir::Value) {
        let view = |value: ir::Value| makers.get(&value).copied().filter(|maker| maker.op.is_view());
        let mut chain: Vec<&Instruction> = std::iter::successors(view(tensor), |last| view(last.operands[0])).collect();
        let ty = |value: ir::Value| values.tensor(value).placed(values.tensor(tensor).placement);
        let repeats =
            |view: &Instruction| view.op.view_window().is_some_and(|it| it.may_repeat(&ty(view.results[0]).shape));
        while chain.pop_if(|deepest| !repeats(deepest)).is_some() {}
        let source = chain.last().map_or(tensor, |deepest| deepest.operands[0]);
        let views = chain.iter().rev().map(|view| (view.op.clone(), ty(view.results[0]))).collect();
        (Self { beneath: ty(source), views }, source)
    }

    /// Every size, offset and step in it.
    pub fn sizes(&mut self) -> Vec<&mut Size> {
        let mut sizes: Vec<&mut Size> = self.beneath.shape.iter_mut().collect();
        for (op, ty) in &mut self.views {
            sizes.extend(&mut ty.shape);
            let Op::Primitive(Primitive::View(View(window))) = op else { continue };
            for coordinate in &mut window.0 {
                sizes.extend(coordinate.steps.iter_mut().map(|(_, step)| step).chain([&mut coordinate.offset]));
            }
        }
        sizes
    }

    /// The type of the tensor that it makes.
    pub fn ty(&self) -> &TensorType {
        self.views.last().map_or(&self.beneath, |(_, ty)| ty)
    }

    /// Adds the instructions that define `tensor`, and gives the value that they take the elements from.
    pub fn emit(&self, tensor: ir::Value, values: &mut Values, block: &mut Vec<Instruction>, span: Span) -> ir::Value {
        let Some(((last, _), earlier)) = self.views.split_last() else { return tensor };
        let elements = values.add(Type::Tensor(self.beneath.clone()));
        let mut source = elements;
        for (op, ty) in earlier {
            let view = values.add(Type::Tensor(ty.clone()));
            block.push(Instruction::new(op.clone(), vec![std::mem::replace(&mut source, view)], vec![view], span));
        }
        block.push(Instruction::new(last.clone(), vec![source], vec![tensor], span));
        elements
    }
}
