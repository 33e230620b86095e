//! What a row kernel does in each of its passes along the row.
//!
//! Pass `p` makes the reductions that need only those of earlier passes. After the last come a pass for the per-point
//! stores and then the per-row stores, so that nothing is overwritten while it may still be read.

use crate::{Check, Kernel, Node, NodeId, ReduceOp, Store, Varies};

pub struct Passes<'a> {
    kernel: &'a Kernel,
    variation: Vec<Varies>,
    /// For each node, how many passes must end before it can be computed.
    levels: Vec<usize>,
}

pub struct Reduction {
    pub node: NodeId,
    pub op: ReduceOp,
    pub operand: NodeId,
    /// Its place among all of the kernel's reductions.
    pub slot: usize,
}

/// The per-point nodes of one pass. Both lists are in the order of the body.
#[derive(Default)]
pub struct Values {
    pub computed: Vec<NodeId>,
    /// The nodes that an earlier pass has cached in registers.
    pub reloaded: Vec<NodeId>,
}

impl<'a> Passes<'a> {
    pub fn new(kernel: &'a Kernel, outer: usize) -> Self {
        let mut levels: Vec<usize> = Vec::with_capacity(kernel.body.len());
        for node in &kernel.body {
            let inherited = node.operands().map(|operand| levels[operand.0]).max().unwrap_or(0);
            levels.push(inherited + usize::from(matches!(node, Node::Reduce(..))));
        }
        Self { kernel, variation: kernel.variation(outer), levels }
    }

    pub fn all_reductions(&self) -> impl Iterator<Item = Reduction> {
        let found = self.kernel.body.iter().enumerate().filter_map(|(node, kind)| match *kind {
            Node::Reduce(op, operand) => Some((NodeId(node), op, operand)),
            _ => None,
        });
        found.enumerate().map(|(slot, (node, op, operand))| Reduction { node, op, operand, slot })
    }

    pub fn reductions(&self, pass: usize) -> impl Iterator<Item = Reduction> {
        self.all_reductions().filter(move |each| self.levels[each.operand.0] == pass)
    }

    /// The pass that makes the per-point stores, which is also the number of passes that reduce.
    pub fn storing_pass(&self) -> usize {
        self.levels.iter().copied().max().unwrap_or(0)
    }

    /// The pass that makes the per-row stores. It does not go along the row.
    pub fn final_pass(&self) -> usize {
        self.storing_pass() + 1
    }

    /// The passes that have something to do.
    pub fn needed(&self) -> impl Iterator<Item = usize> {
        (0..=self.final_pass())
            .filter(|&pass| pass < self.storing_pass() || self.stores(pass).len() + self.checks(pass).len() > 0)
    }

    /// Whether only the first pass goes along the row.
    pub fn are_one_sweep(&self) -> bool {
        self.needed().all(|pass| pass == 0 || pass == self.final_pass())
    }

    pub fn stores(&self, pass: usize) -> Vec<&'a Store> {
        let storing_pass = self.storing_pass();
        self.kernel.stores.iter().filter(|store| pass == storing_pass + usize::from(store.per_row)).collect()
    }

    pub fn checks(&self, pass: usize) -> Vec<usize> {
        let pass_of = |check: &Check| {
            let nodes = nodes_of(check);
            if nodes.iter().all(|node| self.variation[node.0] != Varies::PerPoint) {
                return self.final_pass();
            }
            nodes.iter().fold(0, |level, node| level.max(self.levels[node.0]))
        };
        (0..self.kernel.checks.len()).filter(|&check| pass_of(&self.kernel.checks[check]) == pass).collect()
    }

    /// The nodes that are the same all along the row, and can be computed just before this pass.
    pub fn row_values(&self, pass: usize) -> impl Iterator<Item = NodeId> {
        let is_due = move |node: &usize| self.levels[*node] == pass && self.variation[*node] != Varies::PerPoint;
        (0..self.levels.len()).filter(is_due).map(NodeId)
    }

    /// The per-point nodes of each pass along the row. If the row is `cached` in registers, no node is computed twice.
    pub fn point_values(&self, cached: bool) -> Vec<Values> {
        let mut is_cached = vec![false; self.levels.len()];
        let values_of = |pass| {
            let checked = self.checks(pass).into_iter().flat_map(|check| nodes_of(&self.kernel.checks[check]));
            let stored = self.stores(pass).into_iter().map(|store| store.value);
            let roots = self.reductions(pass).map(|each| each.operand).chain(checked).chain(stored);
            let mut wanted = vec![false; self.levels.len()];
            roots.for_each(|root| wanted[root.0] = true);
            let mut values = Values::default();
            for node in (0..wanted.len()).rev() {
                if !wanted[node] || self.variation[node] != Varies::PerPoint {
                    continue;
                }
                if std::mem::replace(&mut is_cached[node], cached) {
                    values.reloaded.push(NodeId(node));
                } else {
                    self.kernel.body[node].operands().for_each(|operand| wanted[operand.0] = true);
                    values.computed.push(NodeId(node));
                }
            }
            values.computed.reverse();
            values.reloaded.reverse();
            values
        };
        (0..=self.storing_pass()).map(values_of).collect()
    }
}

fn nodes_of(check: &Check) -> [NodeId; 3] {
    [check.holds, check.details[0], check.details[1]]
}
