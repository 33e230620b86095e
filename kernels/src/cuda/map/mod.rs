//! Map kernels. Each thread takes a point or a pack of points, and neighbouring threads run along the axis that most
//! accesses are dense in. A transpose uses tiles instead.

mod transpose;

use super::Bindings;
use super::body::Body;
use super::coarsening::Coarsening;
use super::code::{Code, emit};
use super::indexing::{Group, accesses, body_fits_32_bits, is_dense};
use super::packs::Packs;
use super::strategy::{Entry, Generator, LaunchConfig};
use crate::{Dim, Kernel, NodeId, Scalar};
use transpose::Transpose;

const BY_POINTS: &str = "map";
const BY_PACKS: &str = "map_in_packs";
const THREADS: u64 = 256;
/// With fewer points than this, a thread for each point is faster than packs.
const MIN_PACKED: u64 = 1_024;

pub struct MapForm<'a> {
    kernel: &'a Kernel,
    axes: Group,
    packs: Option<Packs<'a>>,
    transpose: Option<Transpose<'a>>,
}

impl<'a> MapForm<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let mut axes = Group::new(0, &kernel.axes);
        axes.0.sort_by_key(|(axis, _)| accesses(kernel).filter(|at| is_dense(at.strides[*axis])).count());
        let may_be_large = axes.constant().is_none_or(|points| points >= MIN_PACKED);
        let packs = axes.0.last().filter(|_| may_be_large).and_then(|&(axis, extent)| {
            Packs::along(kernel, axis).filter(|packs| axes.0.len() == 1 || packs.may_divide(extent))
        });
        Self { kernel, axes, packs, transpose: Transpose::find(kernel) }
    }

    /// Whether the last pack may be cut short. That is allowed only where there is one axis.
    fn is_ragged(&self, packs: &Packs<'_>) -> bool {
        matches!(self.axes.0[..], [(_, extent)] if !matches!(extent, Dim::Const(points) if packs.divide(points)))
    }

    fn needs_points(&self) -> bool {
        !self.transpose.as_ref().is_some_and(Transpose::suits_every_run)
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        (0..self.kernel.body.len()).map(NodeId)
    }

    fn write_visit(&self, code: &mut Code, name: &str, packs: &Packs<'_>) {
        let coarsening = Coarsening::find(&self.axes, packs, self.nodes());
        // Without packs, a load is made where it is used, so that a long body needs fewer registers.
        let early = |node| packs.load_of(node).filter(|_| packs.points > 1 || coarsening.invariant.contains(&node));
        let write_loads = |code: &mut Code, invariant: bool| {
            for node in self.nodes().filter(|node| coarsening.invariant.contains(node) == invariant) {
                early(node).inspect(|load| emit!(code, "const auto p{} = {};", node.0, packs.loaded(load)));
            }
        };
        code.method(&format!("void {name}(Index point, Index grid_stride)"), |code| {
            self.axes.write_positions(code, "point");
            write_loads(code, true);
            coarsening.write(code, |code| {
                write_loads(code, false);
                packs.write_members(code, &Vec::from_iter(&self.kernel.stores), |code| {
                    let element = |node| early(node).map(|_| format!("p{}.at[member]", node.0));
                    Body::new(self.kernel).write_values(code, element);
                });
            });
        });
    }
}

impl Generator for MapForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        body_fits_32_bits(self.kernel, numbers)
    }

    fn templates(&self) -> String {
        include_str!("map.cuh").into()
    }

    fn write_members(&self, code: &mut Code) {
        self.transpose.iter().for_each(|transpose| transpose.write_members(code));
        if self.needs_points() {
            self.write_visit(code, "visit", &Packs::single(self.kernel));
        }
        self.packs.iter().for_each(|packs| self.write_visit(code, "visit_pack", packs));
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |name, template: String| Entry::new(name, THREADS, template + "(kernel, split)");
        let by_points = self.needs_points().then(|| entry(BY_POINTS, format!("map_points<{THREADS}>")));
        let by_packs = self.packs.map(|packs| {
            entry(BY_PACKS, format!("map_packs<{THREADS}, {}, {}>", packs.points, self.is_ragged(&packs)))
        });
        [by_points, by_packs, self.transpose.as_ref().map(Transpose::entry)].into_iter().flatten().collect()
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let numbers = bindings.numbers;
        if let Some(config) = self.transpose.as_ref().and_then(|transpose| transpose.config(numbers)) {
            return vec![config];
        }
        let points = self.axes.count(numbers);
        let packs = self.packs.filter(|packs| {
            let is_whole = self.is_ragged(packs) || packs.divide(self.axes.innermost(numbers));
            points >= MIN_PACKED && is_whole && packs.are_aligned(bindings)
        });
        let (entry, packs) = packs.map_or((BY_POINTS, Packs::single(self.kernel)), |packs| (BY_PACKS, packs));
        let split = Coarsening::split(numbers, points, points / packs.points, || {
            Coarsening::find(&self.axes, &packs, self.nodes())
        });
        vec![LaunchConfig { split, ..LaunchConfig::whole(entry, split.span.div_ceil(packs.points * THREADS), THREADS) }]
    }
}
