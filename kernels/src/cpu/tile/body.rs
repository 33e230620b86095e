//! Works out what each pass of a kernel computes, which operations pair up, and what may be done in place.

use super::arithmetic::Pair;
use crate::{BinaryOp, Form, Kernel, Node, NodeId, ScalarType, Store, UnaryOp, Varies};

/// What a full tile of a simple instruction costs.
pub const CHEAP_CYCLES: usize = 50;

/// A kernel's body, and what is known of each node.
pub struct Body<'a> {
    pub kernel: &'a Kernel,
    pub types: Vec<ScalarType>,
    pub variation: Vec<Varies>,
    /// How many passes must be over before the node can be computed.
    pub passes_before: Vec<usize>,
    /// For a node that takes in the operation before it: the two operations and their three operands.
    pub merged: Vec<Option<(Pair, [NodeId; 3])>>,
}

/// What one pass does at each point.
#[derive(Default)]
pub struct Work {
    pub recalled: Vec<NodeId>,
    pub computed: Vec<NodeId>,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Copy)]
pub enum Effect {
    Reduce(NodeId),
    Check(usize),
    Store(usize),
}

impl<'a> Body<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let outer = if let Form::Rows { outer } = kernel.form { outer } else { 0 };
        let mut passes_before: Vec<usize> = Vec::new();
        for node in &kernel.body {
            let inherited = node.operands().map(|operand| passes_before[operand.0]).max().unwrap_or(0);
            passes_before.push(inherited + usize::from(matches!(node, Node::Reduce(..))));
        }
        let (types, variation) = (kernel.types(), kernel.variation(outer));
        let mut body = Self { kernel, types, variation, passes_before, merged: Vec::new() };
        let mut uses = vec![0; kernel.body.len()];
        let by_effects = body.effects().flat_map(|effect| body.needs(effect));
        kernel.body.iter().flat_map(Node::operands).chain(by_effects).for_each(|node| uses[node.0] += 1);
        for node in body.nodes() {
            body.merged.push(body.merge(node, &uses));
        }
        body
    }

    fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.kernel.body.len()).map(NodeId)
    }

    /// The pair that `node` makes with an operand that nothing else uses.
    fn merge(&self, node: NodeId, uses: &[usize]) -> Option<(Pair, [NodeId; 3])> {
        let Node::Binary(outer, left, right) = self.kernel.body[node.0] else { return None };
        [(left, right, false), (right, left, true)].into_iter().find_map(|(side, other, is_reversed)| {
            let Node::Binary(inner, a, b) = self.kernel.body[side.0] else { return None };
            let is_square = (inner, outer) == (BinaryOp::Sub, BinaryOp::Mul) && side == other;
            let is_free = uses[side.0] == 1 + usize::from(is_square) && self.merged[side.0].is_none();
            let pairs = Pair::takes(inner) && Pair::takes(outer) && self.variation[side.0] == self.variation[node.0];
            let pair = Pair { inner, outer, is_reversed, is_square };
            (is_free && pairs).then_some((pair, [a, b, if is_square { b } else { other }]))
        })
    }

    pub fn operands(&self, node: NodeId) -> Vec<NodeId> {
        self.merged[node.0].map_or_else(|| self.kernel.body[node.0].operands().collect(), |(_, all)| all.to_vec())
    }

    /// Checks come first, since they may read what a store overwrites.
    pub fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        (0..self.kernel.checks.len()).map(Effect::Check).chain((0..self.kernel.stores.len()).map(Effect::Store))
    }

    pub fn needs(&self, effect: Effect) -> Vec<NodeId> {
        match effect {
            Effect::Reduce(node) => self.kernel.body[node.0].operands().collect(),
            Effect::Check(check) => {
                let check = &self.kernel.checks[check];
                vec![check.holds, check.details[0], check.details[1]]
            }
            Effect::Store(store) => vec![self.kernel.stores[store].value],
        }
    }

    pub fn is_per_row(&self, effect: Effect) -> bool {
        match effect {
            Effect::Store(store) => self.kernel.stores[store].per_row,
            _ => {
                matches!(self.kernel.form, Form::Rows { .. })
                    && self.needs(effect).iter().all(|node| self.variation[node.0] != Varies::PerPoint)
            }
        }
    }

    /// Marks `roots` and all that they are computed from, going no further than a node at which `stops` holds.
    fn reach(&self, roots: impl Iterator<Item = NodeId>, stops: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let mut reached = vec![false; self.kernel.body.len()];
        roots.for_each(|root| reached[root.0] = true);
        for node in self.nodes().rev() {
            if reached[node.0] && !stops(node) {
                self.operands(node).into_iter().for_each(|operand| reached[operand.0] = true);
            }
        }
        self.nodes().filter(|node| reached[node.0]).collect()
    }

    pub fn live(&self) -> Vec<NodeId> {
        self.reach(self.effects().flat_map(|effect| self.needs(effect)), |_| false)
    }

    pub fn passes(&self, keeps: bool) -> Vec<Work> {
        let reductions: Vec<NodeId> =
            self.live().into_iter().filter(|node| matches!(self.kernel.body[node.0], Node::Reduce(..))).collect();
        let last = reductions.iter().map(|node| self.passes_before[node.0]).max().unwrap_or(0);
        let mut passes: Vec<Work> = (0..=last).map(|_| Work::default()).collect();
        for node in reductions {
            passes[self.passes_before[node.0] - 1].effects.push(Effect::Reduce(node));
        }
        passes[last].effects.extend(self.effects().filter(|effect| !self.is_per_row(*effect)));
        let mut known = vec![false; self.kernel.body.len()];
        for pass in &mut passes {
            let per_point = |node: NodeId| self.variation[node.0] == Varies::PerPoint;
            let roots = pass.effects.iter().flat_map(|effect| self.needs(*effect));
            let needed = self.reach(roots, |node| known[node.0] || !per_point(node));
            (pass.recalled, pass.computed) =
                needed.into_iter().filter(|node| per_point(*node)).partition(|node| known[node.0]);
            pass.computed.iter().for_each(|node| known[node.0] = keeps);
        }
        passes
    }

    fn may_be_overwritten(&self, node: NodeId, by: &Store) -> bool {
        matches!(&self.kernel.body[node.0], Node::Load(load) if self.kernel.may_overwrite(load.input, by.output))
    }

    /// Whether the elements that `node` loads are intact for as long as it is read.
    pub fn stays_valid(&self, node: NodeId) -> bool {
        let stores = &self.kernel.stores;
        let last_stored = stores.iter().rposition(|store| store.value == node);
        let earlier =
            if self.variation[node.0] == Varies::PerPoint { &stores[..last_stored.unwrap_or(0)] } else { stores };
        !earlier.iter().any(|store| self.may_be_overwritten(node, store))
    }

    /// The store to whose elements the `step`th node of a pass can be written at once.
    pub fn direct_store(&self, work: &Work, step: usize) -> Option<&'a Store> {
        let node = work.computed[step];
        let store = self.kernel.stores.iter().find(|store| store.value == node && !store.per_row)?;
        let dtype = self.kernel.outputs[store.output];
        let later = work.computed[step + 1..].iter().flat_map(|node| self.operands(*node));
        let mut still_read = later.chain(work.effects.iter().flat_map(|effect| self.needs(*effect)));
        let is_exact = !dtype.is_narrow() && dtype.computed_as() != ScalarType::Bool;
        (is_exact && !still_read.any(|node| self.may_be_overwritten(node, store))).then_some(store)
    }

    /// Roughly what a full tile of the node costs.
    pub fn cycles(&self, node: NodeId) -> usize {
        use UnaryOp::{Abs, Neg, Not};
        match self.kernel.body[node.0] {
            Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Atan2, ..) => 4000,
            Node::Unary(Abs | Neg | Not, _) => CHEAP_CYCLES,
            Node::Unary(..) | Node::Binary(BinaryOp::Div, ..) => 200,
            _ => CHEAP_CYCLES,
        }
    }
}
