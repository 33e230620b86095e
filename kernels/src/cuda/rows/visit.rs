//! Generates the statements with which a team of threads processes a row.
//!
//! A thread takes one pack on each iteration along the row. If the iterations are few, the row is *cached* in
//! registers: the loops are unrolled, a pass starts with all of its loads, and node `k` is kept for later passes in the
//! array `ck`. Otherwise each pass loads and computes again what it needs.

use super::passes::{Passes, Reduction, Values};
use crate::cuda::body::{Body, literal, value_type, write_store};
use crate::cuda::coarsening::Coarsening;
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::Group;
use crate::cuda::packs::Packs;
use crate::{Kernel, Load, NodeId, ReduceOp, ScalarType};

/// The most registers for the values that a thread loads and caches. Not all are live at once, and a block of 512
/// threads has 128 registers for each thread.
const MAX_REGISTERS: u64 = 96;
const MAX_CACHED_POINTS: u64 = 32;
/// This limits the unrolled code, and so the time to compile it.
const MAX_UNROLLED_NODES: u64 = 1_024;

pub struct Visit<'a> {
    kernel: &'a Kernel,
    body: Body<'a>,
    passes: Passes<'a>,
    rows: Group,
    row: Group,
    packs: Packs<'a>,
    /// If the row is cached, the number of iterations that a thread makes along it.
    iterations: Option<u64>,
    values: Vec<Values>,
    pub coarsening: Coarsening,
}

impl<'a> Visit<'a> {
    /// `iterations` is the most that a thread makes, if there is a bound.
    pub fn new(kernel: &'a Kernel, outer: usize, packs: Packs<'a>, iterations: Option<u64>) -> Self {
        let (rows, row) = (Group::new(0, &kernel.axes[..outer]), Group::new(outer, &kernel.axes[outer..]));
        let passes = Passes::new(kernel, outer);
        let values = passes.point_values(true);
        let coarsening = Coarsening::find(&rows, &packs, values.iter().flat_map(|pass| pass.computed.iter().copied()));
        let cached = Self { kernel, body: Body::new(kernel), passes, rows, row, packs, iterations, values, coarsening };
        if cached.gains_by_caching() {
            return cached;
        }
        Self { iterations: None, values: cached.passes.point_values(false), coarsening: Coarsening::NONE, ..cached }
    }

    fn gains_by_caching(&self) -> bool {
        let points = self.iterations.map_or(0, |iterations| iterations.saturating_mul(self.packs.points));
        let computed = || self.values.iter().flat_map(|pass| pass.computed.iter().copied());
        let in_registers = computed().filter(|node| self.packs.load_of(*node).is_some() || self.is_cached(*node));
        let registers: usize = in_registers.map(|node| self.body.types[node.0].dtype().bytes().div_ceil(4)).sum();
        (1..=MAX_CACHED_POINTS).contains(&points)
            && points * computed().count() as u64 <= MAX_UNROLLED_NODES
            && points * registers as u64 <= MAX_REGISTERS
            && (!self.coarsening.invariant.is_empty() || computed().any(|node| self.is_cached(node)))
    }

    fn is_cached(&self, node: NodeId) -> bool {
        self.values.iter().any(|pass| pass.reloaded.binary_search(&node).is_ok())
    }

    /// Writes the statements. The variables `team` and `grid_stride` must be in scope.
    pub fn write(&self, code: &mut Code) {
        code.line("const Index row = team.row;");
        self.rows.write_positions(code, "row");
        self.write_early_loads(code, &self.coarsening.invariant);
        self.coarsening.write(code, |code| {
            let (storing_pass, final_pass) = (self.passes.storing_pass(), self.passes.final_pass());
            for pass in 0..=storing_pass {
                self.passes.row_values(pass).for_each(|node| self.body.write_node(code, node));
                if pass < storing_pass {
                    self.write_reducing_pass(code, pass);
                }
            }
            code.line("// Every member has read the row's own values before any is overwritten.");
            code.line("team.barrier();");
            if self.passes.needed().any(|pass| pass == storing_pass) {
                self.write_pass(code, storing_pass);
            }
            code.block(&format!("if (team.makes({final_pass}) && team.first() == 0)"), |code| {
                self.write_checks(code, final_pass);
                self.passes.stores(final_pass).into_iter().for_each(|store| write_store(code, store));
            });
        });
    }

    fn write_reducing_pass(&self, code: &mut Code, pass: usize) {
        for Reduction { node, op, operand, .. } in self.passes.reductions(pass) {
            let ty = self.body.types[operand.0];
            emit!(code, "{} r{} = {{{}}};", reducer(op, ty), node.0, literal(op.identity(ty)));
        }
        self.write_pass(code, pass);
        self.passes
            .reductions(pass)
            .for_each(|each| emit!(code, "team.combine(r{}, {pass}, {});", each.node.0, each.slot));
        emit!(code, "if (team.stops_after({pass})) return;");
    }

    fn write_pass(&self, code: &mut Code, pass: usize) {
        let Values { computed, reloaded } = &self.values[pass];
        let cached = || computed.iter().filter(|node| self.is_cached(**node));
        for node in cached() {
            let (ty, iterations) = (value_type(self.body.types[node.0]), self.iterations.unwrap_or_default());
            emit!(code, "{ty} c{}[{iterations}][{}];", node.0, self.packs.points);
        }
        let own: Vec<_> = computed.iter().copied().filter(|node| !self.coarsening.invariant.contains(node)).collect();
        self.write_early_loads(code, &own);
        let write_point = |code: &mut Code| {
            reloaded.iter().for_each(|node| self.body.define(code, *node, &format!("c{}[iteration][member]", node.0)));
            for &node in computed {
                match self.early_load(node) {
                    Some(_) => self.body.define(code, node, &format!("widen({}.at[member])", self.pack_of(node))),
                    None => self.body.write_node(code, node),
                }
            }
            cached().for_each(|node| emit!(code, "c{}[iteration][member] = {node};", node.0));
            for Reduction { node, operand, .. } in self.passes.reductions(pass) {
                emit!(code, "r{}.take({operand}, point + member);", node.0);
            }
            self.write_checks(code, pass);
        };
        code.block(&format!("if (team.makes({pass}))"), |code| {
            self.write_iterations(code, |code| {
                for (node, load) in self.early_loads(computed).filter(|_| self.iterations.is_none()) {
                    emit!(code, "const auto {} = {};", self.pack_of(node), self.packs.loaded(load));
                }
                self.packs.write_members(code, &self.passes.stores(pass), write_point);
            });
        });
    }

    /// The node's load, if it is made before the point's arithmetic.
    fn early_load(&self, node: NodeId) -> Option<&'a Load> {
        self.packs.load_of(node).filter(|_| self.packs.points > 1 || self.iterations.is_some())
    }

    fn early_loads(&self, nodes: &[NodeId]) -> impl Iterator<Item = (NodeId, &'a Load)> {
        nodes.iter().filter_map(|&node| Some((node, self.early_load(node)?)))
    }

    fn pack_of(&self, node: NodeId) -> String {
        format!("p{}{}", node.0, if self.iterations.is_some() { "[iteration]" } else { "" })
    }

    /// For a cached row, issues the loads of all iterations first, so that their latencies overlap.
    fn write_early_loads(&self, code: &mut Code, nodes: &[NodeId]) {
        let Some(iterations) = self.iterations.filter(|_| self.early_loads(nodes).next().is_some()) else { return };
        for (node, load) in self.early_loads(nodes) {
            emit!(code, "{} p{}[{iterations}];", self.packs.type_of(self.kernel.inputs[load.input]), node.0);
        }
        self.write_iterations(code, |code| {
            for (node, load) in self.early_loads(nodes) {
                emit!(code, "{} = {};", self.pack_of(node), self.packs.loaded(load));
            }
        });
    }

    /// Writes `inside` for each of a thread's packs, with its first `point` and its positions in scope.
    fn write_iterations(&self, code: &mut Code, inside: impl FnOnce(&mut Code)) {
        let points = self.packs.points;
        let at_point = |code: &mut Code| {
            self.row.write_positions(code, "point");
            inside(code);
        };
        let Some(iterations) = self.iterations else {
            let (first, step) = (format!("team.first() * {points}"), format!("team.stride() * {points}"));
            return code.block(&format!("for (Index point = {first}; point < length(); point += {step})"), at_point);
        };
        code.unrolled("iteration", iterations, |code| {
            emit!(code, "const Index point = (team.first() + iteration * team.stride()) * {points};");
            code.block("if (point < length())", at_point);
        });
    }

    fn write_checks(&self, code: &mut Code, pass: usize) {
        self.passes.checks(pass).into_iter().for_each(|check| self.body.write_check(code, check));
    }
}

fn reducer(op: ReduceOp, ty: ScalarType) -> String {
    let name = value_type(ty);
    match op {
        ReduceOp::Sum if ty.is_float() => format!("Sum<{name}>"),
        ReduceOp::Sum => format!("Fold<{name}, add>"),
        ReduceOp::Prod if ty.is_float() => "FloatProduct".into(),
        ReduceOp::Prod => format!("Fold<{name}, multiply>"),
        ReduceOp::Min => format!("Fold<{name}, minimum>"),
        ReduceOp::Max => format!("Fold<{name}, maximum>"),
        ReduceOp::ArgMin => format!("Search<{name}, false>"),
        ReduceOp::ArgMax => format!("Search<{name}, true>"),
    }
}
