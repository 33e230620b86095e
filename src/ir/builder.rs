//! Builds a function an instruction at a time, and can roll back to a checkpoint.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tl_runtime::host::{Effect, HostOp};
use tl_runtime::value::Constant;

use super::{
    Block, Callee, Control, Emitter, Function, InlinedCall, InlinedCalls, Instruction, Op, Operand, Placement, Size,
    Type, Value, Values,
};
use crate::source::{Provenance, Span};

/// What makes two instructions interchangeable.
type Key = (Op, Vec<Value>);

#[derive(Default)]
pub struct Builder {
    pub values: Values,
    current: OpenBlock,
    /// The blocks around the current one, outermost first.
    around: Vec<OpenBlock>,
    pub calls: InlinedCalls,
    /// The innermost call under way, and whether any instruction has come from it yet.
    call: (Provenance, bool),
}

#[derive(Default)]
struct OpenBlock {
    block: Block,
    /// Where in the block each shared number is computed, and each check made.
    shared: HashMap<Key, usize>,
}

/// A moment that [`Builder::roll_back`] returns to.
#[derive(Clone, Copy, PartialEq)]
pub struct Checkpoint {
    values: usize,
    depth: usize,
    instructions: usize,
}

impl Builder {
    /// A builder whose instructions may also use these values.
    pub fn with_values(values: Values) -> Self {
        Self { values, ..Self::default() }
    }

    /// Makes `value` the next parameter of the open block.
    pub fn add_parameter(&mut self, value: Value) {
        self.current.block.parameters.push(value);
    }

    /// Makes the instructions that follow a part of this call. Gives what [`Self::leave_call`] takes.
    pub fn enter_call(&mut self, site: Span, callee: Callee, name: Option<Rc<str>>) -> (Provenance, bool) {
        self.calls.0.push(InlinedCall { site: Span { provenance: self.call.0, ..site }, callee, name });
        std::mem::replace(&mut self.call, (Provenance::of_call(self.calls.0.len() - 1), false))
    }

    pub fn leave_call(&mut self, (outer, outer_is_used): (Provenance, bool)) {
        let (inner, is_used) = self.call;
        // Most calls compute only constants.
        if let Some(call) = inner.call().filter(|_| !is_used) {
            self.calls.0.truncate(call);
        }
        self.call = (outer, outer_is_used || is_used);
    }

    /// Marks the instructions of the open block since `checkpoint` as parts of a backward pass.
    pub fn mark_backward_since(&mut self, checkpoint: Checkpoint) {
        fn mark(instructions: &mut [Instruction]) {
            for Instruction { span, blocks, .. } in instructions {
                span.provenance = span.provenance.backward();
                blocks.iter_mut().for_each(|block| mark(&mut block.instructions));
            }
        }
        mark(&mut self.current.block.instructions[checkpoint.instructions..]);
    }

    /// `span`, as a part of the innermost call under way.
    pub fn in_current_call(&mut self, span: Span) -> Span {
        self.call.1 = true;
        Span { provenance: self.call.0, ..span }
    }

    pub fn push(&mut self, instruction: Instruction) {
        self.current.block.instructions.push(instruction);
    }

    /// Adds an instruction that has one result.
    pub fn emit(&mut self, op: Op, operands: Vec<Value>, ty: Type, span: Span) -> Value {
        let result = self.values.add(ty);
        self.push(Instruction::new(op, operands, vec![result], span));
        result
    }

    /// As [`Self::emit`], but gives an equal number's value if one is in scope, so that sizes made of them are equal.
    pub fn emit_number(&mut self, op: Op, operands: Vec<Value>, ty: Type, span: Span) -> Value {
        if op.effect() > Effect::MayFail || operands.iter().any(|&operand| self.values.is_tensor(operand)) {
            return self.emit(op, operands, ty, span);
        }
        let key = (op, operands);
        let earlier = |open: &OpenBlock| Some(open.block.instructions[*open.shared.get(&key)?].results[0]);
        if let Some(value) = self.around.iter().chain([&self.current]).find_map(earlier) {
            return value;
        }
        self.current.shared.insert(key.clone(), self.current.block.instructions.len());
        self.emit(key.0, key.1, ty, span)
    }

    pub fn emit_constant(&mut self, constant: Constant, span: Span) -> Value {
        let ty = Type::Host(constant.kind());
        self.emit_number(Op::Host(HostOp::Constant(constant)), Vec::new(), ty, span)
    }

    pub fn emit_size(&mut self, size: &Size, span: Span) -> Value {
        size.emit(&Emitter::new(self, span, Placement::CPU))
    }

    /// Adds a check that has no result, unless the same one has been made on the way here.
    pub fn emit_check(&mut self, op: Op, operands: Vec<Value>, span: Span) {
        let key = (op, operands);
        if !self.around.iter().chain([&self.current]).any(|open| open.shared.contains_key(&key)) {
            self.current.shared.insert(key.clone(), self.current.block.instructions.len());
            self.push(Instruction::new(key.0, key.1, Vec::new(), span));
        }
    }

    /// The numbers and checks in scope that a later equal one would share, in no order.
    pub fn shared(&self) -> impl Iterator<Item = &Instruction> {
        let open = self.around.iter().chain([&self.current]);
        open.flat_map(|open| open.shared.values().map(|&position| &open.block.instructions[position]))
    }

    /// Makes `block` the one that instructions go to: a new one, or one that was closed and is to be added to.
    pub fn open(&mut self, block: Block) {
        let outer = std::mem::replace(&mut self.current, OpenBlock { block, shared: HashMap::new() });
        self.around.push(outer);
    }

    /// Goes back to the block around the current one, and gives the current one.
    pub fn close(&mut self) -> Block {
        let outer = self.around.pop().expect("a block is open");
        std::mem::replace(&mut self.current, outer).block
    }

    /// How many blocks are open around the current one.
    pub fn depth(&self) -> usize {
        self.around.len()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let instructions = self.current.block.instructions.len();
        Checkpoint { values: self.values.len(), depth: self.around.len(), instructions }
    }

    /// Forgets the values, instructions and blocks since `checkpoint`, whose block must still be open.
    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        while self.around.len() > checkpoint.depth {
            self.close();
        }
        for undone in self.current.block.instructions.drain(checkpoint.instructions..) {
            let key = (undone.op, undone.operands);
            if self.current.shared.get(&key).is_some_and(|&position| position >= checkpoint.instructions) {
                self.current.shared.remove(&key);
            }
        }
        self.values.truncate(checkpoint.values);
    }

    /// Finds the `wanted` ints that depend only on values from before `checkpoint`, and gives the instructions of the
    /// open block that compute them. These can be passed to [`Self::emit_again`] after the rollback.
    pub fn invariant_ints(&self, wanted: impl Iterator<Item = Value>, checkpoint: Checkpoint) -> Vec<Instruction> {
        let mut invariant = HashSet::new();
        for instruction @ Instruction { op, results, .. } in &self.current.block.instructions {
            let is_known = |value: &Value| value.index() < checkpoint.values || invariant.contains(value);
            // The block may never run, so nothing that can fail is moved out of it.
            if (op.effect() == Effect::Pure || matches!(op, Op::Evaluate(_)))
                && self.values[results[0]].ty == Type::INT
                && instruction.uses(&self.values).iter().all(is_known)
            {
                invariant.insert(results[0]);
            }
        }
        let mut needed: HashSet<Value> = wanted.filter(|value| invariant.contains(value)).collect();
        let mut found = Vec::new();
        for instruction in self.current.block.instructions.iter().rev() {
            if instruction.results.first().is_some_and(|result| needed.contains(result)) {
                needed.extend(instruction.uses(&self.values));
                found.insert(0, instruction.clone());
            }
        }
        found
    }

    pub fn emit_again(&mut self, ints: Vec<Instruction>) {
        let mut renamed = HashMap::new();
        for Instruction { mut op, operands, results, span, .. } in ints {
            let new = |value: Value| renamed.get(&value).copied().unwrap_or(value);
            op.replace_numbers(&new);
            let again = self.emit_number(op, operands.into_iter().map(new).collect(), Type::INT, span);
            renamed.insert(results[0], again);
        }
    }

    /// The outermost block yields nothing yet.
    pub fn into_parts(self) -> (Values, Block, InlinedCalls) {
        (self.values, self.current.block, self.calls)
    }

    /// A function without results.
    pub fn finish(mut self, span: Span) -> Function {
        self.push(Instruction::new(Op::Control(Control::Yield), Vec::new(), Vec::new(), span));
        Function { values: self.values, kernels: Vec::new(), body: self.current.block, calls: self.calls }
    }
}
