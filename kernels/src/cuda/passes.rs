//! The body of a row kernel, as passes along the row.
//!
//! Pass `p` makes the reductions that need only those of earlier passes, and computes again the per-point values
//! that they use. After the last come a pass for the per-point stores and then the per-row stores, so that nothing
//! is overwritten while it may still be read.

use super::body::{Body, literal, value_type, write_store};
use super::code::{Code, emit};
use super::indexing::Group;
use crate::{Check, Kernel, Node, NodeId, ReduceOp, ScalarType, Store, Varies};

pub struct Passes<'a> {
    kernel: &'a Kernel,
    body: Body<'a>,
    row: Group,
    variation: Vec<Varies>,
    /// For each node, how many passes must end before it can be computed.
    levels: Vec<usize>,
}

struct Reduction {
    node: NodeId,
    op: ReduceOp,
    operand: NodeId,
    /// Its place among all of the kernel's reductions.
    slot: usize,
}

impl<'a> Passes<'a> {
    pub fn new(kernel: &'a Kernel, outer: usize) -> Self {
        let mut levels: Vec<usize> = Vec::with_capacity(kernel.body.len());
        for node in &kernel.body {
            let inherited = node.operands().map(|operand| levels[operand.0]).max().unwrap_or(0);
            levels.push(inherited + usize::from(matches!(node, Node::Reduce(..))));
        }
        let row = Group::new(outer, &kernel.axes[outer..]);
        Self { kernel, body: Body::new(kernel), row, variation: kernel.variation(outer), levels }
    }

    fn reductions(&self) -> impl Iterator<Item = Reduction> {
        let found = self.kernel.body.iter().enumerate().filter_map(|(node, kind)| match *kind {
            Node::Reduce(op, operand) => Some((NodeId(node), op, operand)),
            _ => None,
        });
        found.enumerate().map(|(slot, (node, op, operand))| Reduction { node, op, operand, slot })
    }

    pub fn reduction_count(&self) -> usize {
        self.reductions().count()
    }

    /// The pass that makes the per-point stores, which is also the number of passes that reduce.
    fn storing_pass(&self) -> usize {
        self.levels.iter().copied().max().unwrap_or(0)
    }

    /// The pass that makes the per-row stores. It does not go along the row.
    pub fn closing_pass(&self) -> usize {
        self.storing_pass() + 1
    }

    /// The passes that have something to do.
    pub fn needed(&self) -> impl Iterator<Item = usize> {
        (0..=self.closing_pass())
            .filter(|&pass| pass < self.storing_pass() || self.stores(pass).len() + self.checks(pass).len() > 0)
    }

    fn stores(&self, pass: usize) -> Vec<&Store> {
        self.kernel.stores.iter().filter(|store| pass == self.storing_pass() + usize::from(store.per_row)).collect()
    }

    fn checks(&self, pass: usize) -> Vec<usize> {
        let pass_of = |check: &Check| {
            let nodes = nodes_of(check);
            if nodes.iter().all(|node| self.variation[node.0] != Varies::PerPoint) {
                return self.closing_pass();
            }
            nodes.iter().fold(0, |level, node| level.max(self.levels[node.0]))
        };
        (0..self.kernel.checks.len()).filter(|&check| pass_of(&self.kernel.checks[check]) == pass).collect()
    }

    /// The statements for one row, given its `team` and its positions along the outer axes.
    pub fn write(&self, code: &mut Code) {
        for pass in 0..self.storing_pass() {
            self.write_row_values(code, pass);
            self.write_reducing_pass(code, pass);
        }
        self.write_row_values(code, self.storing_pass());
        code.line("// Every member has read the row's own values before any is overwritten.");
        code.line("team.barrier();");
        for pass in self.needed().filter(|pass| *pass >= self.storing_pass()) {
            if pass == self.closing_pass() {
                let head = format!("if (team.makes({pass}) && team.first() == 0)");
                code.block(&head, |code| self.write_effects(code, pass));
            } else {
                self.write_loop(code, pass, &[]);
            }
        }
    }

    fn write_row_values(&self, code: &mut Code, level: usize) {
        let is_due = |node: &usize| self.levels[*node] == level && self.variation[*node] != Varies::PerPoint;
        (0..self.levels.len()).filter(is_due).for_each(|node| self.body.write_node(code, NodeId(node)));
    }

    fn write_reducing_pass(&self, code: &mut Code, pass: usize) {
        let reductions: Vec<_> = self.reductions().filter(|each| self.levels[each.operand.0] == pass).collect();
        for Reduction { node, op, operand, .. } in &reductions {
            let ty = self.body.types[operand.0];
            emit!(code, "{} r{} = {{{}}};", reducer(*op, ty), node.0, literal(op.identity(ty)));
        }
        self.write_loop(code, pass, &reductions);
        reductions.iter().for_each(|each| emit!(code, "team.combine(r{}, {pass}, {});", each.node.0, each.slot));
        emit!(code, "if (team.stops_after({pass})) return;");
    }

    fn write_loop(&self, code: &mut Code, pass: usize, reductions: &[Reduction]) {
        let checked = self.checks(pass).into_iter().flat_map(|check| nodes_of(&self.kernel.checks[check]));
        let stored = self.stores(pass).into_iter().map(|store| store.value);
        let nodes = self.point_values(reductions.iter().map(|each| each.operand).chain(checked).chain(stored));
        code.block(&format!("if (team.makes({pass}))"), |code| {
            code.block("for (Index point = team.first(); point < length(); point += team.stride())", |code| {
                self.row.write_positions(code, "point");
                nodes.iter().for_each(|node| self.body.write_node(code, *node));
                reductions.iter().for_each(|each| emit!(code, "r{}.take({}, point);", each.node.0, each.operand));
                self.write_effects(code, pass);
            });
        });
    }

    fn write_effects(&self, code: &mut Code, pass: usize) {
        self.checks(pass).into_iter().for_each(|check| self.body.write_check(code, check));
        self.stores(pass).into_iter().for_each(|store| write_store(code, store));
    }

    /// The per-point nodes that `roots` need, in order.
    fn point_values(&self, roots: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let mut wanted = vec![false; self.levels.len()];
        roots.for_each(|root| wanted[root.0] = true);
        let mut nodes = Vec::new();
        for node in (0..wanted.len()).rev() {
            if wanted[node] && self.variation[node] == Varies::PerPoint {
                self.kernel.body[node].operands().for_each(|operand| wanted[operand.0] = true);
                nodes.push(NodeId(node));
            }
        }
        nodes.reverse();
        nodes
    }
}

fn nodes_of(check: &Check) -> [NodeId; 3] {
    [check.holds, check.details[0], check.details[1]]
}

fn reducer(op: ReduceOp, ty: ScalarType) -> String {
    let name = value_type(ty);
    match op {
        ReduceOp::Sum if ty.is_float() => format!("Sum<{name}>"),
        ReduceOp::Sum => format!("Fold<{name}, add>"),
        // In f32, the roundings of many factors near 1 all lean one way.
        ReduceOp::Prod if ty.is_float() => "Fold<double, multiply>".into(),
        ReduceOp::Prod => format!("Fold<{name}, multiply>"),
        ReduceOp::Min => format!("Fold<{name}, minimum>"),
        ReduceOp::Max => format!("Fold<{name}, maximum>"),
        ReduceOp::ArgMin => format!("Search<{name}, false>"),
        ReduceOp::ArgMax => format!("Search<{name}, true>"),
    }
}
