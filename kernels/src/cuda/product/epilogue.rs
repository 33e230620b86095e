//! The epilogue of a product: the kernel's body, for one sum or for a pack of neighbours in a row.

use crate::cuda::Bindings;
use crate::cuda::body::Body;
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::Group;
use crate::cuda::packs::Packs;
use crate::{Dim, Kernel, NodeId};

pub struct Epilogue<'a> {
    kernel: &'a Kernel,
    pub batches: Group,
    pub rows: Group,
    pub columns: Group,
    packs: Option<Packs<'a>>,
}

impl<'a> Epilogue<'a> {
    pub fn new(kernel: &'a Kernel, [batches, rows, columns]: [Group; 3]) -> Self {
        let innermost = columns.0.last();
        let packs = innermost.and_then(|&(axis, extent)| Packs::along(kernel, axis).filter(|it| it.may_divide(extent)));
        Self { kernel, batches, rows, columns, packs }
    }

    /// The points in a pack, which is 1 if constants rule packs out.
    pub fn points(&self) -> u64 {
        self.packs.map_or(1, |packs| packs.points)
    }

    /// Whether a run can be finished [`Self::points`] at a time.
    pub fn suits(&self, bindings: &Bindings<'_>) -> bool {
        self.packs.is_none_or(|it| it.divide(self.columns.innermost(bindings.numbers)) && it.are_aligned(bindings))
    }

    /// Whether every run with aligned buffers can.
    pub fn always_suits(&self) -> bool {
        self.packs.is_none_or(|it| matches!(self.columns.0.last(), Some((_, Dim::Const(_)))) && it.are_always_aligned())
    }

    pub fn write_members(&self, code: &mut Code) {
        for packs in [Packs::single(self.kernel)].into_iter().chain(self.packs) {
            let points = packs.points;
            code.method(
                &format!("void finish(Index batch, Index row, Index column, Pack<Value, {points}> sums)"),
                |code| {
                    self.batches.write_positions(code, "batch");
                    self.rows.write_positions(code, "row");
                    self.columns.write_positions(code, "column");
                    let early = |node| packs.load_of(node).filter(|_| points > 1);
                    for node in (0..self.kernel.body.len()).map(NodeId) {
                        early(node).inspect(|load| emit!(code, "const auto p{} = {};", node.0, packs.loaded(load)));
                    }
                    packs.write_members(code, &Vec::from_iter(&self.kernel.stores), |code| {
                        code.line("const Value product = sums.at[member];");
                        Body::new(self.kernel)
                            .write_values(code, |node| early(node).map(|_| format!("p{}.at[member]", node.0)));
                    });
                },
            );
        }
    }
}
