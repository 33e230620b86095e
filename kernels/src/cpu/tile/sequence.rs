//! Orders the nodes of a pass so that as many as possible form chains, and lowers those nodes to chain steps.

use super::body::{Body, MultiplyAdd, Negates};
use super::chain::Op;
use crate::{BinaryOp, DType, Node, NodeId, UnaryOp};

/// Chains are limited because each value that one saves occupies a register until the chain ends.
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
pub type ChainStep = (Op, Vec<NodeId>);

impl Body<'_> {
    /// Groups the nodes into instructions. A node that cannot join the latest chain is moved before it if possible, so
    /// that the chain can keep growing.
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
                _ if self.chain_steps(node, None).is_some() => groups.insert(place, Group::Chain(vec![node])),
                _ => groups.insert(place, Group::Single(node)),
            }
        }
        groups
    }

    /// Whether `node` can join the chain. All the nodes of a chain must vary along the same axes, so that a uniform
    /// value is still computed only once.
    fn continues(&self, chain: &[NodeId], node: NodeId) -> bool {
        let kind = |node: NodeId| (self.types[node.0], self.axes[node.0]);
        chain.len() < MAX_CHAIN_LENGTH && kind(chain[0]) == kind(node) && self.chain_steps(node, None).is_some()
    }

    /// The steps that compute `node`, given the node whose value is in the `accumulator`. `None` if a chain cannot
    /// compute it.
    pub fn chain_steps(&self, node: NodeId, accumulator: Option<NodeId>) -> Option<Vec<ChainStep>> {
        let is_accumulator = |node: NodeId| accumulator == Some(node);
        let (start, steps) = match self.kernel.body[node.0] {
            _ if !self.types[node.0].is_float() => return None,
            _ if let Some(merged) = self.merged[node.0] => multiply_add(merged, is_accumulator),
            Node::Unary(op, a) => (a, vec![(unary(op)?, vec![])]),
            Node::Narrow(DType::F16, a) => (a, vec![(Op::RoundToF16, vec![])]),
            Node::Narrow(DType::BF16, a) => (a, vec![(Op::RoundToBF16, vec![])]),
            Node::Binary(BinaryOp::Mul, a, b) if a == b => (a, vec![(Op::Square, vec![])]),
            Node::Binary(op, a, b) => match binary(op)? {
                (_, Some(reversed)) if is_accumulator(b) => (b, vec![(reversed, vec![a])]),
                (op, _) => (a, vec![(op, vec![b])]),
            },
            _ => return None,
        };
        Some((!is_accumulator(start)).then(|| (Op::Load, vec![start])).into_iter().chain(steps).collect())
    }
}

/// Returns the node that the accumulator must hold first, and the steps from there.
fn multiply_add(merged: MultiplyAdd, is_accumulator: impl Fn(NodeId) -> bool) -> (NodeId, Vec<ChainStep>) {
    let MultiplyAdd { factors: [a, b], term, negates } = merged;
    if a == b && is_accumulator(a) {
        let combine = match negates {
            None => Op::Add,
            Some(Negates::Term) => Op::Sub,
            Some(Negates::Product) => Op::SubFrom,
        };
        return (a, vec![(Op::Square, vec![]), (combine, vec![term])]);
    }
    let (start, step) = match negates {
        Some(Negates::Term) => (term, (Op::AddProduct, vec![a, b])),
        None if is_accumulator(term) => (term, (Op::AddProduct, vec![a, b])),
        _ if is_accumulator(b) => (b, (Op::MulAdd, vec![a, term])),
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

/// Returns the step for when the accumulator is the left operand, and the one for when it is the right, if there is
/// one. `min` and `max` have none, because of two zeros they return the left.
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
