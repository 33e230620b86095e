//! The intermediate representation: typed SSA with structured control flow.
//!
//! Every value is defined once, as a block's parameter or an instruction's result, and never changes. A block may use
//! the values of the blocks around it; values leave it only through its closing [`Control::Yield`].

mod builder;
mod calls;
mod flow;
mod names;
mod op;
mod primitive;
mod remark;
mod renumber;
mod schedule;
mod size;
mod term;
mod text;
mod types;
mod verify;
mod view;

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::sync::Arc;

use tl_kernels::Kernel;
use tl_runtime::device::DeviceId;

pub use builder::{Builder, Checkpoint};
pub use calls::{Callee, InlinedCall, InlinedCalls};
pub use flow::reachable;
pub use op::{Control, Hint, Op, Transfer};
pub use primitive::{
    Attention, AttentionOperands, Batch, Cost, Cotangent, Elementwise, Gather, Iota, Pick, Primitive, Reduce,
    RoutineCall, Update, View, Views, Vjp, routine_rules, stacked_height,
};
pub use remark::{NoChunks, NoPrefetch, Remark};
pub use schedule::{Argument, Launch, Schedule};
pub use size::Size;
pub use term::{Emitter, Operand, Term, close_loop, open_loop};
pub use tl_runtime::plan::Destination;
pub use types::{Placement, TensorType, Type};
pub use verify::{Stage, verify};
pub use view::{Coordinate, Window};

use crate::source::Span;

/// A function may have this many values before the passes. With more, the passes would need over 4 GiB.
pub const MAX_VALUES: usize = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// A small number that no other value of its function has.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The unit of compilation. Its parameters are its body's, and its results are what that yields. A tensor parameter's
/// sizes may name the int parameters before it. A whole program is a function without either.
#[derive(Clone, Debug)]
pub struct Function {
    pub values: Values,
    /// The kernels that [`Launch`] refers to. No two are equal.
    pub kernels: Vec<Arc<Kernel>>,
    pub body: Block,
    pub calls: InlinedCalls,
}

/// What is known about each value.
#[derive(Clone, Debug, Default)]
pub struct Values(Vec<ValueInfo>);

#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub ty: Type,
    /// What the user calls it.
    pub name: Option<Rc<str>>,
    /// For the result of a copy, the passes' optimization remarks.
    pub remark: Remark,
    /// It is not 0 for a value that the backward pass of a checkpoint computes again. CSE shares only within a generation.
    pub generation: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub parameters: Vec<Value>,
    /// The last is a [`Control::Yield`].
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub operands: Vec<Value>,
    pub results: Vec<Value>,
    pub blocks: Vec<Block>,
    /// The tensor operands that nothing uses afterwards, whose buffers it may take over.
    pub moved: Vec<Value>,
    /// The span is always in the user's own code, never in the standard library.
    pub span: Span,
}

impl Values {
    pub fn add(&mut self, ty: Type) -> Value {
        self.0.push(ValueInfo { ty, name: None, remark: Remark::default(), generation: 0 });
        Value(self.0.len() as u32 - 1)
    }

    /// A new value with the name and type of `value`.
    pub fn add_like(&mut self, value: Value) -> Value {
        self.0.push(self[value].clone());
        Value(self.0.len() as u32 - 1)
    }

    /// A new value with the type of `tensor`, but another placement.
    pub fn add_placed(&mut self, tensor: Value, placement: Placement) -> Value {
        self.add(Type::Tensor(self.tensor(tensor).placed(placement)))
    }

    /// As [`Self::add_placed`], with the same name too.
    pub fn add_replica(&mut self, tensor: Value, placement: Placement) -> Value {
        let replica = self.add_placed(tensor, placement);
        self[replica].name = self[tensor].name.clone();
        replica
    }

    /// Gives `from`'s name to `to`, unless that has one.
    pub fn share_name(&mut self, from: Value, to: Value) {
        if self[to].name.is_none() {
            self[to].name = self[from].name.clone();
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    pub fn is_tensor(&self, value: Value) -> bool {
        self[value].ty.as_tensor().is_some()
    }

    /// The device of a tensor that has been placed.
    pub fn device(&self, tensor: Value) -> DeviceId {
        self.tensor(tensor).device()
    }

    /// The type of a value that the caller knows to be a tensor.
    pub fn tensor(&self, value: Value) -> &TensorType {
        self[value].ty.as_tensor().expect("the value is a tensor")
    }
}

impl Index<Value> for Values {
    type Output = ValueInfo;

    fn index(&self, value: Value) -> &ValueInfo {
        &self.0[value.index()]
    }
}

impl IndexMut<Value> for Values {
    fn index_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.0[value.index()]
    }
}

impl Block {
    /// Its instructions before its yield.
    pub fn body(&self) -> &[Instruction] {
        self.instructions.split_last().map_or(&[], |(_, body)| body)
    }

    /// What it yields.
    pub fn yielded(&self) -> &[Value] {
        self.instructions.last().map_or(&[], |last| &last.operands)
    }

    /// A block without parameters, which runs `instructions` and yields `values`.
    pub fn yielding(mut instructions: Vec<Instruction>, values: Vec<Value>, span: Span) -> Self {
        instructions.push(Instruction::new(Op::Control(Control::Yield), values, Vec::new(), span));
        Self { parameters: Vec::new(), instructions }
    }

    /// How often each value is an operand, here or in the blocks inside.
    pub fn use_counts(&self) -> HashMap<Value, usize> {
        let mut counts = HashMap::new();
        self.walk(&mut |user| user.operands.iter().for_each(|&operand| *counts.entry(operand).or_default() += 1));
        counts
    }

    /// Visits every block, an inner one before the one around it.
    pub fn rewrite(&mut self, visit: &mut impl FnMut(&mut Self)) {
        self.instructions
            .iter_mut()
            .flat_map(|instruction| &mut instruction.blocks)
            .for_each(|inner| inner.rewrite(visit));
        visit(self);
    }

    /// Whether it has such an operation, here or in the blocks inside.
    pub fn has(&self, is_wanted: &impl Fn(&Op) -> bool) -> bool {
        self.instructions.iter().any(|instruction| instruction.has(is_wanted))
    }

    /// Visits every instruction, an outer one before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Instruction)) {
        for instruction in &self.instructions {
            visit(instruction);
            instruction.blocks.iter().for_each(|block| block.walk(visit));
        }
    }
}

impl Instruction {
    pub fn new(op: Op, operands: Vec<Value>, results: Vec<Value>, span: Span) -> Self {
        Self { op, operands, results, blocks: Vec::new(), moved: Vec::new(), span }
    }

    /// As [`Self::new`], for a scheduling operation.
    pub fn schedule(op: Schedule, operands: Vec<Value>, results: Vec<Value>, span: Span) -> Self {
        Self::new(Op::Schedule(op), operands, results, span)
    }

    pub fn with_blocks(self, blocks: Vec<Block>) -> Self {
        Self { blocks, ..self }
    }

    /// The values that it needs, apart from what its blocks need: its operands, and the ints in its sizes.
    pub fn uses(&self, values: &Values) -> Vec<Value> {
        let mut uses = self.operands.clone();
        uses.extend(self.op.numbers());
        for &result in &self.results {
            uses.extend(values[result].ty.symbols().filter(|symbol| !self.results.contains(symbol)));
        }
        uses
    }

    /// Whether it copies from the CPU to a GPU.
    pub fn is_upload(&self, values: &Values) -> bool {
        self.op.is_copy() && values.device(self.operands[0]) == DeviceId::Cpu
    }

    /// Whether it copies from a GPU to the CPU.
    pub fn is_download(&self, values: &Values) -> bool {
        self.op.is_copy() && values.device(self.results[0]) == DeviceId::Cpu
    }

    /// A copy of this instruction with new results. Its uses are replaced according to `renamed`, to which the new
    /// results are added.
    pub fn duplicate(&self, values: &mut Values, renamed: &mut HashMap<Value, Value>) -> Self {
        let results = self.results.iter().map(|&result| values.add_like(result)).collect();
        let mut duplicate = Self { results, ..self.clone() };
        renamed.extend(self.results.iter().copied().zip(duplicate.results.iter().copied()));
        duplicate.replace_uses(values, &|value| renamed.get(&value).copied().unwrap_or(value));
        duplicate
    }

    /// The operands of the instructions in its blocks, also those that the blocks define themselves.
    pub fn inner_operands(&self) -> Vec<Value> {
        let mut operands = Vec::new();
        self.blocks.iter().for_each(|block| block.walk(&mut |inner| operands.extend(&inner.operands)));
        operands
    }

    /// Its own operands, and then those of the instructions in its blocks.
    pub fn all_operands(&self) -> impl Iterator<Item = Value> {
        self.operands.iter().copied().chain(self.inner_operands())
    }

    /// Whether it is such an operation, or has one in its blocks.
    pub fn has(&self, is_wanted: &impl Fn(&Op) -> bool) -> bool {
        is_wanted(&self.op) || self.blocks.iter().any(|block| block.has(is_wanted))
    }

    /// The parameters of a loop's body that stand for its results.
    pub fn carried(&self) -> &[Value] {
        let parameters = &self.blocks[0].parameters;
        &parameters[parameters.len() - self.results.len()..]
    }

    /// Keeps the results of a branch or a loop for which `kept` is true, with their operands, parameters and yielded
    /// values.
    pub fn retain_results(&mut self, kept: &[bool]) {
        // In every list, the values that go with the results come last.
        let retain = |list: &mut Vec<Value>| {
            let mut kept = std::iter::repeat_n(&true, list.len() - kept.len()).chain(kept);
            list.retain(|_| kept.next() == Some(&true));
        };
        for block in &mut self.blocks {
            block.instructions.last_mut().into_iter().for_each(|last| retain(&mut last.operands));
        }
        if self.op.is_loop() {
            retain(&mut self.operands);
            retain(&mut self.blocks[0].parameters);
        }
        retain(&mut self.results);
    }

    /// Replaces the values that it uses, also in the types of the values that it and its blocks' headers define.
    pub fn replace_uses(&mut self, values: &mut Values, replacement: &impl Fn(Value) -> Value) {
        self.operands.iter_mut().for_each(|operand| *operand = replacement(*operand));
        self.op.replace_numbers(replacement);
        for &defined in self.results.iter().chain(self.blocks.iter().flat_map(|block| &block.parameters)) {
            values[defined].ty.replace_symbols(replacement);
        }
    }
}
