//! Sinks elementwise work below the slices and gathers that are all that read it, so that it is done a batch at a time
//! and its whole result never exists.
//!
//! Before:
//! ```text
//! %1 = cast %pixels : f32[60000, 784] @cpu
//! for %n iterations {
//!     %2 = view %1[i0 + 64*%i, i1] : f32[64, 784] @cpu
//! ```
//! After:
//! ```text
//! for %n iterations {
//!     %3 = view %pixels[i0 + 64*%i, i1] : u8[64, 784] @cpu
//!     %2 = cast %3 : f32[64, 784] @cpu
//! ```
//! The work stays on its device. It is left alone if its inputs would take about as much memory as its result does, or
//! if it is costly and would be repeated many times.

use std::collections::{HashMap, HashSet};

use tl_kernels::BinaryOp;
use tl_runtime::device::DeviceId;

use super::replacements::Replacements;
use super::survey::{Survey, shares_data};
use super::{Pass, Settings, picks};
use crate::ir::{Builder, Cost, Elementwise, Function, Instruction, Op, Placement, Primitive, Stage, TensorType};
use crate::ir::{Type, Value, Values};

pub const PASS: Pass = Pass { name: "sink", run, produces: Stage::Placed };

/// A smaller result is not worth any repeated work, unless the GPU is as small.
const MIN_BYTES: i64 = 1 << 20;
/// How often the same element may be computed, if that is costly.
const MAX_REPEATS: f64 = 32.0;
/// The most operations that are moved for one result, and the most views between it and a slice.
const MAX_OPERATIONS: usize = 64;

fn run(function: &mut Function, settings: &Settings) {
    let Function { values, body, .. } = function;
    let (survey, mut replacements) = (Survey::new(values, body), Replacements::default());
    for &map in survey.instructions.iter().filter(|it| is_movable(it)) {
        let Some(work) = Work::of(map.results[0], &survey, values, settings.budget()) else { continue };
        for Access { path, .. } in &work.accesses {
            replacements.add(values, path[path.len() - 1], |builder| {
                Writer { builder, survey: &survey, work: &work, done: HashMap::new() }.read(work.result, path)
            });
        }
    }
    // The gathers now read other tables.
    if replacements.apply(body) {
        picks::run(function, settings);
    }
}

/// Random data is drawn once, since drawing it for each epoch would keep the host from feeding a GPU.
fn is_movable(Instruction { op, .. }: &Instruction) -> bool {
    *op != Elementwise::RandomWord.into()
        && matches!(op, Op::Primitive(map @ Primitive::Map(_)) if !map.properties().may_fail)
}

fn is_cheap(op: &Op) -> bool {
    *op == Elementwise::Binary(BinaryOp::Div).into()
        || op.as_primitive().is_none_or(|op| op.properties().cost != Cost::Moderate)
}

/// A read of a small part of a tensor.
struct Access<'a> {
    /// The views that lead to it, and at last the slice or the gather itself.
    path: Vec<&'a Instruction>,
    /// How many times over its runs read the tensor.
    coverage: f64,
}

/// Elementwise work that is worth sinking.
struct Work<'a> {
    result: Value,
    /// The results of the operations that move, and of the views between them.
    inner: HashSet<Value>,
    accesses: Vec<Access<'a>>,
}

impl<'a> Work<'a> {
    fn of(result: Value, survey: &Survey<'a>, values: &Values, budget: i64) -> Option<Self> {
        let bytes = survey.bytes(values, result, result);
        if bytes < MIN_BYTES.min(budget / 8) as f64 {
            return None;
        }
        let mut work = Self { result, inner: HashSet::new(), accesses: Vec::new() };
        work.find_accesses(result, &mut Vec::new(), survey, values).filter(|()| !work.accesses.is_empty())?;
        let (site, mut inputs) = (values.device(result), HashSet::new());
        let (mut search, mut uploaded) = (Search { result, survey, values, retained: HashMap::new() }, 0.0);
        let retained = search.retained_by_operands(result);
        search.collect(result, &mut work.inner, &mut inputs);
        for input in inputs.into_iter().filter(|&input| values.device(input) != site) {
            if values.device(input) != DeviceId::Cpu {
                return None;
            }
            uploaded += survey.bytes(values, input, result);
        }
        let last = |access: &Access<'a>| access.path[access.path.len() - 1].results[0];
        let in_loop = work.accesses.iter().any(|it| survey.nest(last(it)).depth > survey.nest(result).depth);
        let coverage: f64 = work.accesses.iter().map(|access| access.coverage).sum();
        // An item of a stack is usually a layer's weights, for which even cheap work costs as much as their use.
        let reads_items = work.accesses.iter().any(|it| values[last(it)].remark.stack_items.is_some());
        let mut moved = work.inner.iter().filter_map(|&inner| survey.definition(inner));
        let may_repeat = match (reads_items, moved.all(|moved| is_cheap(&moved.op))) {
            (false, true) => true,
            (true, false) => coverage <= 1.0,
            _ => coverage <= MAX_REPEATS,
        };
        let saves_uploads = uploaded >= bytes / 8.0 && (coverage < 0.5 || uploaded > (budget / 2) as f64);
        (retained <= bytes / 2.0 && (in_loop && may_repeat || saves_uploads)).then_some(work)
    }

    /// Gives `None` if something needs all of `tensor` in memory. `path` has the views that made it from the result.
    fn find_accesses(
        &mut self,
        tensor: Value,
        path: &mut Vec<&'a Instruction>,
        survey: &Survey<'a>,
        values: &Values,
    ) -> Option<()> {
        let (whole, depth) = (self.result, survey.nest(self.result).depth);
        let is_whole = survey.bytes(values, tensor, whole) > survey.bytes(values, whole, whole) / 2.0;
        for &reader in survey.readers(tensor) {
            let is_gather = matches!(reader.op, Op::Primitive(Primitive::Gather(_)));
            match reader.op {
                // A reduction computes its operand as it goes.
                Op::Primitive(Primitive::Reduce(_)) if is_whole && survey.nest(reader.results[0]).depth == depth => {
                    continue;
                }
                _ if is_gather && reader.operands[1..].contains(&tensor) => return None,
                _ if (is_gather || shares_data(reader, values)) && path.len() < MAX_OPERATIONS => {}
                _ => return None,
            }
            let part = reader.results[0];
            let share = survey.bytes(values, part, whole) / survey.bytes(values, whole, whole);
            // A size that grows with the loop, as that of `x[:t]` does, is no batch's.
            let grows = |int: Value| survey.definition(int).is_none() && survey.nest(int).depth > depth;
            let is_batch = share <= 0.5 && !values[part].ty.symbols().any(grows);
            let runs_elsewhere = is_gather && values.device(part) != values.device(whole);
            path.push(reader);
            let known = self.accesses.len();
            // A part that is cut before the loop may be cut further inside it.
            let is_last = is_gather || is_batch && survey.nest(part).depth > depth;
            if is_last || self.find_accesses(part, path, survey, values).is_none() {
                self.accesses.truncate(known);
                if !is_batch || runs_elsewhere {
                    path.pop();
                    return None;
                }
                self.accesses.push(Access { path: path.clone(), coverage: share * survey.repeats(part, whole) });
            }
            path.pop();
        }
        Some(())
    }
}

/// Finds how far back from its result the work is moved: as far as leaves the least in memory.
struct Search<'s, 'a> {
    result: Value,
    survey: &'s Survey<'a>,
    values: &'s Values,
    /// For each tensor whose operation may move, the bytes that then stay in memory for it.
    retained: HashMap<Value, f64>,
}

impl Search<'_, '_> {
    fn tensor_operands(&self, tensor: Value) -> Vec<Value> {
        let operands = self.survey.definition(tensor).into_iter().flat_map(|step| &step.operands);
        operands.copied().filter(|&operand| self.values.is_tensor(operand)).collect()
    }

    fn retained_by_operands(&mut self, tensor: Value) -> f64 {
        let base = self.survey.base(tensor);
        let definition = self.survey.definition(tensor);
        let window = definition.and_then(|step| step.op.view_window());
        let may_move = self.survey.definition(base).is_some_and(is_movable)
            && self.values.device(base) == self.values.device(self.result)
            && !window.is_some_and(|window| window.may_repeat(&self.values.tensor(tensor).shape));
        if !self.retained.contains_key(&tensor) && may_move && self.retained.len() < MAX_OPERATIONS {
            self.retained.insert(tensor, f64::INFINITY);
            let operands = self.tensor_operands(tensor).into_iter();
            let retained =
                operands.map(|operand| self.retained_by_operands(operand).min(self.retained_if_stored(operand))).sum();
            self.retained.insert(tensor, retained);
        }
        self.retained.get(&tensor).copied().unwrap_or(f64::INFINITY)
    }

    /// Loaded files and arguments are there anyway, as is what is uploaded, and fills take no memory.
    fn retained_if_stored(&self, tensor: Value) -> f64 {
        let base = self.survey.base(tensor);
        match self.survey.definition(base).map(|step| &step.op) {
            _ if self.values.device(base) != self.values.device(self.result) => 0.0,
            None if self.survey.nest(base).depth == 0 => 0.0,
            Some(Op::Host(_)) => 0.0,
            Some(Op::Primitive(op)) if op.properties().cost == Cost::Free => 0.0,
            _ => self.survey.bytes(self.values, base, self.result),
        }
    }

    /// Adds `tensor` and what moves with it to `inner`, and the bases of the tensors that those read to `inputs`.
    fn collect(&self, tensor: Value, inner: &mut HashSet<Value>, inputs: &mut HashSet<Value>) {
        let moves = self.retained.get(&tensor).is_some_and(|&retained| retained < self.retained_if_stored(tensor));
        if !moves {
            inputs.insert(self.survey.base(tensor));
        } else if inner.insert(tensor) {
            self.tensor_operands(tensor).into_iter().for_each(|operand| self.collect(operand, inner, inputs));
        }
    }
}

/// Writes the work for one access.
struct Writer<'w, 'a> {
    builder: &'w mut Builder,
    survey: &'w Survey<'a>,
    work: &'w Work<'a>,
    /// What has been written for a tensor and the results along a path.
    done: HashMap<(Value, Vec<Value>), Value>,
}

impl<'a> Writer<'_, 'a> {
    /// Emits what the views and the gather of `path` would read of `tensor`.
    fn read(&mut self, tensor: Value, path: &[&'a Instruction]) -> Value {
        let key = (tensor, path.iter().map(|step| step.results[0]).collect());
        if let Some(&done) = self.done.get(&key) {
            return done;
        }
        let part = match self.survey.definition(tensor).filter(|_| self.work.inner.contains(&tensor)) {
            Some(map) if is_movable(map) => {
                let read = |&operand: &Value| match self.builder.values.is_tensor(operand) {
                    true => self.read(operand, path),
                    false => operand,
                };
                let operands = map.operands.iter().map(read).collect();
                self.emit(map, operands, path[path.len() - 1], tensor)
            }
            Some(view) => self.read(view.operands[0], &[&[view], path].concat()),
            None => path
                .iter()
                .filter(|step| step.op.is_primitive())
                .fold(tensor, |source, step| self.emit(step, [&[source], &step.operands[1..]].concat(), step, tensor)),
        };
        self.done.insert(key, part);
        part
    }

    /// Emits the operation of `step` on the work's device. Its result is like that of `access`, with the dtype of
    /// `source`.
    fn emit(&mut self, step: &Instruction, operands: Vec<Value>, access: &Instruction, source: Value) -> Value {
        let values = &mut self.builder.values;
        let (result, placement) = (values.add_like(access.results[0]), Placement::On(values.device(self.work.result)));
        let (dtype, shape) = (values.tensor(source).dtype, values.tensor(result).shape.clone());
        values[result].ty = Type::Tensor(TensorType { dtype, shape, placement });
        values.share_name(source, result);
        self.builder.push(Instruction::new(step.op.clone(), operands, vec![result], step.span));
        result
    }
}
