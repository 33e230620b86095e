//! Attention: tiles of queries and keys, or a block for each query when there are only a few.

use super::body::{Body, element_type, value_type};
use super::code::{Code, emit};
use super::indexing::{Group, body_fits_32_bits, fit_32_bits};
use super::strategy::{ANY, Entry, Generator, Rules, Step, WARP};
use crate::{Attention, Kernel, Operand, Scalar, ScalarType};

#[derive(Clone, Copy, PartialEq)]
struct Strategy {
    name: &'static str,
    template: &'static str,
    threads: u64,
    /// In one block.
    queries: u64,
}

/// By the number of queries.
const RULES: Rules<Strategy, 1> = Rules(&[
    (Strategy { name: "attention_by_query", template: "attend_singly", threads: 256, queries: 1 }, [4]),
    (Strategy { name: "attention_by_tiles", template: "attend_tiles", threads: 128, queries: WARP }, [ANY]),
]);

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

    /// The features that each lane holds. Shared memory sets the limit.
    fn slots(&self) -> u64 {
        let [.., features] = self.sizes();
        let limit = if self.attention.ty == ScalarType::F32 { 4 } else { 2 };
        features.constant().map_or(2, |features| features.div_ceil(WARP).clamp(1, limit))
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
    fn fits_32_bits(&self) -> bool {
        let batches = &self.kernel.axes[..self.kernel.axes.len() - 2];
        body_fits_32_bits(self.kernel)
            && fit_32_bits(&[self.attention.keys, self.attention.depth], [])
            // Within a batch, operands are addressed in 64 bits.
            && fit_32_bits(batches, self.kernel.form.operands().into_iter().map(|operand| &operand.at))
    }

    fn templates(&self) -> String {
        format!("typedef {} Value;\n\n{}", value_type(self.attention.ty), include_str!("attention.cuh"))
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
        let [_, queries, _] = self.sizes();
        let entry = |Strategy { name, template, threads, .. }| Entry {
            name,
            threads,
            call: format!("{template}<{threads}, {}>(kernel)", self.slots()),
        };
        RULES.reachable([queries.constant()]).into_iter().map(entry).collect()
    }

    fn steps(&self, numbers: &[Scalar]) -> Vec<Step> {
        let [batches, queries, features] = self.sizes().map(|axes| axes.count(numbers));
        let strategy = RULES.choose([queries]);
        let tiles = queries.div_ceil(strategy.queries).saturating_mul(features.div_ceil(self.slots() * WARP));
        vec![Step::whole(strategy.name, batches.saturating_mul(tiles), strategy.threads)]
    }
}
