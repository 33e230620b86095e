//! Generates flash attention and its gradients. Halves go to the tensor cores, and other floats to tiles of scalar
//! work. When the queries are few, as in decoding, there is a block for each query and each part of the keys.

mod members;

use super::epilogue::Epilogue;
use super::{ENOUGH_WARPS, TENSOR_CORES, templates};
use crate::cuda::body::element_type;
use crate::cuda::code::Code;
use crate::cuda::indexing::{Group, body_fits_32_bits, constant, fit_32_bits};
use crate::cuda::strategy::{ANY, Entry, Generator, LaunchConfig, Rules, Split, WARP};
use crate::cuda::{Bindings, Route, Target};
use crate::{Attention, AttentionOutput, DType, Kernel, Operand, Scalar, ScalarType};

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    ByQuery,
    ByTiles,
}

/// The strategy is chosen by the number of queries. Only the plain result has a kernel for single ones.
const RULES: Rules<Strategy, 1> = Rules(&[(Strategy::ByQuery, [4]), (Strategy::ByTiles, [ANY])]);

const BY_QUERY: &str = "attention_by_query";
const BY_TILES: &str = "attention_by_tiles";
/// Without packs in the epilogue, and with them.
const ON_TENSOR_CORES: [&str; 2] = ["attention_on_tensor_cores", "attention_on_tensor_cores_in_packs"];

const QUERY_THREADS: u64 = 256;
const TILE_THREADS: u64 = 128;
/// The rows of a block on tensor cores: 16 for each warp.
const TENSOR_ROWS: u64 = TILE_THREADS / WARP * 16;
/// The most columns whose sums a warp keeps in registers. Its rows' operands may be twice that wide in all.
const TENSOR_COLUMNS: u64 = 128;

/// The keys are cut into parts until there are this many blocks.
const ENOUGH_BLOCKS: u64 = ENOUGH_WARPS * WARP / QUERY_THREADS;
/// The fewest keys that are worth a part of their own.
const MIN_SPAN: u64 = 64;

pub struct AttentionForm<'a> {
    kernel: &'a Kernel,
    attention: &'a Attention,
    epilogue: Epilogue<'a>,
    tensor_tile: Option<TensorTile>,
}

/// The widths of a block's operands on tensor cores, padded to whole fragments.
#[derive(Clone, Copy)]
struct TensorTile {
    depth: u64,
    features: u64,
}

impl TensorTile {
    /// `None` unless the operands are halves, whose widths are constants that fit in registers.
    fn of(kernel: &Kernel, attention: &Attention) -> Option<Self> {
        let Attention { output, query, key, value, backward, precision, .. } = attention;
        let has = |dtype: DType| move |operand: &Operand| kernel.inputs[operand.input] == dtype;
        let are_halves =
            [query, key, value].into_iter().chain(backward.iter().map(|it| &it.cotangent)).all(has(*precision))
                && backward.iter().flat_map(|it| &it.statistics).all(has(DType::F32));
        let padded = |width| Some(constant(width)?.max(1).next_multiple_of(16));
        let (depth, features) = (padded(attention.depth)?, padded(attention.features)?);
        let fits =
            if output.is_gradient() { depth.max(features) <= TENSOR_COLUMNS } else { depth <= 2 * TENSOR_COLUMNS };
        let features = if *output == AttentionOutput::Statistics { 16 } else { features.min(TENSOR_COLUMNS) };
        (precision.is_half() && are_halves && fits).then_some(Self { depth, features })
    }

    fn columns(self, output: AttentionOutput) -> u64 {
        if output.has_slopes() { self.depth } else { self.features }
    }

    /// The terms in a stage: as many as the registers that the rows and their sums leave can weigh.
    fn terms(self, output: AttentionOutput) -> u64 {
        let row_width = self.depth + if output.has_slopes() { self.features } else { 0 };
        if row_width > TENSOR_COLUMNS { 32 } else { 64 }
    }

    /// The size of the C++ `union Shared`.
    fn shared_bytes(self, output: AttentionOutput) -> u64 {
        let pitch = |width: u64| 2 * if width <= 32 { 32 } else { width.next_multiple_of(64) };
        let row = pitch(self.depth) + pitch(self.features);
        let (stages, sums) =
            (2 * self.terms(output) * (row + 3 * 4), TENSOR_ROWS * self.columns(output).next_multiple_of(32) * 4);
        (TENSOR_ROWS * row).max(stages).max(sums)
    }
}

impl<'a> AttentionForm<'a> {
    pub fn new(kernel: &'a Kernel, attention: &'a Attention, target: Target) -> Self {
        let (axes, rows) = (&kernel.axes, kernel.axes.len() - 2);
        let groups = [0..rows, rows..rows + 1, rows + 1..rows + 2].map(|part| Group::new(part.start, &axes[part]));
        let tensor_tile = TensorTile::of(kernel, attention).filter(|_| target.has_tensor_cores);
        Self { kernel, attention, epilogue: Epilogue::new(kernel, groups), tensor_tile }
    }

    /// How many columns each lane accumulates without tensor cores. The size of shared memory sets the limit.
    fn slots(&self) -> u64 {
        let limit = if self.attention.ty == ScalarType::F32 { 4 } else { 2 };
        self.epilogue.columns.constant().map_or(2, |columns| columns.div_ceil(WARP).clamp(1, limit))
    }

    fn is_plain(&self) -> bool {
        self.attention.output == AttentionOutput::Result && self.attention.dropout.is_none()
    }

    fn strategies(&self) -> Vec<Strategy> {
        if self.is_plain() { RULES.reachable([self.epilogue.rows.constant()]) } else { vec![Strategy::ByTiles] }
    }

    fn entries_on_tensor_cores(&self, tile @ TensorTile { depth, features }: TensorTile) -> Vec<Entry> {
        let Attention { output, precision, .. } = *self.attention;
        let (half, terms, shared_bytes) = (element_type(precision), tile.terms(output), tile.shared_bytes(output));
        let entry = |points: u64, is_fallback| {
            let shape = format!("{TILE_THREADS}, {half}, {depth}, {features}, {terms}, {shared_bytes}, {points}");
            let (name, call) =
                (ON_TENSOR_CORES[usize::from(points > 1)], format!("attend_on_tensor_cores<{shape}>(kernel)"));
            Entry { shared_bytes, is_fallback, needs_registers: true, ..Entry::new(name, TILE_THREADS, call) }
        };
        let points = self.epilogue.points();
        [entry(points, false)].into_iter().chain((points > 1).then(|| entry(1, self.epilogue.always_suits()))).collect()
    }
}

impl Generator for AttentionForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        let batches = &self.kernel.axes[..self.kernel.axes.len() - 2];
        body_fits_32_bits(self.kernel, numbers)
            && self.attention.sizes().into_iter().all(|size| fit_32_bits(&[size], [], numbers))
            // Within a batch, operands are addressed in 64 bits.
            && fit_32_bits(batches, self.attention.operands().map(|(operand, _)| &operand.at), numbers)
    }

    fn templates(&self) -> String {
        const SOFTMAX: &str = include_str!("softmax.cuh");
        let of_strategy = |strategy| match (strategy, self.tensor_tile) {
            (Strategy::ByQuery, _) => [SOFTMAX, include_str!("by_query.cuh")],
            (Strategy::ByTiles, None) => [SOFTMAX, include_str!("tiles.cuh")],
            (Strategy::ByTiles, Some(_)) => [TENSOR_CORES, include_str!("tensor_tiles.cuh")],
        };
        let (constants, dropout) =
            (self.constants(), self.attention.dropout.as_ref().map(|_| include_str!("dropout.cuh")));
        let shared = [&constants[..], include_str!("attention.cuh")].into_iter().chain(dropout);
        templates(self.attention.ty, shared.chain(self.strategies().into_iter().flat_map(of_strategy)))
    }

    fn write_members(&self, code: &mut Code) {
        self.write_sizes(code);
        self.write_operands(code);
        self.epilogue.write_members(code);
    }

    fn entries(&self) -> Vec<Entry> {
        let slots = self.slots();
        let entries = |strategy| match (strategy, self.tensor_tile) {
            (Strategy::ByQuery, _) => {
                vec![Entry::new(
                    BY_QUERY,
                    QUERY_THREADS,
                    format!("attend_by_query<{QUERY_THREADS}, {slots}>(kernel, split)"),
                )]
            }
            (Strategy::ByTiles, None) => {
                let call = format!("attend_tiles<{TILE_THREADS}, {slots}>(kernel)");
                vec![Entry { needs_registers: true, ..Entry::new(BY_TILES, TILE_THREADS, call) }]
            }
            (Strategy::ByTiles, Some(tile)) => self.entries_on_tensor_cores(tile),
        };
        self.strategies().into_iter().flat_map(entries).collect()
    }

    fn partial_bytes(&self) -> usize {
        // Besides its features, each part stores a maximum score and a total weight.
        let splits = self.strategies().contains(&Strategy::ByQuery);
        let values = if splits { ENOUGH_BLOCKS * (self.slots() * WARP + 2) } else { 0 };
        values as usize * self.attention.ty.dtype().bytes()
    }

    fn launch_configs(&self, bindings @ &Bindings { numbers, .. }: &Bindings<'_>) -> Vec<LaunchConfig> {
        let Epilogue { batches, rows, columns, .. } = &self.epilogue;
        let [batches, rows, columns] = [batches, rows, columns].map(|axes| axes.count(numbers));
        let blocks =
            |high: u64, wide: u64| batches.saturating_mul(rows.div_ceil(high)).saturating_mul(columns.div_ceil(wide));
        if self.is_plain() && RULES.choose([rows]) == Strategy::ByQuery {
            let (tasks, keys) = (blocks(1, self.slots() * WARP), self.attention.keys.resolve(numbers).unsigned_abs());
            let wanted = (ENOUGH_BLOCKS / tasks.max(1)).min(keys / MIN_SPAN);
            // A part is a multiple of the keys that a block's warps take in one round.
            let span = keys.div_ceil(wanted.max(1)).max(1).next_multiple_of(WARP);
            let split = Split { parts: keys.div_ceil(span).max(1), span, ..Split::NONE };
            return vec![LaunchConfig { entry: BY_QUERY, blocks: [tasks, split.parts], threads: QUERY_THREADS, split }];
        }
        let (entry, blocks) = self.tensor_tile.map_or((BY_TILES, blocks(WARP, self.slots() * WARP)), |tile| {
            let in_packs = self.epilogue.points() > 1 && self.epilogue.suits(bindings);
            (ON_TENSOR_CORES[usize::from(in_packs)], blocks(TENSOR_ROWS, tile.columns(self.attention.output)))
        });
        vec![LaunchConfig::whole(entry, blocks, TILE_THREADS)]
    }

    fn routes(&self) -> Vec<Route> {
        let route = |strategy| match (strategy, self.tensor_tile) {
            (Strategy::ByQuery, _) => Route::MatrixVector,
            (Strategy::ByTiles, None) => Route::Scalar,
            (Strategy::ByTiles, Some(_)) => Route::TensorCores,
        };
        self.strategies().into_iter().map(route).collect()
    }
}
