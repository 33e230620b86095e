//! A group: the operations that become one kernel, as a graph of reads over one space.

use tl_kernels::{BinaryOp, ReduceOp, ScalarType};

use super::attention::AttentionForm;
use super::overwrites::Buffers;
use super::space::{Index, Position, ReadId, Space};
use crate::ir::{Elementwise, Value};
use crate::source::Span;

pub struct Group {
    /// Where in its block the kernel is launched.
    pub step: usize,
    pub space: Space,
    pub form: Form,
    pub reads: Vec<Read>,
    pub stores: Vec<Store>,
    /// The spans of the fused operations. The first is that of the group's root operation.
    pub spans: Vec<Span>,
    /// That of its product, if it has one, or else the first.
    pub main_span: Span,
}

#[derive(PartialEq)]
pub enum Form {
    Map,
    Rows,
    Contraction { operands: [ReadId; 2], ty: ScalarType },
    Attention(Box<AttentionForm>),
}

/// The element of one tensor that the kernel needs at each point.
pub struct Read {
    pub tensor: Value,
    pub position: Position,
    pub usage: Usage,
    /// Whether windows or a gather may bring the kernel to one element many times.
    pub overlaps: bool,
    pub source: Source,
}

/// What a read is for, which limits where it can come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// The kernel's body reads it, so any operation may be inlined to compute it.
    Element,
    /// A matrix product in this type reads it. The product can apply strides, convert floats and dequantize, but can
    /// inline nothing else.
    Operand(ScalarType),
    /// The kernel's body reads it, and it must come from memory.
    Stored,
}

/// Where a read comes from.
pub enum Source {
    Memory,
    /// The tensor has no elements, so no point needs one.
    Nothing,
    /// A view, or a gather, of another read.
    Same(ReadId),
    Fill(Value),
    Iota(Index),
    Map(Elementwise, Vec<Input>, Span),
    Reduce(ReduceOp, ReadId),
    /// A short reduction, with a read for each of its terms.
    Unrolled(BinaryOp, Vec<ReadId>),
    /// A weight from its code and its scale. For half a byte, `half` is 0 in the low one and 1 in the high one.
    Dequantize {
        code: ReadId,
        scale: ReadId,
        half: Option<Index>,
    },
    /// The codes and the scales, which the group's product decodes.
    Quantized([Value; 2]),
    Product,
}

#[derive(Clone, Copy)]
pub enum Input {
    Read(ReadId),
    Number(Value),
}

pub struct Store {
    pub result: Value,
    pub position: Position,
    pub read: ReadId,
    pub per_row: bool,
    /// The target, if this is an update.
    pub into: Option<Value>,
}

impl Group {
    pub fn new(step: usize, span: Span) -> Self {
        let (space, reads, stores) = Default::default();
        Self { step, space, form: Form::Map, reads, stores, spans: vec![span], main_span: span }
    }

    /// Makes an update read its target under the target's own name. Under that of an alias, the buffer would have two
    /// holders, and be copied.
    pub fn read_target_directly(&mut self, buffers: &Buffers) {
        let Some(target) = self.stores.iter().find_map(|store| store.into) else { return };
        for read in self.reads.iter_mut().filter(|read| matches!(read.source, Source::Memory)) {
            if buffers.owner(read.tensor) == buffers.owner(target) {
                read.tensor = target;
            }
        }
    }

    pub fn flat(&self, read: ReadId) -> Index {
        self.space.flat(&self.reads[read.0].position)
    }

    /// The read at the end of a chain of views.
    pub fn base_read(&self, mut read: ReadId) -> ReadId {
        while let Source::Same(source) = self.reads[read.0].source {
            read = source;
        }
        read
    }
}
