//! Maps that load along one axis and store along another. They pass through square tiles in shared memory, so that both
//! sides are coalesced. The tile that node `k` loads is `tiles.tk`.

use crate::cuda::body::{Body, element_type};
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::{Group, is_dense};
use crate::cuda::packs::is_plain;
use crate::cuda::strategy::{Entry, LaunchConfig, WARP};
use crate::{Dim, Kernel, Load, Node, NodeId, Scalar};

const ENTRY: &str = "map_by_tiles";
const THREADS: u64 = 256;
/// With a shorter side, most of a tile's threads would idle.
const MIN_SIDE: u64 = 16;
/// This many fit in shared memory whatever their dtypes. Any other loads are made directly.
const MAX_TILES: usize = 5;

pub struct Transpose<'a> {
    kernel: &'a Kernel,
    /// The axis that the tiled loads are dense in.
    rows: Group,
    /// The axis that the first store is dense in.
    columns: Group,
    batches: Group,
    tiled: Vec<(NodeId, &'a Load)>,
}

impl<'a> Transpose<'a> {
    /// `None` unless some run would gain by tiles.
    pub fn find(kernel: &'a Kernel) -> Option<Self> {
        let dense_axis = |strides: &[Dim]| strides.iter().position(|stride| is_dense(*stride));
        let column = dense_axis(&kernel.stores.first()?.at.strides)?;
        let crosses = |stride: Dim| stride != Dim::ZERO && !is_dense(stride);
        let crossing = kernel.body.iter().enumerate().filter_map(|(id, node)| match node {
            Node::Load(load) if is_plain(load) && crosses(load.at.strides[column]) => Some((NodeId(id), load)),
            _ => None,
        });
        let row = crossing.clone().find_map(|(_, load)| dense_axis(&load.at.strides))?;
        let tiled = crossing.filter(|(_, load)| is_dense(load.at.strides[row])).take(MAX_TILES).collect();
        let [rows, columns] = [row, column].map(|axis| Group::new(axis, &kernel.axes[axis..=axis]));
        let mut batches = Group::new(0, &kernel.axes);
        batches.0.retain(|(axis, _)| ![row, column].contains(axis));
        let may_suit = [&rows, &columns].iter().all(|side| side.constant().is_none_or(|side| side >= MIN_SIDE));
        may_suit.then_some(Self { kernel, rows, columns, batches, tiled })
    }

    pub fn suits_every_run(&self) -> bool {
        self.rows.constant().and(self.columns.constant()).is_some()
    }

    pub fn entry(&self) -> Entry {
        Entry::new(ENTRY, THREADS, format!("map_tiles<{THREADS}>(kernel)"))
    }

    pub fn config(&self, numbers: &[Scalar]) -> Option<LaunchConfig> {
        let [batches, rows, columns] = [&self.batches, &self.rows, &self.columns].map(|axes| axes.count(numbers));
        let tiles = batches.saturating_mul(rows.div_ceil(WARP)).saturating_mul(columns.div_ceil(WARP));
        (rows.min(columns) >= MIN_SIDE).then(|| LaunchConfig::whole(ENTRY, tiles, THREADS))
    }

    pub fn write_members(&self, code: &mut Code) {
        code.getter("Index rows()", &self.rows.count_text());
        code.getter("Index columns()", &self.columns.count_text());
        code.braces("struct Tiles", ";", |code| {
            for (node, load) in &self.tiled {
                emit!(code, "Tile<{}> t{};", element_type(self.kernel.inputs[load.input]), node.0);
            }
        });
        self.write_method(code, "fill", |code| {
            for (node, Load { input, at, .. }) in &self.tiled {
                emit!(code, "tiles.t{}(row, column) = in{input}[{at}];", node.0);
            }
        });
        self.write_method(code, "visit_tile", |code| {
            let is_tiled = |node| self.tiled.iter().any(|(tiled, _)| *tiled == node);
            let body = Body::new(self.kernel);
            body.write_values(code, |node| is_tiled(node).then(|| format!("tiles.t{}(row, column)", node.0)));
            body.write_stores(code);
        });
    }

    fn write_method(&self, code: &mut Code, name: &str, inside: impl FnOnce(&mut Code)) {
        code.method(&format!("void {name}(Tiles& tiles, Index batch, Index row, Index column)"), |code| {
            self.batches.write_positions(code, "batch");
            self.rows.write_positions(code, "row");
            self.columns.write_positions(code, "column");
            inside(code);
        });
    }
}
