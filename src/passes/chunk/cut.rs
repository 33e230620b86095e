//! Writes a chain as a loop over chunks.

use std::collections::HashMap;
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Constant;

use super::chain::Chain;
use super::rows::{self, Buffer};
use super::{CHUNK_BYTES, Chunker};
use crate::ir::{
    Block, Control, Destination, Instruction, Op, Remark, Schedule, Size, TensorType, Transfer, Type, Value,
};
use crate::source::Span;

pub(super) struct Cutter<'a, 'function> {
    chunker: &'a mut Chunker<'function>,
    block: &'a [Instruction],
    chain: &'a Chain,
    span: Span,
    chunks: u64,
    iteration: Value,
    /// One iteration's first group of rows, and how many it has.
    first: Size,
    count: Size,
    emitted: Vec<Instruction>,
    /// What stands for each of the chain's tensors in the loop.
    renamed: HashMap<Value, Value>,
    /// Each result that is assembled from chunks, and the loop's parameter for it.
    wholes: Vec<(Value, Value)>,
}

impl<'a, 'function> Cutter<'a, 'function> {
    pub fn new(chunker: &'a mut Chunker<'function>, block: &'a [Instruction], chain: &'a Chain) -> Self {
        let group_bytes = chunker.bytes(block[chain.uploads[0]].results[0]).unwrap_or(0) / chain.groups;
        let step = (CHUNK_BYTES.min(chunker.budget / 16) / group_bytes.max(1)).clamp(1, chain.groups / 2);
        // A multiple of 128 gives kernels whole tiles, and keeps the chunks aligned.
        let step = if step > 128 { step / 128 * 128 } else { step };
        let chunks = chain.groups.cast_unsigned().div_ceil(step.cast_unsigned());
        let (iteration, span) = (chunker.values.add(Type::INT), block[chain.launches[0]].span);
        let (first, count) = (&Size::from(iteration) * &Size::from(step), Size::from(step));
        let (emitted, renamed, wholes) = Default::default();
        let mut cutter =
            Self { chunker, block, chain, span, chunks, iteration, first, count, emitted, renamed, wholes };
        if chain.groups % step != 0 {
            let bounds = [step.into(), &Size::from(chain.groups) - &cutter.first].map(|bound| cutter.int(bound));
            cutter.count = cutter.emit(Op::Host(HostOp::Binary(BinaryOp::Min)), &bounds, Type::INT).into();
        }
        cutter
    }

    /// The loop, with what it needs before it.
    pub fn finish(mut self) -> Vec<Instruction> {
        let (block, chain) = (self.block, self.chain);
        // The offsets are computed first, since the `transfers` pass moves a download up to just after its kernel.
        let offsets: Vec<Value> = chain.downloads.iter().map(|&position| self.offset(&block[position])).collect();
        chain.uploads.iter().for_each(|&position| self.upload(&block[position]));
        chain.launches.iter().for_each(|&position| self.launch(&block[position]));
        chain.downloads.iter().zip(offsets).for_each(|(&position, offset)| self.download(&block[position], offset));

        let body = std::mem::take(&mut self.emitted);
        let goes_on = self.emit(Op::Host(HostOp::Constant(Constant::Bool(true))), &[], Type::BOOL);
        let mut operands = vec![self.int(self.chunks.cast_signed().into())];
        let (results, carried): (Vec<Value>, Vec<Value>) = self.wholes.iter().copied().unzip();
        for &whole in &results {
            operands.push(self.emit(Op::Schedule(Schedule::Allocate), &[], self.chunker.values[whole].ty.clone()));
        }
        let yielded = [goes_on].into_iter().chain(results.iter().map(|whole| self.renamed[whole])).collect();
        let body =
            Block { parameters: [vec![self.iteration], carried].concat(), ..Block::yielding(body, yielded, self.span) };
        self.emitted
            .push(Instruction::new(Op::Control(Control::For), operands, results, self.span).with_blocks(vec![body]));
        self.emitted
    }

    fn upload(&mut self, whole: &Instruction) {
        let source = whole.operands[0];
        let start = &self.first * &self.group_size(source);
        let part = self.emit(Op::Schedule(Schedule::Part(start)), &[source], self.cut_type(source));
        let chunk = self.copy(Transfer::Copy, whole, vec![part]);
        self.chunker.values[chunk].ty = self.cut_type(whole.results[0]);
    }

    fn offset(&mut self, download: &Instruction) -> Value {
        let group_bytes = self.chunker.bytes(download.results[0]).unwrap_or(0) / self.chain.groups;
        self.int(&self.first * &Size::from(group_bytes))
    }

    fn download(&mut self, whole: &Instruction, offset: Value) {
        let operands = vec![self.renamed[&whole.operands[0]], self.carry(whole.results[0]), offset];
        self.copy(Transfer::CopyInto, whole, operands);
    }

    fn copy(&mut self, op: Transfer, whole: &Instruction, operands: Vec<Value>) -> Value {
        let chunk = self.chunker.values.add_like(whole.results[0]);
        self.chunker.values[chunk].remark = Remark { chunks: Some(self.chunks), ..Remark::default() };
        self.renamed.insert(whole.results[0], chunk);
        self.emitted.push(Instruction::new(Op::Transfer(op), operands, vec![chunk], whole.span));
        chunk
    }

    fn launch(&mut self, whole: &Instruction) {
        let rows_a_group = Size::from(self.chunker.rows(whole).expect("a chain has rows") / self.chain.groups);
        let mut cut = whole.duplicate(self.chunker.values, &mut self.renamed);
        let Op::Schedule(Schedule::Launch(launch)) = &mut cut.op else { unreachable!("a chain is made of launches") };
        let is_cut = |buffer| {
            let tensor = match buffer {
                Buffer::Input(input) => whole.operands[input],
                Buffer::Output(output) => whole.results[output],
            };
            self.renamed.contains_key(&tensor) && !self.chain.live_outs.contains(&tensor)
        };
        let kernels = &mut *self.chunker.kernels;
        let mut kernel = Kernel::clone(&kernels[launch.kernel]);
        rows::restrict(&mut kernel, launch, &(&self.first * &rows_a_group), &(&self.count * &rows_a_group), is_cut);
        launch.kernel = kernels.iter().position(|known| **known == kernel).unwrap_or_else(|| {
            kernels.push(Arc::new(kernel));
            kernels.len() - 1
        });
        for (output, &result) in whole.results.iter().enumerate() {
            if self.chain.live_outs.contains(&result) {
                launch.destinations[output] = Destination::Into(cut.operands.len());
                cut.operands.push(self.carry(result));
            } else {
                self.chunker.values[cut.results[output]].ty = self.cut_type(result);
            }
        }
        self.emitted.push(cut);
    }

    fn carry(&mut self, whole: Value) -> Value {
        let parameter = self.chunker.values.add_like(whole);
        self.wholes.push((whole, parameter));
        parameter
    }

    fn group_size(&self, tensor: Value) -> Size {
        Size::from(self.chunker.elements(tensor).expect("a chain's sizes are constants") / self.chain.groups)
    }

    fn cut_type(&self, tensor: Value) -> Type {
        let shape = vec![&self.count * &self.group_size(tensor)];
        Type::Tensor(TensorType { shape, ..self.chunker.values.tensor(tensor).clone() })
    }

    fn int(&mut self, size: Size) -> Value {
        self.emit(Op::Evaluate(size), &[], Type::INT)
    }

    fn emit(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let result = self.chunker.values.add(ty);
        self.emitted.push(Instruction::new(op, operands.to_vec(), vec![result], self.span));
        result
    }
}
