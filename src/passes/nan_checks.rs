//! `--check-nan`: adds a check after each operation, that it has made no NaN from operands without one.
//!
//! An *operation* is a run of instructions from one place in the source: an operator, a call of the library, or the
//! backward pass of either. Only the values that other operations read count as its results, so a NaN that a library
//! function makes and masks is no error.

use std::collections::{HashMap, HashSet};

use tl_kernels::{BinaryOp as Kernel, DType, ReduceOp};
use tl_runtime::host::{BinaryOp, Effect, HostOp, UnaryOp};
use tl_runtime::value::{Constant, Kind};

use super::dce;
use crate::ir::{Block, Builder, Control, Emitter, Function, Instruction, Op, Placement, Size, Type, Value};
use crate::source::{Sources, Span};

pub fn add_nan_checks(function: &mut Function, sources: &Sources) {
    dce::remove(function);
    let (mut makers, mut results) = (HashMap::new(), HashSet::new());
    function.body.walk(&mut |Instruction { operands, results: made, span, .. }| {
        // An operation's backward pass may read its inner values.
        let place = (span.place(), span.provenance.call());
        results.extend(operands.iter().filter(|operand| makers.get(*operand) != Some(&place)));
        makers.extend(made.iter().map(|&value| (value, place)));
    });
    let mut builder = Builder::with_values(std::mem::take(&mut function.values));
    builder.calls = std::mem::take(&mut function.calls);
    let mut checker = Checker { builder, sources, results, has_nan: HashMap::new(), loops: Vec::new() };
    checker.block(&mut function.body, None);
    (function.values, _, function.calls) = checker.builder.into_parts();
}

struct Checker<'a> {
    builder: Builder,
    sources: &'a Sources,
    results: HashSet<Value>,
    /// A bool for each result so far. For an operation's inner values, it is that of its operands.
    has_nan: HashMap<Value, Value>,
    /// The loops around the current block, each with its iteration's number in the forward pass.
    loops: Vec<(Span, Size)>,
}

impl Checker<'_> {
    /// A `while`'s block also yields `count`, plus one.
    fn block(&mut self, block: &mut Block, count: Option<Value>) {
        let (instructions, mut operation) = (std::mem::take(&mut block.instructions), Vec::<Instruction>::new());
        self.builder.open(std::mem::take(block));
        for mut instruction in instructions {
            let span = instruction.span;
            let is_arithmetic = match &instruction.op {
                Op::Control(Control::Yield) => false,
                Op::Control(_) => self.builder.calls.builtin(span).is_some(),
                Op::Host(HostOp::Unary(_) | HostOp::Binary(_)) => self.is_float(instruction.results[0]),
                op => matches!(op, Op::Primitive(_) | Op::Transfer(_)),
            };
            // Host work may come between the instructions of an operation, but no later effect comes before its check.
            let is_bookkeeping = !is_arithmetic && matches!(instruction.op, Op::Evaluate(_) | Op::Host(_));
            let continues = |first: &Instruction| match is_bookkeeping {
                true => {
                    !matches!(&instruction.op, Op::Host(op) if op.effect() == Effect::Writes)
                        || first.span.place() == span.place()
                }
                false => is_arithmetic && first.span == span,
            };
            if !operation.first().is_none_or(continues) {
                self.check(&std::mem::take(&mut operation));
            }
            match &instruction.op {
                _ if is_arithmetic => operation.push(instruction.clone()),
                Op::Control(Control::Yield) => {
                    instruction.operands.extend(
                        count.map(|count| self.builder.emit_size(&(&Size::from(count) + &Size::from(1)), span)),
                    );
                }
                Op::Control(_) => self.control(&mut instruction),
                _ => {}
            }
            self.builder.push(instruction);
        }
        *block = self.builder.close();
    }

    fn control(&mut self, instruction: &mut Instruction) {
        let (span, depth, mut count) = (instruction.span, self.loops.len(), None);
        if instruction.op == Op::Control(Control::For) {
            let number = Size::from(instruction.blocks[0].parameters[0]);
            let from_last = &(&Size::from(instruction.operands[0]) - &Size::from(1)) - &number;
            self.loops.push((span, if span.provenance.is_backward() { from_last } else { number }));
        } else if instruction.op == Op::Control(Control::While) {
            let [carried, result] = [Type::INT; 2].map(|int| self.builder.values.add(int));
            instruction.operands.push(self.builder.emit_size(&Size::ZERO, span));
            instruction.blocks[0].parameters.push(carried);
            instruction.results.push(result);
            self.loops.push((span, carried.into()));
            count = Some(carried);
        }
        instruction.blocks.iter_mut().for_each(|block| self.block(block, count));
        self.loops.truncate(depth);
    }

    fn is_float(&self, value: Value) -> bool {
        let ty = &self.builder.values[value].ty;
        *ty == Type::Host(Kind::Float) || ty.as_tensor().is_some_and(|tensor| tensor.dtype.is_float())
    }

    fn check(&mut self, operation: &[Instruction]) {
        let span = operation[0].span;
        let (mut seen, mut operands) = (HashSet::<Value>::new(), Vec::new());
        let mut visit = |inner: &Instruction| {
            operands.extend(inner.operands.iter().copied().filter(|&operand| seen.insert(operand)));
            seen.extend(inner.results.iter().chain(inner.blocks.iter().flat_map(|block| &block.parameters)));
        };
        for instruction in operation {
            visit(instruction);
            instruction.blocks.iter().for_each(|block| block.walk(&mut visit));
        }
        let was_given = self.any_has_nan(&operands, span);
        let made = operation.iter().flat_map(|instruction| &instruction.results);
        let (results, inner): (Vec<Value>, Vec<Value>) = made.partition(|value| self.results.contains(value));
        self.has_nan.extend(inner.into_iter().map(|value| (value, was_given)));
        for &result in &results {
            let has_nan = self.any_has_nan(&[result], span);
            self.has_nan.insert(result, has_nan);
        }
        let is_made = self.any_has_nan(&results, span);
        let holds = self.number(HostOp::Binary(BinaryOp::Le), vec![is_made, was_given], span);
        let (message, details) = self.message(span);
        self.builder.emit_check(Op::Host(HostOp::Require(message.into())), [vec![holds], details].concat(), span);
    }

    fn number(&mut self, op: HostOp, operands: Vec<Value>, span: Span) -> Value {
        self.builder.emit_number(Op::Host(op), operands, Type::BOOL, span)
    }

    fn any_has_nan(&mut self, values: &[Value], span: Span) -> Value {
        let mut any = self.builder.emit_constant(Constant::Bool(false), span);
        for value in Vec::from_iter(values.iter().copied().filter(|&value| self.is_float(value))) {
            let has_nan = self.has_nan.get(&value).copied().unwrap_or_else(|| self.look_for_nan(value, span));
            any = self.number(HostOp::Binary(BinaryOp::Or), vec![any, has_nan], span);
        }
        any
    }

    fn look_for_nan(&mut self, value: Value, span: Span) -> Value {
        if !self.builder.values.is_tensor(value) {
            return self.number(HostOp::Unary(UnaryOp::IsNan), vec![value], span);
        }
        let emitter = Emitter::new(&mut self.builder, span, Placement::Unplaced).near(value);
        let (x, count) = (emitter.term(value), emitter.term(value).ty().element_count());
        let nans = x.binary(Kernel::Ne, x).cast(DType::I64).reshape(&[count]).reduce(ReduceOp::Sum, &[0]);
        emitter.number(Op::Host(HostOp::Item), vec![nans.is_above(0.0).value], Type::BOOL)
    }

    /// A message with a `{}` for each of the values.
    fn message(&mut self, span: Span) -> (String, Vec<Value>) {
        let pass = if span.provenance.is_backward() { "backward" } else { "forward" };
        let subject = self.builder.calls.builtin(span).map_or("this".to_owned(), |name| format!("`{name}`"));
        let (mut message, mut details) = (format!("{subject} makes a NaN in the {pass} pass"), Vec::new());
        for (looping, iteration) in self.loops.clone().iter().rev() {
            message += &format!(", in iteration {{}} (from 0) of the loop on line {}", self.sources.line(*looping));
            details.push(self.builder.emit_size(iteration, span));
        }
        let call = |(name, site)| format!(", in `{name}` from {}", self.sources.place(site));
        let calls: String = self.builder.calls.named_calls(span).map(call).collect();
        details.push(self.builder.emit_constant(Constant::Str(calls.into()), span));
        (message + "{}", details)
    }
}
