//! Generates flash attention. It uses tiles of queries and keys, or when the queries are few, a block for each query
//! and each part of the keys.

use super::{ENOUGH_WARPS, templates};
use crate::cuda::Bindings;
use crate::cuda::body::{Body, element_type};
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::{Group, body_fits_32_bits, fit_32_bits};
use crate::cuda::strategy::{ANY, Entry, Generator, LaunchConfig, Rules, Split, WARP};
use crate::{Attention, Kernel, Operand, Scalar, ScalarType};

#[derive(Clone, Copy, PartialEq)]
struct Strategy {
    name: &'static str,
    template: &'static str,
    threads: u64,
    /// The number of queries that one block takes.
    queries: u64,
}

const BY_QUERY: Strategy =
    Strategy { name: "attention_by_query", template: "attend_by_query", threads: 256, queries: 1 };
const BY_TILES: Strategy =
    Strategy { name: "attention_by_tiles", template: "attend_tiles", threads: 128, queries: WARP };

/// The strategy is chosen by the number of queries.
const RULES: Rules<Strategy, 1> = Rules(&[(BY_QUERY, [4]), (BY_TILES, [ANY])]);

/// The keys are cut into parts until there are this many blocks.
const ENOUGH_BLOCKS: u64 = ENOUGH_WARPS * WARP / BY_QUERY.threads;
/// The fewest keys that are worth a part of their own.
const MIN_SPAN: u64 = 64;

pub struct AttentionForm<'a> {
    pub kernel: &'a Kernel,
    pub attention: &'a Attention,
}

impl AttentionForm<'_> {
    /// The batches, the queries and the features.
    fn sizes(&self) -> [Group; 3] {
        let (axes, queries) = (&self.kernel.axes, self.kernel.axes.len() - 2);
        [0..queries, queries..queries + 1, queries + 1..queries + 2].map(|part| Group::new(part.start, &axes[part]))
    }

    /// How many features each lane accumulates. The size of shared memory sets the limit.
    fn slots(&self) -> u64 {
        let [.., features] = self.sizes();
        let limit = if self.attention.ty == ScalarType::F32 { 4 } else { 2 };
        features.constant().map_or(2, |features| features.div_ceil(WARP).clamp(1, limit))
    }

    fn strategies(&self) -> Vec<Strategy> {
        let [_, queries, _] = self.sizes();
        RULES.reachable([queries.constant()])
    }

    fn write_operand(&self, code: &mut Code, name: &str, Operand { input, at }: &Operand) {
        let [batches, ..] = self.sizes();
        let element = element_type(self.kernel.inputs[*input]);
        let (row_stride, column_stride) = (at.strides[batches.0.len()], at.strides[batches.0.len() + 1]);
        code.method(&format!("Matrix<{element}> {name}(Index batch)"), |code| {
            batches.write_positions(code, "batch");
            let start = format!("in{input} + ({}) + ({})", batches.part_of(at), at.offset);
            emit!(code, "return {{{start}, {row_stride}, {column_stride}}};");
        });
    }
}

impl Generator for AttentionForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        let batches = &self.kernel.axes[..self.kernel.axes.len() - 2];
        body_fits_32_bits(self.kernel, numbers)
            && fit_32_bits(&[self.attention.keys, self.attention.depth], [], numbers)
            // Within a batch, operands are addressed in 64 bits.
            && fit_32_bits(batches, self.kernel.form.operands().into_iter().map(|operand| &operand.at), numbers)
    }

    fn templates(&self) -> String {
        templates(self.attention.ty, include_str!("attention.cuh"))
    }

    fn write_members(&self, code: &mut Code) {
        let Attention { keys, depth, query, key, value, mask, diagonal, scale, .. } = self.attention;
        let [batches, queries, features] = self.sizes();
        code.getter("Index queries()", &queries.count_text());
        code.getter("Index features()", &features.count_text());
        code.getter("Index depth()", &depth.to_string());
        code.getter("Value scale()", &format!("n{scale}"));
        let seen = diagonal.map(|diagonal| format!("minimum<i64>(maximum<i64>(query + 1LL + {diagonal}, 0), {keys})"));
        code.getter("Index seen_by(Index query)", &seen.unwrap_or_else(|| keys.to_string()));
        match mask {
            Some(mask) => self.write_operand(code, "mask", mask),
            None => code.getter("NoMask mask(Index)", "{}"),
        }
        for (name, operand) in [("query", query), ("key", key), ("value", value)] {
            self.write_operand(code, name, operand);
        }
        code.method("void finish(Index batch, Index query, Index feature, Value product)", |code| {
            batches.write_positions(code, "batch");
            queries.write_positions(code, "query");
            features.write_positions(code, "feature");
            Body::new(self.kernel).write_point(code);
        });
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |Strategy { name, template, threads, .. }| {
            let call = format!("{template}<{threads}, {}>(kernel, split)", self.slots());
            Entry { needs_registers: name == BY_TILES.name, ..Entry::new(name, threads, call) }
        };
        self.strategies().into_iter().map(entry).collect()
    }

    fn partial_bytes(&self) -> usize {
        // Besides its features, each part stores a maximum score and a total weight.
        let values = if self.strategies().contains(&BY_QUERY) { ENOUGH_BLOCKS * (self.slots() * WARP + 2) } else { 0 };
        values as usize * self.attention.ty.dtype().bytes()
    }

    fn launch_configs(&self, &Bindings { numbers, .. }: &Bindings<'_>) -> Vec<LaunchConfig> {
        let [batches, queries, features] = self.sizes().map(|axes| axes.count(numbers));
        let strategy = RULES.choose([queries]);
        let tiles = queries.div_ceil(strategy.queries).saturating_mul(features.div_ceil(self.slots() * WARP));
        let (tasks, keys) = (batches.saturating_mul(tiles), self.attention.keys.resolve(numbers).unsigned_abs());
        let wanted = if strategy == BY_QUERY { (ENOUGH_BLOCKS / tasks.max(1)).min(keys / MIN_SPAN) } else { 1 };
        // A part is a multiple of the keys that a block's warps take in one round.
        let span = keys.div_ceil(wanted.max(1)).max(1).next_multiple_of(WARP);
        let split = Split { parts: keys.div_ceil(span).max(1), span, ..Split::NONE };
        vec![LaunchConfig { entry: strategy.name, blocks: [tasks, split.parts], threads: strategy.threads, split }]
    }
}
