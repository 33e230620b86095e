//! Activity analysis. A value is *active* if it depends on an input and the output depends on it.
//!
//! Only active values get a cotangent. A cotangent of zeros for the others would waste work, and would become NaN where
//! it met an infinite derivative.

use std::collections::{HashMap, HashSet};

use tl_runtime::host::HostOp;
use tl_runtime::value::{Constant, Kind};

use super::vjp::differentiable_operands;
use crate::ir::{Block, Builder, Hint, Instruction, Op, Placement, Size, Type, Value, Values, Views, reachable};
use crate::source::Span;

pub struct Activity {
    active: HashSet<Value>,
    pub views: Views,
    constants: HashMap<Value, Constant>,
}

impl Activity {
    pub fn new(builder: &Builder) -> Self {
        let constants = builder.shared().filter_map(as_constant).collect();
        Self { active: HashSet::new(), views: HashMap::new(), constants }
    }

    /// Marks the values of `block` that lie on a path from one of `sources` to one of `sinks` as active.
    pub fn add(&mut self, values: &Values, block: &Block, sources: &[Value], sinks: impl Iterator<Item = Value>) {
        let is_float = |value: &Value| is_float_tensor(values, value);
        let mut edges = Vec::new();
        block.walk(&mut |instruction| {
            edges.extend(flows(instruction).into_iter().filter(|(from, to)| is_float(from) && is_float(to)));
            self.constants.extend(as_constant(instruction));
            if let Some(window) = instruction.op.view_window() {
                self.views.insert(instruction.results[0], (instruction.operands[0], window.clone()));
            }
        });
        self.active.extend(between(sources, sinks, &edges));
    }

    pub fn note_constant(&mut self, value: Value, constant: Constant) {
        self.constants.insert(value, constant);
    }

    /// Forgets which values are active.
    pub fn clear(&mut self) {
        self.active.clear();
    }

    pub fn is_active(&self, value: Value) -> bool {
        self.active.contains(&value)
    }

    /// An int as a size, which is a constant if the int is one.
    pub fn size_of(&self, int: Value) -> Size {
        if let Some(&Constant::Int(constant)) = self.constants.get(&int) { constant.into() } else { int.into() }
    }

    pub fn may_break(&self, body: &Block) -> bool {
        !matches!(self.constants.get(&body.yielded()[0]), Some(Constant::Bool(true)))
    }

    pub fn runs_at_least_once(&self, looping: &Instruction) -> bool {
        matches!(self.constants.get(&looping.operands[0]), Some(Constant::Int(1..)))
    }

    /// The active values from outside that an instruction's blocks use, each with the placement of its first use.
    pub fn captured(&self, values: &Values, instruction: &Instruction) -> Vec<(Value, Placement)> {
        let mut seen: HashSet<Value> = instruction.blocks.iter().flat_map(|block| block.parameters.clone()).collect();
        let mut captured = Vec::new();
        let mut visit = |inner: &Instruction| {
            seen.extend(inner.results.iter().chain(inner.blocks.iter().flat_map(|block| &block.parameters)));
            for &operand in inner.operands.iter().filter(|&&operand| self.is_active(operand) && seen.insert(operand)) {
                let user = if inner.op.is_primitive() { inner.results[0] } else { operand };
                captured.push((operand, values.tensor(user).placement));
            }
        };
        instruction.blocks.iter().for_each(|block| block.walk(&mut visit));
        captured
    }
}

/// Finds a place where the gradient would stop without the user having asked for that. `conversions` are the places
/// where a tensor is implicitly used as a number, and no gradient passes through a number.
pub fn implicit_stop_gradient(
    values: &Values,
    block: &Block,
    inputs: &[Value],
    output: Value,
    conversions: &HashSet<Span>,
) -> Option<Span> {
    let is_number = |value: &Value| values[*value].ty == Type::Host(Kind::Float);
    let is_float = |value: &Value| is_number(value) || is_float_tensor(values, value);
    let (mut edges, mut numbers) = (Vec::new(), Vec::new());
    block.walk(&mut |instruction @ Instruction { op, operands, results, span, .. }| {
        edges.extend(flows(instruction));
        if *op == Op::Host(HostOp::Item) && conversions.contains(&span.place()) {
            edges.push((operands[0], results[0]));
            numbers.push((results[0], *span));
        } else if let (&[result], true) = (&results[..], instruction.blocks.is_empty()) {
            edges.extend(operands.iter().copied().filter(is_number).map(|number| (number, result)));
        }
    });
    edges.retain(|(from, to)| is_float(from) && is_float(to));
    let active = between(inputs, [output].into_iter(), &edges);
    numbers.into_iter().find(|(number, _)| active.contains(number)).map(|(_, span)| span)
}

fn as_constant(Instruction { op, results, .. }: &Instruction) -> Option<(Value, Constant)> {
    if let Op::Host(HostOp::Constant(constant)) = op { Some((results[0], constant.clone())) } else { None }
}

fn is_float_tensor(values: &Values, value: &Value) -> bool {
    values[*value].ty.as_tensor().is_some_and(|tensor| tensor.dtype.is_float())
}

/// The values on some path from a source to a sink.
fn between(sources: &[Value], sinks: impl Iterator<Item = Value>, edges: &[(Value, Value)]) -> HashSet<Value> {
    let varied = reachable(sources.iter().copied(), edges.iter().copied());
    let useful = reachable(sinks, edges.iter().map(|&(from, to)| (to, from)));
    &varied & &useful
}

/// The instruction's data-flow edges along which a derivative can pass, each as `(from, to)`.
fn flows(instruction: &Instruction) -> Vec<(Value, Value)> {
    let Instruction { op, operands, results, .. } = instruction;
    match op {
        Op::Control(_) => instruction.passed_on(),
        // It has no VJP, and the edge lets the differentiator say so.
        Op::Host(HostOp::Resample) => vec![(operands[0], results[0])],
        // The first result joins the others, which takes fewer edges than all pairs would. The values are among the
        // sources, so that the differentiator can tell if one depends on an input in some other way.
        Op::Hint(Hint::Custom) => {
            let to_first = operands.iter().map(|&operand| (operand, results[0]));
            to_first.chain(results.iter().map(|&result| (results[0], result))).collect()
        }
        _ => differentiable_operands(instruction).map(|position| (operands[position], results[0])).collect(),
    }
}
