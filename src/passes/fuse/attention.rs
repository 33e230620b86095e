//! Lowers attention. It starts a kernel of its own, which reads its operands through any strides.

use tl_kernels as kernels;
use tl_kernels::{AttentionOutput, Backward, DType, Dropout, ScalarType};

use super::emit::Emitter;
use super::group::{Form, Usage};
use super::partition::Partition;
use super::space::{Index, Position, ReadId, Role};
use crate::ir::{Attention, AttentionOperands, Instruction, Size, Value};

#[derive(PartialEq)]
pub struct AttentionForm {
    attention: Attention,
    /// The query, the key and the value.
    operands: [ReadId; 3],
    mask: Option<ReadId>,
    backward: Option<[ReadId; 4]>,
    scale: Value,
    /// Its numbers, and the position of each batch's first word.
    dropout: Option<([Value; 3], Index)>,
    dtype: DType,
}

/// The roles of the axes for the queries, the keys, the depth and the features.
fn roles(output: AttentionOutput) -> [Role; 4] {
    use Role::{Column, Inner, Row, Term};
    match output {
        AttentionOutput::Result => [Row, Term, Inner, Column],
        // The keys stand in for the values, so the depth does for the features.
        AttentionOutput::Statistics => [Row, Term, Inner, Inner],
        AttentionOutput::QueryGradient => [Row, Term, Column, Inner],
        AttentionOutput::KeyGradient => [Term, Row, Column, Inner],
        AttentionOutput::ValueGradient => [Term, Row, Inner, Column],
    }
}

impl Partition<'_> {
    /// Makes a new group compute flash attention, and gives the position in its result.
    pub fn start_attention(&mut self, group: usize, attention: &Attention, instruction: &Instruction) -> Position {
        const VERIFIED: &str = "the verifier knows attention's operands";
        let AttentionOperands { query, key, value, scale, mask, dropout, backward } =
            attention.operands(&instruction.operands).expect(VERIFIED);
        let (query_shape, value_shape) = (self.shape(query), self.shape(value));
        let (batch_shape, [queries, depth]) = query_shape.split_last_chunk().expect(VERIFIED);
        let [keys, features] = value_shape.last_chunk().expect(VERIFIED);
        let (output, space) = (attention.output, &mut self.groups[group].space);
        let (batch, roles) = (space.visit(batch_shape, Role::Outer), roles(output));
        let weights_in_batch = queries * keys;
        let dropout = dropout.map(|numbers| (numbers, Index::default().plus(&space.flat(&batch), &weights_in_batch)));
        let [q, k, d] = [(queries, roles[0]), (keys, roles[1]), (depth, roles[2])]
            .map(|(size, role)| space.add_whole_axis(size, role));
        let (f, two) = match output {
            AttentionOutput::Statistics => (d.clone(), space.add_whole_axis(&Size::from(2), Role::Column)),
            _ => (space.add_whole_axis(features, roles[3]), Index::default()),
        };
        let in_batch = |own: &[&Index]| Vec::from_iter(batch.coordinates.iter().chain(own.iter().copied()).cloned());

        let dtype = self.values.tensor(query).dtype;
        let mut read =
            |tensor, own: &[&Index]| self.read_at(group, tensor, in_batch(own), Usage::Operand(dtype.computed_as()));
        let operands = [read(query, &[&q, &d]), read(key, &[&k, &d]), read(value, &[&k, &f])];
        let mask = mask.map(|mask| read(mask, &[&q, &k]));
        let backward = backward.map(|[cotangent, max_score, normalizer, delta]| {
            [read(cotangent, &[&q, &f]), read(max_score, &[&q]), read(normalizer, &[&q]), read(delta, &[&q])]
        });
        let form = AttentionForm { attention: attention.clone(), operands, mask, backward, scale, dropout, dtype };
        self.groups[group].form = Form::Attention(Box::new(form));
        Position {
            coordinates: in_batch(&output.sides([&q, &k, &d, &f], &two)),
            shape: self.shape(instruction.results[0]),
        }
    }
}

impl AttentionForm {
    pub fn emit(&self, emitter: &mut Emitter<'_>) -> kernels::Attention {
        let (output, ty) = (self.attention.output, self.dtype.computed_as());
        let roles @ [q, k, d, f] = roles(output);
        let [queries, keys, depth, features] = roles.map(|role| emitter.extents(&[role])[0]);
        let mut operand = |read, [rows, columns]: [Role; 2]| emitter.operand(read, &[Role::Outer, rows, columns]);
        let [query, key, value] =
            [(0, [q, d]), (1, [k, d]), (2, [k, f])].map(|(which, own)| operand(self.operands[which], own));
        let mask = self.mask.map(|mask| operand(mask, [q, k]));
        let backward = self.backward.map(|[cotangent, statistics @ ..]| Backward {
            cotangent: operand(cotangent, [q, f]),
            statistics: statistics.map(|statistic| operand(statistic, [q, k])),
        });
        let diagonal = self.attention.diagonal.as_ref().map(|diagonal| emitter.dim(diagonal));
        let scale = emitter.number(self.scale, ty);
        let dropout = self.dropout.as_ref().map(|&([probability, seed, call], ref first_word)| Dropout {
            first_word: emitter.affine(&emitter.group.space.current(first_word), &[Role::Outer]),
            probability: emitter.number(probability, ScalarType::F64),
            seed: emitter.number(seed, ScalarType::I64),
            call: emitter.number(call, ScalarType::I64),
        });
        #[rustfmt::skip]
        let attention = kernels::Attention {
            output, queries, keys, depth, features, query, key, value, mask, backward, diagonal, scale, dropout, ty,
            precision: self.dtype,
        };
        attention
    }
}
