//! Puts the nodes that a pass computes in order, with as many as possible in chains, and spells those out as steps.

use super::body::{Body, MultiplyAdd, Negates};
use super::chain::Op;
use crate::{BinaryOp, DType, Node, NodeId, UnaryOp};

/// Each value that a chain saves takes a register until the chain's end.
const MAX_CHAIN_LENGTH: usize = 48;

/// What one instruction computes.
pub enum Group {
    Single(NodeId),
    Chain(Vec<NodeId>),
}

impl Group {
    pub fn nodes(&self) -> &[NodeId] {
        match self {
            Self::Single(node) => std::slice::from_ref(node),
            Self::Chain(nodes) => nodes,
        }
    }
}

/// A step, with the nodes that it reads from registers.
pub type Spelled = (Op, Vec<NodeId>);

impl Body<'_> {
    /// What does not belong in the latest chain goes before it if it can, so that the chain may grow on.
    pub fn sequence(&self, nodes: &[NodeId]) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for &node in nodes {
            let is_independent = |chain: &[NodeId]| self.operands(node).iter().all(|operand| !chain.contains(operand));
            let place = match groups.last() {
                Some(Group::Chain(last)) if !self.continues(last, node) && is_independent(last) => groups.len() - 1,
                _ => groups.len(),
            };
            match groups[..place].last_mut() {
                Some(Group::Chain(chain)) if self.continues(chain, node) => chain.push(node),
                _ if self.spell(node, None).is_some() => groups.insert(place, Group::Chain(vec![node])),
                _ => groups.insert(place, Group::Single(node)),
            }
        }
        groups
    }

    /// The nodes of a chain vary along the same axes, so that one that is the same all over a tile is computed once.
    fn continues(&self, chain: &[NodeId], node: NodeId) -> bool {
        let kind = |node: NodeId| (self.types[node.0], self.axes[node.0]);
        chain.len() < MAX_CHAIN_LENGTH && kind(chain[0]) == kind(node) && self.spell(node, None).is_some()
    }

    /// The steps that compute `node` when the running value is `held`, if a chain can compute it.
    pub fn spell(&self, node: NodeId, held: Option<NodeId>) -> Option<Vec<Spelled>> {
        let holds = |node: NodeId| held == Some(node);
        let (start, steps) = match self.kernel.body[node.0] {
            _ if !self.types[node.0].is_float() => return None,
            _ if let Some(merged) = self.merged[node.0] => multiply_add(merged, holds),
            Node::Unary(op, a) => (a, vec![(unary(op)?, vec![])]),
            Node::Narrow(DType::F16, a) => (a, vec![(Op::RoundToF16, vec![])]),
            Node::Narrow(DType::BF16, a) => (a, vec![(Op::RoundToBF16, vec![])]),
            Node::Binary(BinaryOp::Mul, a, b) if a == b => (a, vec![(Op::Square, vec![])]),
            Node::Binary(op, a, b) => match binary(op)? {
                (_, Some(reversed)) if holds(b) => (b, vec![(reversed, vec![a])]),
                (op, _) => (a, vec![(op, vec![b])]),
            },
            _ => return None,
        };
        Some((!holds(start)).then(|| (Op::Load, vec![start])).into_iter().chain(steps).collect())
    }
}

/// The running value to start from, and the steps from there.
fn multiply_add(merged: MultiplyAdd, holds: impl Fn(NodeId) -> bool) -> (NodeId, Vec<Spelled>) {
    let MultiplyAdd { factors: [a, b], term, negates } = merged;
    let (start, step) = match negates {
        Some(Negates::Term) => (term, (Op::AddProduct, vec![a, b])),
        None if holds(term) => (term, (Op::AddProduct, vec![a, b])),
        _ if holds(b) => (b, (Op::MulAdd, vec![a, term])),
        _ => (a, (Op::MulAdd, vec![b, term])),
    };
    (start, negates.map(|_| (Op::Neg, vec![])).into_iter().chain([step]).collect())
}

fn unary(op: UnaryOp) -> Option<Op> {
    Some(match op {
        UnaryOp::Neg => Op::Neg,
        UnaryOp::Abs => Op::Abs,
        UnaryOp::Sqrt => Op::Sqrt,
        UnaryOp::Rsqrt => Op::Rsqrt,
        UnaryOp::Exp => Op::Exp,
        _ => return None,
    })
}

/// The step that holds the left operand, and any that holds the right one. Of two zeros, `min` and `max` give the left.
fn binary(op: BinaryOp) -> Option<(Op, Option<Op>)> {
    Some(match op {
        BinaryOp::Add => (Op::Add, Some(Op::Add)),
        BinaryOp::Sub => (Op::Sub, Some(Op::SubFrom)),
        BinaryOp::Mul => (Op::Mul, Some(Op::Mul)),
        BinaryOp::Div => (Op::Div, Some(Op::DivInto)),
        BinaryOp::Min => (Op::Min, None),
        BinaryOp::Max => (Op::Max, None),
        _ => return None,
    })
}
