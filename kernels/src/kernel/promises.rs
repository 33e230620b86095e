//! Checks of what the compiler promises the back ends, which take it on trust.

use super::{Affine, Dim, Form, Kernel, Load, Node, NodeId};
use crate::{DType, Scalar, ScalarType};

impl Kernel {
    /// Whether each node, store and check gets the types that it takes.
    pub fn is_well_typed(&self) -> bool {
        use ScalarType::{Bool, I64};
        let types = &self.types();
        let is = |ty: ScalarType| move |node: NodeId| types[node.0] == ty;
        let is_fed_well = |node: &Node| match *node {
            Node::Load(Load { shift, guard, .. }) => shift.is_none_or(is(I64)) && guard.is_none_or(is(Bool)),
            Node::Binary(_, a, b) => is(types[a.0])(b),
            Node::Select(condition, a, b) => is(Bool)(condition) && is(types[a.0])(b),
            Node::Narrow(dtype, a) => dtype.is_narrow() && is(dtype.computed_as())(a),
            _ => true,
        };
        self.body.iter().all(is_fed_well)
            && self.stores.iter().all(|store| is(self.outputs[store.output].computed_as())(store.value))
            && self.checks.iter().all(|check| is(Bool)(check.holds) && check.details.into_iter().all(is(I64)))
    }

    /// Whether a launch stays inside buffers of these sizes, as far as strides tell: it leaves out loads that are
    /// shifted or guarded, attention's operands, routines, and launches with an empty axis.
    pub fn stays_in_bounds(&self, numbers: &[Scalar], input_bytes: &[usize], output_bytes: &[usize]) -> bool {
        let fits = |at: &Affine, depth: &[Dim], dtype: DType, bytes: usize| {
            let resolve = |dim: &Dim| i128::from(dim.resolve(numbers));
            let extents = || self.axes.iter().chain(depth).map(resolve);
            let moves = || extents().zip(&at.strides).map(|(extent, stride)| (extent - 1) * resolve(stride));
            let first = resolve(&at.offset) + moves().map(|distance| distance.min(0)).sum::<i128>();
            let last = resolve(&at.offset) + moves().map(|distance| distance.max(0)).sum::<i128>();
            extents().any(|extent| extent == 0) || first >= 0 && last < (bytes / dtype.bytes()) as i128
        };
        let reads = |input: usize, at: &Affine, depth: &[Dim]| fits(at, depth, self.inputs[input], input_bytes[input]);
        let operands_fit = match &self.form {
            Form::Contraction(product) => {
                [&product.lhs, &product.rhs].iter().all(|operand| reads(operand.input, &operand.at, &product.depth))
            }
            _ => true,
        };
        let load_fits = |node: &Node| match node {
            Node::Load(Load { input, at, shift: None, guard: None }) => reads(*input, at, &[]),
            _ => true,
        };
        operands_fit
            && self.body.iter().all(load_fits)
            && self.stores.iter().all(|it| fits(&it.at, &[], self.outputs[it.output], output_bytes[it.output]))
    }
}
