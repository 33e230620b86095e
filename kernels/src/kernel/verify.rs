//! Checks that a kernel is well formed. Both back ends rely on this, and do not check it again.

use super::{
    Affine, Attention, Check, Contraction, Dim, Dropout, Form, Kernel, Load, Node, NodeId, Operand, Store, Varies,
};
use crate::ScalarType::{self, Bool, F64, I64};

impl Kernel {
    /// Whether the kernel is well formed. It never panics, whatever the kernel holds. It checks that:
    ///
    /// - every input, output, number and node that is named exists, and a node names only earlier nodes;
    /// - every extent, stride and offset is an i64, and every [`Affine`] has one stride for each of its axes;
    /// - every node, store and check gets the types that it takes;
    /// - reductions, product nodes and per-row stores occur only in the forms that have them, and nothing about a
    ///   per-row store varies along the row;
    /// - the form's own rules hold, such as a routine's axes and dtypes, or the zero strides of a contraction.
    ///
    /// It says nothing about addresses. For those, see [`Self::stays_in_bounds`].
    pub fn is_well_typed(&self) -> bool {
        let names_what_exists = self.axes.iter().all(|extent| self.is_dim(*extent))
            && self.has_valid_form()
            && self.body.iter().enumerate().all(|(position, node)| self.is_valid_node(position, node));
        if !names_what_exists {
            return false;
        }
        let types = &self.types();
        self.body.iter().all(|node| takes_its_operands(node, types))
            && self.checks.iter().all(|check| is_valid_check(check, types))
            && self.has_valid_stores(types)
    }

    fn is_dim(&self, dim: Dim) -> bool {
        match dim {
            Dim::Const(_) => true,
            Dim::Number(position) => self.numbers.get(position) == Some(&I64),
        }
    }

    fn is_affine(&self, at: &Affine, axes: usize) -> bool {
        at.strides.len() == axes && at.strides.iter().chain([&at.offset]).all(|dim| self.is_dim(*dim))
    }

    fn is_operand(&self, operand: &Operand, axes: usize) -> bool {
        let are_scales = |scales: usize| {
            matches!(self.form, Form::Contraction(_))
                && self.quantization(operand).is_some()
                && self.inputs.get(scales).is_some_and(|dtype| dtype.is_float())
        };
        operand.input < self.inputs.len() && self.is_affine(&operand.at, axes) && operand.scales.is_none_or(are_scales)
    }

    fn has_valid_form(&self) -> bool {
        match &self.form {
            Form::Map => true,
            Form::Rows { outer } => *outer <= self.axes.len(),
            Form::Contraction(product) => self.is_valid_contraction(product),
            Form::Attention(attention) => self.is_valid_attention(attention),
            Form::Routine(routine) => routine.describes(self),
            Form::Parallel(members) => {
                let is_member =
                    |it: &Self| matches!(it.form, Form::Contraction(_)) && it.checks.is_empty() && it.is_well_typed();
                members.iter().all(|member| is_member(member)) && *self == Self::parallel(members.clone())
            }
        }
    }

    fn is_valid_contraction(&self, Contraction { batch, rows, depth, lhs, rhs, ty }: &Contraction) -> bool {
        let (axes, first_column) = (self.axes.len(), batch.saturating_add(*rows));
        let are_zero = |strides: &[Dim]| strides.iter().all(|stride| *stride == Dim::ZERO);
        *ty != Bool
            && first_column <= axes
            && depth.iter().all(|extent| self.is_dim(*extent))
            && [lhs, rhs].into_iter().all(|operand| self.is_operand(operand, axes + depth.len()))
            && are_zero(&lhs.at.strides[first_column..axes])
            && are_zero(&rhs.at.strides[*batch..first_column])
    }

    fn is_valid_attention(&self, attention: &Attention) -> bool {
        let Attention { output, backward, diagonal, scale, dropout, ty, precision, .. } = attention;
        let is_valid_dropout = |Dropout { first_word, probability, seed, call }: &Dropout| {
            self.is_affine(first_word, self.axes.len() - 2)
                && [(probability, F64), (seed, I64), (call, I64)]
                    .iter()
                    .all(|(at, ty)| self.numbers.get(**at) == Some(ty))
        };
        self.axes.ends_with(&attention.sides())
            && ty.is_float()
            && precision.computed_as() == *ty
            && self.numbers.get(*scale) == Some(ty)
            && backward.is_some() == output.is_gradient()
            && dropout.as_ref().is_none_or(is_valid_dropout)
            && attention.sizes().iter().chain(diagonal).all(|dim| self.is_dim(*dim))
            && attention.operands().all(|(operand, _)| self.is_operand(operand, self.axes.len()))
    }

    fn is_valid_node(&self, position: usize, node: &Node) -> bool {
        node.operands().all(|operand| operand.0 < position)
            && match node {
                Node::Number(number) => *number < self.numbers.len(),
                Node::Index(at) => self.is_affine(at, self.axes.len()),
                Node::Load(load) => load.input < self.inputs.len() && self.is_affine(&load.at, self.axes.len()),
                Node::Reduce(..) => matches!(self.form, Form::Rows { .. }),
                Node::Product => matches!(self.form, Form::Contraction(_) | Form::Attention(_)),
                Node::RandomWord(_, key, call) => {
                    [key, call].iter().all(|node| matches!(self.body[node.0], Node::Const(_) | Node::Number(_)))
                }
                Node::Const(_) | Node::Unary(..) | Node::Binary(..) => true,
                Node::Select(..) | Node::Cast(..) | Node::Narrow(..) => true,
            }
    }

    fn has_valid_stores(&self, types: &[ScalarType]) -> bool {
        let rows = if let Form::Rows { outer } = self.form { Some((outer, self.variation(outer))) } else { None };
        self.stores.iter().all(|Store { output, at, value, per_row }| {
            let is_fixed_along_row = |(outer, variation): &(usize, Vec<Varies>)| {
                at.varies(*outer).max(variation[value.0]) < Varies::PerPoint
            };
            self.outputs.get(*output).is_some_and(|dtype| types.get(value.0) == Some(&dtype.computed_as()))
                && self.is_affine(at, self.axes.len())
                && (!per_row || rows.as_ref().is_some_and(is_fixed_along_row))
        })
    }
}

fn takes_its_operands(node: &Node, types: &[ScalarType]) -> bool {
    let ty = |node: NodeId| types[node.0];
    match *node {
        Node::Load(Load { shift, guard, .. }) => {
            shift.is_none_or(|shift| ty(shift) == I64) && guard.is_none_or(|guard| ty(guard) == Bool)
        }
        Node::Unary(op, a) => op.accepts(ty(a)),
        Node::Binary(op, a, b) => op.accepts(ty(a)) && ty(a) == ty(b),
        Node::Select(condition, a, b) => ty(condition) == Bool && ty(a) == ty(b),
        Node::RandomWord(..) => node.operands().all(|operand| ty(operand) == I64),
        Node::Narrow(dtype, a) => dtype.is_narrow() && ty(a) == dtype.computed_as(),
        Node::Reduce(op, a) => op.accepts(ty(a)),
        Node::Const(_) | Node::Number(_) | Node::Index(_) | Node::Cast(..) | Node::Product => true,
    }
}

fn is_valid_check(Check { holds, details }: &Check, types: &[ScalarType]) -> bool {
    types.get(holds.0) == Some(&Bool) && details.iter().all(|detail| types.get(detail.0) == Some(&I64))
}
