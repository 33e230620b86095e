//! Analyzes a kernel's body: what each pass computes, which multiplications share a step with an addition, and what may
//! be done in place.

use crate::{
    Affine, BinaryOp, DType, Dim, Form, Kernel, Load, Node, NodeId, ReduceOp, Scalar, ScalarType, Store, UnaryOp,
    Varies,
};

/// The cost of a simple instruction over a full tile.
pub const CHEAP_CYCLES: usize = 120;

/// A set of a kernel's axes, as a bit mask. The axes from 63 on all share the last bit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct AxisSet(u64);

impl AxisSet {
    #[inline(always)]
    fn bit(axis: usize) -> u64 {
        1 << axis.min(63)
    }

    #[inline(always)]
    pub fn has(self, axis: usize) -> bool {
        self.0 & Self::bit(axis) != 0
    }

    fn with(self, axes: impl Iterator<Item = usize>) -> Self {
        Self(axes.fold(self.0, |all, axis| all | Self::bit(axis)))
    }

    /// The union of the sets of `nodes`, where `known` holds the set of each node.
    pub fn of(nodes: impl Iterator<Item = NodeId>, known: &[Self]) -> Self {
        Self(nodes.fold(0, |all, node| all | known[node.0].0))
    }
}

/// A kernel's body, and what is known of each node.
pub struct Body<'a> {
    pub kernel: &'a Kernel,
    pub types: Vec<ScalarType>,
    pub variation: Vec<Varies>,
    /// How many passes must be over before the node can be computed.
    pub passes_before: Vec<usize>,
    /// The axes that the node may vary along.
    pub axes: Vec<AxisSet>,
    /// How many times nodes and effects read the node.
    pub uses: Vec<usize>,
    pub merged: Vec<Option<MultiplyAdd>>,
}

/// A float addition or subtraction, merged with a multiplication that only it uses. One step computes both, but still
/// rounds after each.
#[derive(Clone, Copy)]
pub struct MultiplyAdd {
    pub factors: [NodeId; 2],
    pub term: NodeId,
    pub negates: Option<Negates>,
}

#[derive(Clone, Copy)]
pub enum Negates {
    Product,
    Term,
}

/// What one pass does at each point.
#[derive(Default)]
pub struct Work {
    pub reloaded: Vec<NodeId>,
    pub computed: Vec<NodeId>,
    pub effects: Vec<Effect>,
}

/// A reduction as one step: the node `after` combines a term with the node `before`.
pub struct Fold {
    pub reduction: NodeId,
    pub before: NodeId,
    pub after: NodeId,
    pub identity: Scalar,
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
        let (mut passes_before, mut axes) = (Vec::<usize>::new(), Vec::new());
        for node in &kernel.body {
            let inherited = node.operands().map(|operand| passes_before[operand.0]).max().unwrap_or(0);
            passes_before.push(inherited + usize::from(matches!(node, Node::Reduce(..))));
            let (inherited, all) = (AxisSet::of(node.operands(), &axes), 0..kernel.axes.len());
            axes.push(match node {
                Node::Index(at) | Node::Load(Load { at, .. }) => {
                    inherited.with(all.filter(|axis| at.strides[*axis] != Dim::ZERO))
                }
                Node::Reduce(..) => AxisSet::default().with(0..outer),
                Node::Product => inherited.with(all),
                _ => inherited,
            });
        }
        let (types, variation, uses) = (kernel.types(), kernel.variation(outer), vec![0; kernel.body.len()]);
        let mut body = Self { kernel, types, variation, passes_before, axes, uses, merged: Vec::new() };
        let by_effects: Vec<NodeId> = body.effects().flat_map(|effect| body.needs(effect)).collect();
        kernel.body.iter().flat_map(Node::operands).chain(by_effects).for_each(|node| body.uses[node.0] += 1);
        body.merged = body.nodes().map(|node| body.merge(node)).collect();
        body
    }

    fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.kernel.body.len()).map(NodeId)
    }

    fn merge(&self, node: NodeId) -> Option<MultiplyAdd> {
        let Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), left, right) = self.kernel.body[node.0] else {
            return None;
        };
        [(left, right, Negates::Term), (right, left, Negates::Product)].into_iter().find_map(|(side, term, negates)| {
            let Node::Binary(BinaryOp::Mul, a, b) = self.kernel.body[side.0] else { return None };
            let merges = self.uses[side.0] == 1 && self.variation[side.0] == self.variation[node.0];
            let merged = MultiplyAdd { factors: [a, b], term, negates: (op == BinaryOp::Sub).then_some(negates) };
            (merges && self.types[node.0].is_float()).then_some(merged)
        })
    }

    pub fn operands(&self, node: NodeId) -> Vec<NodeId> {
        match self.merged[node.0] {
            Some(MultiplyAdd { factors: [a, b], term, .. }) => vec![a, b, term],
            None => self.kernel.body[node.0].operands().collect(),
        }
    }

    /// The axes that a load's shift and guard vary along.
    pub fn lookup(&self, load: NodeId) -> AxisSet {
        AxisSet::of(self.kernel.body[load.0].operands(), &self.axes)
    }

    /// The size of one point's value in a register.
    pub fn lane_bytes(&self, node: NodeId) -> usize {
        if matches!(self.types[node.0], ScalarType::I64 | ScalarType::F64) { 8 } else { 4 }
    }

    /// The kernel's checks and stores. Checks come first, since they may read what a store overwrites.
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

    /// Finds `roots` and every node that they are computed from. It does not follow the operands of a node for which
    /// `stops` is true.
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

    pub fn passes(&self, caches: bool) -> Vec<Work> {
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
            (pass.reloaded, pass.computed) =
                needed.into_iter().filter(|node| per_point(*node)).partition(|node| known[node.0]);
            pass.computed.iter().for_each(|node| known[node.0] = caches);
        }
        passes
    }

    /// A kernel with the same nodes and a [`Fold`] for each of these reductions, which stores only what those give.
    /// `None` unless all are sums, minima or maxima.
    pub fn folding(&self, reductions: &[Effect]) -> Option<(Kernel, Vec<Fold>)> {
        let mut kernel = Kernel { stores: Vec::new(), checks: Vec::new(), ..self.kernel.clone() };
        let at = Affine { offset: Dim::ZERO, strides: vec![Dim::Const(1); kernel.axes.len()] };
        let mut folds = Vec::new();
        for effect in reductions {
            let Effect::Reduce(reduction) = *effect else { return None };
            let Node::Reduce(op, term) = kernel.body[reduction.0] else { return None };
            let combine = match op {
                ReduceOp::Sum => BinaryOp::Add,
                ReduceOp::Min => BinaryOp::Min,
                ReduceOp::Max => BinaryOp::Max,
                ReduceOp::Prod | ReduceOp::ArgMin | ReduceOp::ArgMax => return None,
            };
            let (ty, [before, after]) = (self.types[term.0], [0, 1].map(|next| NodeId(kernel.body.len() + next)));
            let total = Load { input: kernel.inputs.len(), at: at.clone(), shift: None, guard: None };
            // The reduction no longer counts as a use of the term.
            kernel.body[reduction.0] = Node::Const(op.identity(ty));
            kernel.body.extend([Node::Load(total), Node::Binary(combine, term, before)]);
            kernel.stores.push(Store { output: kernel.outputs.len(), at: at.clone(), value: after, per_row: false });
            kernel.inputs.push(ty.dtype());
            kernel.outputs.push(ty.dtype());
            folds.push(Fold { reduction, before, after, identity: op.identity(ty) });
        }
        Some((kernel, folds))
    }

    /// The input that `node` loads, if the store may overwrite that input in place.
    fn overwritten(&self, node: NodeId, by: &Store) -> Option<usize> {
        let Node::Load(Load { input, .. }) = self.kernel.body[node.0] else { return None };
        self.kernel.may_overwrite(input, by.output).then_some(input)
    }

    /// Whether no store can overwrite the elements that `node` loads while its value is still needed. If so, they can
    /// be read in place.
    pub fn stays_valid(&self, node: NodeId) -> bool {
        let stores = &self.kernel.stores;
        let last_stored = stores.iter().rposition(|store| store.value == node);
        let earlier =
            if self.variation[node.0] == Varies::PerPoint { &stores[..last_stored.unwrap_or(0)] } else { stores };
        !earlier.iter().any(|store| self.overwritten(node, store).is_some())
    }

    /// Finds the stores among `effects` that write `node` without converting it, so that it can be computed straight
    /// into the output.
    ///
    /// Each comes with the inputs that it may overwrite and that are still read after `node`, given that the pass
    /// computes its nodes in `order`.
    pub fn direct_stores(&self, node: NodeId, order: &[NodeId], effects: &[Effect]) -> Vec<(usize, Vec<usize>)> {
        let stores =
            effects.iter().filter_map(|effect| if let Effect::Store(index) = *effect { Some(index) } else { None });
        let direct = stores.filter_map(|index| {
            let store = &self.kernel.stores[index];
            let later = order.iter().skip_while(|other| **other != node).skip(1).flat_map(|node| self.operands(*node));
            let read = later.chain(effects.iter().flat_map(|effect| self.needs(*effect)));
            let dtype = self.kernel.outputs[store.output];
            let is_direct = store.value == node && !dtype.is_narrow() && dtype != DType::Bool;
            is_direct.then(|| (index, read.filter_map(|read| self.overwritten(read, store)).collect()))
        });
        direct.collect()
    }

    /// Roughly what a full tile of the node costs.
    pub fn cycles(&self, node: NodeId) -> usize {
        use UnaryOp::{Abs, Neg, Not};
        match self.kernel.body[node.0] {
            Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Atan2, ..) => 2000,
            Node::RandomWord(..) => 2000,
            Node::Unary(Abs | Neg | Not, _) => CHEAP_CYCLES,
            Node::Unary(..) | Node::Binary(BinaryOp::Div, ..) => 500,
            _ => CHEAP_CYCLES,
        }
    }
}
