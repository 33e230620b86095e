//! Builds a kernel's body, with common-subexpression elimination (CSE), constant folding, and the algebraic identities
//! that change no result.

use std::collections::HashMap;

use tl_kernels::{BinaryOp, DType, Kernel, Node, NodeId, ReduceOp, Scalar, ScalarType, UnaryOp};

/// Each step of a power adds a rounding error.
const MAX_EXPANDED_POWER: f64 = 4.0;

#[derive(Default)]
pub struct Body {
    nodes: Vec<Node>,
    known: HashMap<Node, NodeId>,
}

impl Body {
    pub fn add(&mut self, node: Node) -> NodeId {
        if let Some(simpler) = self.fold(&node).map(|value| self.constant(value)).or_else(|| self.simplify(&node)) {
            return simpler;
        }
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() - 1)
        })
    }

    pub fn constant(&mut self, value: Scalar) -> NodeId {
        self.add(Node::Const(value))
    }

    pub fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> NodeId {
        self.add(Node::Binary(op, a, b))
    }

    pub fn value_of(&self, node: NodeId) -> Option<Scalar> {
        if let Node::Const(value) = self.nodes[node.0] { Some(value) } else { None }
    }

    /// What a store to `dtype` may take in the place of `node`, since it narrows by itself.
    pub fn before_narrowing(&self, node: NodeId, dtype: DType) -> NodeId {
        match self.nodes[node.0] {
            Node::Narrow(narrow, wide) if narrow == dtype => wide,
            _ => node,
        }
    }

    /// Whether `node` is sure to fit the float `dtype`, given that the tensors which it reads have that dtype.
    pub fn needs_no_rounding(&self, node: &Node, dtype: DType) -> bool {
        use UnaryOp::{Abs, Ceil, Floor, Neg, Round, Trunc};
        let fits = |operand: NodeId| match self.nodes[operand.0] {
            Node::Const(value) => dtype.narrow(value) == value,
            Node::Number(_) => false,
            _ => true,
        };
        match *node {
            Node::Unary(Neg | Abs | Floor | Ceil | Round | Trunc, _) => true,
            Node::Reduce(ReduceOp::Min | ReduceOp::Max, _) => true,
            Node::Binary(BinaryOp::Min | BinaryOp::Max, a, b) | Node::Select(_, a, b) => fits(a) && fits(b),
            _ => false,
        }
    }

    fn fold(&self, node: &Node) -> Option<Scalar> {
        match *node {
            Node::Unary(op, a) => op.apply(self.value_of(a)?),
            Node::Binary(op, a, b) => op.apply(self.value_of(a)?, self.value_of(b)?),
            Node::Cast(ty, a) => Some(self.value_of(a)?.cast(ty)),
            Node::Narrow(dtype, a) => Some(dtype.narrow(self.value_of(a)?)),
            _ => None,
        }
    }

    fn simplify(&mut self, node: &Node) -> Option<NodeId> {
        let is = |node: NodeId, number: f64| self.value_of(node).is_some_and(|v| v == Scalar::F64(number).cast(v.ty()));
        match *node {
            Node::Select(condition, a, b) => Some(if self.value_of(condition)? == Scalar::Bool(true) { a } else { b }),
            Node::Binary(BinaryOp::Mul, a, b) if is(a, 1.0) => Some(b),
            Node::Binary(BinaryOp::Mul | BinaryOp::Div | BinaryOp::Pow, a, b) if is(b, 1.0) => Some(a),
            // Adding -0.0 and subtracting +0.0 are exact identities. The other zero would turn -0.0 into +0.0.
            Node::Binary(BinaryOp::Add, a, b) if is(a, -0.0) => Some(b),
            Node::Binary(BinaryOp::Add, a, b) if is(b, -0.0) => Some(a),
            Node::Binary(BinaryOp::Sub, a, b) if is(b, 0.0) => Some(a),
            Node::Binary(BinaryOp::Div, a, b) => {
                let reciprocal = self.constant(exact_reciprocal(self.value_of(b)?)?);
                Some(self.binary(BinaryOp::Mul, a, reciprocal))
            }
            Node::Binary(BinaryOp::Pow, base, exponent) => self.power(base, self.value_of(exponent)?),
            _ => None,
        }
    }

    /// Computes a small power that is a multiple of a half without `pow`. Each step moves the same way as the one
    /// before, so none overflows unless the result does.
    fn power(&mut self, base: NodeId, exponent: Scalar) -> Option<NodeId> {
        let (ty, Scalar::F64(exponent)) = (exponent.ty(), exponent.cast(ScalarType::F64)) else { return None };
        if exponent.abs() > MAX_EXPANDED_POWER || (2.0 * exponent).fract() != 0.0 || exponent < 0.0 && !ty.is_float() {
            return None;
        }
        let (step, root) =
            if exponent < 0.0 { (BinaryOp::Div, UnaryOp::Rsqrt) } else { (BinaryOp::Mul, UnaryOp::Sqrt) };
        let steps = |body: &mut Self, first, base| {
            (0..exponent.abs() as usize).fold(first, |so_far, _| body.binary(step, so_far, base))
        };
        if exponent.fract() == 0.0 {
            let one = self.constant(Scalar::I64(1).cast(ty));
            return Some(steps(self, one, base));
        } else if exponent.abs() == 0.5 {
            // As in PyTorch, which differs from `pow` at -0 and at minus infinity.
            return Some(self.add(Node::Unary(root, base)));
        }
        let [lowest, highest] = [f64::NEG_INFINITY, f64::INFINITY].map(|it| self.constant(Scalar::F64(it).cast(ty)));
        let is_lowest = self.binary(BinaryOp::Eq, base, lowest);
        let base = self.add(Node::Select(is_lowest, highest, base));
        let root = self.add(Node::Unary(root, base));
        let signed = steps(self, root, base);
        Some(self.add(Node::Unary(UnaryOp::Abs, signed)))
    }

    /// Gives the kernel the nodes that its stores and checks need.
    pub fn finish(self, kernel: &mut Kernel) {
        let stored = kernel.stores.iter_mut().map(|store| &mut store.value);
        let checked = kernel.checks.iter_mut().flat_map(|check| check.details.iter_mut().chain([&mut check.holds]));
        let roots: Vec<&mut NodeId> = stored.chain(checked).collect();
        let mut is_needed = vec![false; self.nodes.len()];
        roots.iter().for_each(|root| is_needed[root.0] = true);
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[position] {
                node.operands().for_each(|operand| is_needed[operand.0] = true);
            }
        }
        let mut renumbered = Vec::with_capacity(self.nodes.len());
        for (node, is_needed) in self.nodes.into_iter().zip(is_needed) {
            renumbered.push(NodeId(kernel.body.len()));
            if is_needed {
                kernel.body.push(node.map_operands(|operand| renumbered[operand.0]));
            }
        }
        roots.into_iter().for_each(|root| *root = renumbered[root.0]);
    }
}

/// The reciprocal of `divisor` if it is exact, which it is only for a power of two.
fn exact_reciprocal(divisor: Scalar) -> Option<Scalar> {
    let is_exact = match divisor {
        Scalar::F32(x) => x.to_bits() << 9 == 0 && x.is_normal() && x.recip().is_normal(),
        Scalar::F64(x) => x.to_bits() << 12 == 0 && x.is_normal() && x.recip().is_normal(),
        Scalar::Bool(_) | Scalar::I64(_) => false,
    };
    BinaryOp::Div.apply(Scalar::I64(1).cast(divisor.ty()), divisor).filter(|_| is_exact)
}
