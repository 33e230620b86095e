//! A tensor between two of the REPL's entries: its elements, and the views that it is seen through.
//!
//! A broadcast or overlapping windows may be far larger than any memory, so only the data beneath them is kept, and
//! each entry makes the views again. Any other view is no larger than its source, and is kept by itself.

use std::collections::HashMap;

use tl_runtime::KeptTensor;

use crate::ir::{self, Builder, Instruction, Op, Primitive, Size, TensorType, Type, Values, View};
use crate::source::Span;

/// How a tensor comes from the elements that are kept for it. All its types have one placement.
pub struct Recipe {
    pub beneath: TensorType,
    /// In the order in which they are made, each with the type of its result.
    views: Vec<(Op, TensorType)>,
}

pub struct Stored {
    pub elements: KeptTensor,
    pub recipe: Recipe,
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

    /// Emits the tensor, whose elements are at `position` among those that the run is given.
    pub fn recall(&self, position: usize, builder: &mut Builder, span: Span) -> ir::Value {
        let elements = builder.emit(Op::Recall(position), Vec::new(), Type::Tensor(self.beneath.clone()), span);
        let view = |source, (op, ty): &(Op, TensorType)| {
            builder.emit(op.clone(), vec![source], Type::Tensor(ty.clone()), span)
        };
        self.views.iter().fold(elements, view)
    }
}
