//! The VJP of a `for`: a loop over the same iterations in reverse, each of which is rematerialized from the tapes.
//!
//! A tape is a tensor with a row for each iteration. There is one for each carried value, and for each small part that
//! an iteration reads of one. Products are taped too if they are small, since they are the costliest to repeat. A buffer
//! that is written a part at a time has an undo log instead: the backward loop carries the buffer, and undoes an
//! iteration's writes before it rematerializes that iteration.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use tl_kernels::{BinaryOp, DType};
use tl_runtime::host::HostOp;
use tl_runtime::value::{Constant, Kind};

use super::predicates::unconditional_slots;
use super::remat::{HostState, Remat, log_reads};
use super::undo_log::{locals, overwritten};
use super::versions::{Saved, Undo, Versions};
use super::writes::{Change, Write};
use super::{Differentiator, Obstacle, ObstacleKind, tape_name};
use crate::ir::{
    Block, Control, Elementwise, Hint, Instruction, Op, Operand, Placement, Primitive, Size, TensorType, Type, Value,
    Values, View, Window, close_loop, open_loop,
};
use crate::source::Span;

/// The tapes of a loop's products may be this many times as large as those of its state.
const MAX_PRODUCTS_PER_STATE: i64 = 4;

pub struct Tapes {
    /// How many iterations ran.
    iterations: Size,
    /// Each of the loop's [`taped_values`], and its tape.
    values: Vec<(Value, Value)>,
    /// A tape for each int of the host's state at the start of an iteration.
    state: HostState,
}

impl Differentiator<'_> {
    pub(super) fn forward_loop(
        &mut self,
        looping: &Instruction,
        writes: &[Write],
    ) -> Result<(Tapes, Vec<Undo>), Obstacle> {
        check_carried(&self.builder.values, looping)?;
        let inside = locals(looping);
        let logged = writes.iter().map(|write| (write.slot, overwritten(iteration_of(write), &inside))).collect();
        let (mut measured, logs) = self.measure(looping, writes);
        let [originals, taped] = [looping, &measured].map(|it| taped_values(&self.builder.values, it, &logged));
        let undos = self.record(&mut measured, writes, logs);
        let mut tapes = self.push_taping(measured, taped);
        tapes.values.iter_mut().zip(originals).for_each(|((value, _), (original, _))| *value = original);
        Ok((tapes, undos))
    }

    /// Replaces each `while` that is differentiated by one that only counts its iterations and has its effects, and a
    /// `for` of that many.
    pub(super) fn count_whiles(&mut self, block: &mut Block) {
        let is_counted =
            |this: &Self, it: &Instruction| it.op == Op::Control(Control::While) && this.is_differentiated(it);
        block.rewrite(&mut |block| {
            if block.instructions.iter().any(|instruction| is_counted(self, instruction)) {
                self.builder.open(Block::default());
                for instruction in std::mem::take(&mut block.instructions) {
                    if is_counted(self, &instruction) {
                        self.push_as_for(instruction)
                    } else {
                        self.builder.push(instruction)
                    }
                }
                block.instructions = self.builder.close().instructions;
            }
        });
    }

    fn push_as_for(&mut self, mut first: Instruction) {
        log_reads(&mut self.builder.values, &mut first);
        let (span, state) = (first.span, HostState::save(self.builder, &first));
        let mut again = Remat::default().instruction(&mut self.builder.values, &first).expect("it is no effect");
        // Later instructions name the first one's results, so the two loops exchange theirs.
        std::mem::swap(&mut first.results, &mut again.results);
        (again.op, again.operands[0]) = (Op::Control(Control::For), self.push_counting(first));
        state.restore(self.builder, span);
        let body = &mut again.blocks[0];
        body.parameters.insert(0, self.builder.values.add(Type::INT));
        let end = body.instructions.last_mut().expect("a body ends in a yield");
        end.operands[0] = self.builder.emit_constant(Constant::Bool(true), span);
        self.activity.note_constant(end.operands[0], Constant::Bool(true));
        self.builder.push(again);
    }

    /// Adds the loop, and gives the number of iterations that it makes.
    pub(super) fn push_counting(&mut self, mut looping: Instruction) -> Value {
        let (span, mut body) = (looping.span, looping.blocks.remove(0));
        let mut end = body.instructions.pop().expect("a body ends in a yield");
        let [carried, count] = [Type::INT; 2].map(|int| self.builder.values.add(int));
        let iteration = Size::from(if looping.op == Op::Control(Control::For) { body.parameters[0] } else { carried });
        looping.operands.push((&Size::ZERO).emit(&self.emitter(span, Placement::CPU)));
        looping.results.push(count);
        body.parameters.push(carried);
        self.builder.open(body);
        end.operands.push((&(&iteration + &Size::from(1))).emit(&self.emitter(span, Placement::CPU)));
        self.builder.push(end);
        looping.blocks.push(self.builder.close());
        self.builder.push(looping);
        count
    }

    /// Adds the loop with its tapes as further carried values. Each iteration fills one row of each.
    fn push_taping(&mut self, mut looping: Instruction, named: Vec<(Value, Value)>) -> Tapes {
        let (span, iterations) = (looping.span, Size::from(looping.operands[0]));
        let mut taped: Vec<Value> = named.iter().map(|(value, _)| *value).collect();
        self.builder.open(Block::default());
        let state = HostState::save(self.builder, &looping);
        let save_state = self.builder.close().instructions;
        taped.extend(state.values());

        let mut body = looping.blocks.remove(0);
        let (iteration, mut end) =
            (Size::from(body.parameters[0]), body.instructions.pop().expect("a body ends in a yield"));
        let mut tapes = HashMap::new();
        for (position, &value) in taped.iter().enumerate() {
            let TensorType { dtype, shape, placement } = row_type(&self.builder.values[value].ty);
            let shape = [std::slice::from_ref(&iterations), &shape].concat();
            let zeros = self.emitter(span, placement).full(0.0, dtype, &shape).value;
            let namesake = named.get(position).map_or(value, |(_, carried)| *carried);
            self.builder.values[zeros].name = Some(tape_name(&self.builder.values, namesake));
            let [carried, filled] = [zeros; 2].map(|like| self.builder.values.add_like(like));
            looping.operands.push(zeros);
            looping.results.push(filled);
            body.parameters.push(carried);
            tapes.insert(value, carried);
        }
        let (defined_first, instructions) = (body.parameters.clone(), std::mem::take(&mut body.instructions));
        self.builder.open(body);
        // Each value is taped right after its definition, so that a later update of it can still be made in place.
        let mut write = |this: &mut Self, defined: &[Value]| {
            for value in defined {
                tapes.entry(*value).and_modify(|tape| *tape = this.write_row(*tape, &iteration, *value, span));
            }
        };
        write(self, &defined_first);
        for instruction in save_state.into_iter().chain(instructions) {
            let results = instruction.results.clone();
            self.builder.push(instruction);
            write(self, &results);
        }
        end.operands.extend(taped.iter().map(|value| tapes[value]));
        self.builder.push(end);
        looping.blocks.push(self.builder.close());
        let filled = looping.results[looping.results.len() - taped.len()..].to_vec();
        let tape_of: HashMap<Value, Value> = taped.into_iter().zip(filled.iter().copied()).collect();
        self.builder.push(looping);
        let values = named.iter().map(|(value, _)| (*value, tape_of[value])).collect();
        Tapes { iterations, values, state: state.map(|int| tape_of[&int]) }
    }

    fn write_row(&mut self, tape: Value, iteration: &Size, value: Value, span: Span) -> Value {
        let row = row_type(&self.builder.values[value].ty);
        let emitter = self.emitter(span, row.placement);
        let next =
            emitter.term(tape).update(Window::row(iteration.clone(), row.rank()), emitter.as_tensor(value, &row)).value;
        self.builder.values.share_name(tape, next);
        next
    }

    fn read_row(&mut self, tape: Value, iteration: &Size, ty: Type, span: Span) -> Value {
        let row_type = row_type(&ty);
        let emitter = self.emitter(span, row_type.placement);
        let row = emitter.term(tape).view(Window::row(iteration.clone(), row_type.rank()), &row_type.shape).value;
        if ty.as_tensor().is_some() { row } else { emitter.number(Op::Host(HostOp::Item), vec![row], ty) }
    }

    pub(super) fn backward_loop(
        &mut self,
        looping: &Instruction,
        tapes: &Tapes,
        undos: &[Undo],
        versions: &mut Versions,
    ) -> Result<(), Obstacle> {
        let (span, captured) = (looping.span, self.activity.captured(&self.builder.values, looping));
        let (carried, yielded) = (looping.carried(), &looping.blocks[0].yielded()[1..]);
        let active: Vec<usize> = (0..carried.len()).filter(|&slot| self.activity.is_active(carried[slot])).collect();
        let placements = active.iter().map(|&slot| self.builder.values.tensor(carried[slot]).placement);
        let placements: Vec<Placement> = placements.chain(captured.iter().map(|(_, placement)| *placement)).collect();
        let captured: Vec<Value> = captured.into_iter().map(|(value, _)| value).collect();
        let totals = |this: &mut Self, of_carried: Vec<Value>, captured: &[Value]| -> Vec<Value> {
            let values = of_carried.iter().chain(captured).zip(&placements);
            values.map(|(&value, &placement)| this.total(value, placement, span)).collect()
        };

        let mut remat = Remat::new(self.restored_captures(looping, versions));
        let state_now = HostState::save(self.builder, looping);
        let at_end = totals(self, active.iter().map(|&slot| looping.results[slot]).collect(), &captured);
        let mut are_unconditional = self.stay_unconditional(looping, &active, &at_end);
        let iterations = (&tapes.iterations).emit(&self.emitter(span, Placement::CPU));
        // The loop carries the cotangents, their predicates, and then each logged buffer and the tops of its log.
        let mut at_end = self.with_predicates(&at_end, span);
        let (first_buffer, mut logs) = (at_end.len(), Vec::new());
        for Undo { write, saved } in undos {
            let Saved::Log(mut log) = saved.clone() else { unreachable!("a loop's writes are logged") };
            log.drop_count();
            logs.push((write, log.clone(), at_end.len()));
            at_end.push(versions.get(write.after));
            at_end.extend(log.emit_tops(self.builder));
        }
        let parameters = open_loop(self.builder, &at_end);
        let before_iteration = self.take_predicates(&parameters[1..][..first_buffer], &are_unconditional);
        let (of_yielded, of_captured) = before_iteration.split_at(active.len());
        let mut lent = Vec::new();
        for (write, log, position) in &mut logs {
            log.set_tops(&parameters[*position + 2..]);
            let undone = log.undo(self.builder, iteration_of(write), parameters[*position + 1]);
            remat.renamed.insert(carried[write.slot], undone);
            lent.push(undone);
        }
        let iteration = &(&tapes.iterations - &Size::from(1)) - &parameters[0].into();
        let primal = self.rematerialize_iteration(looping, tapes, &iteration, &mut remat);
        let at_start: Vec<Value> = active.iter().map(|&slot| remat.get(carried[slot])).collect();
        let seeds: Vec<_> =
            active.iter().map(|&slot| remat.get(yielded[slot])).zip(of_yielded.iter().copied()).collect();

        let inside: Vec<Value> = captured.iter().map(|&value| remat.get(value)).collect();
        let so_far = inside.iter().copied().zip(of_captured.iter().copied()).collect();
        let outer = std::mem::replace(&mut self.cotangents, so_far);
        let returned = self.run(primal, &[&at_start[..], &inside].concat(), &seeds, &lent, span)?;
        let next = totals(self, at_start, &inside);
        if self.activity.runs_at_least_once(looping) {
            are_unconditional
                .iter_mut()
                .zip(&next)
                .for_each(|(is_unconditional, &total)| *is_unconditional |= self.is_unconditional(total));
        }
        self.cotangents = outer;
        let mut next = self.with_predicates(&next, span);
        for ((_, log, _), buffer) in logs.iter().zip(returned) {
            next.push(buffer);
            next.extend(log.emit_tops(self.builder));
        }
        let results = close_loop(self.builder, [&[iterations], &at_end[..]].concat(), &next, span);
        logs.iter().for_each(|(write, _, position)| versions.set(write.before, results[*position]));
        let results = self.take_predicates(&results[..first_buffer], &are_unconditional);
        state_now.restore(self.builder, span);

        let (of_first, of_captured) = results.split_at(active.len());
        self.cotangents.extend(captured.iter().copied().zip(of_captured.iter().copied()));
        active
            .iter()
            .zip(of_first)
            .for_each(|(&slot, &cotangent)| self.accumulate(looping.operands[slot + 1], cotangent, span));
        Ok(())
    }

    /// For each of the cotangents after a loop, whether it is unconditional on every iteration. Those of the `active`
    /// slots come first, and then those of the values that the loop captures.
    fn stay_unconditional(&self, looping: &Instruction, active: &[usize], at_end: &[Value]) -> Vec<bool> {
        let slots = active
            .iter()
            .zip(at_end)
            .filter(|(_, cotangent)| self.is_unconditional(**cotangent))
            .map(|(slot, _)| *slot);
        let slots = unconditional_slots(&self.activity, looping, slots.collect());
        let of_captured = at_end[active.len()..].iter().map(|&cotangent| self.is_unconditional(cotangent));
        active.iter().map(|slot| slots.contains(slot)).chain(of_captured).collect()
    }

    /// Reads an iteration's rows of the tapes, and gives the instructions that compute the rest of the iteration from
    /// them.
    fn rematerialize_iteration(
        &mut self,
        looping: &Instruction,
        tapes: &Tapes,
        iteration: &Size,
        remat: &mut Remat,
    ) -> Block {
        let (span, body) = (looping.span, &looping.blocks[0]);
        let number = iteration.emit(&self.emitter(span, Placement::CPU));
        let iteration = Size::from(number);
        tapes.state.map(|tape| self.read_row(tape, &iteration, Type::INT, span)).restore(self.builder, span);
        let read = |&(value, tape): &(Value, Value)| {
            (value, self.read_row(tape, &iteration, self.builder.values[value].ty.clone(), span))
        };
        let mut rows: HashMap<Value, Value> = tapes.values.iter().map(read).collect();
        remat.renamed.insert(body.parameters[0], number);
        remat.renamed.extend(looping.carried().iter().filter_map(|value| rows.remove_entry(value)));

        let (values, mut primal) = (&mut self.builder.values, Block::default());
        for original in body.body() {
            primal.instructions.extend(remat.instruction(values, original));
            // A taped part takes its value from the tape, while its cotangent still flows to the whole tensor.
            if let Some((&part, &row)) = original.results.first().and_then(|result| rows.get_key_value(result)) {
                let both = values.add_like(row);
                primal.instructions.push(Instruction::new(
                    Op::Hint(Hint::Surrogate),
                    vec![row, remat.get(part)],
                    vec![both],
                    span,
                ));
                remat.renamed.insert(part, both);
            }
        }
        primal
    }
}

fn check_carried(values: &Values, looping: &Instruction) -> Result<(), Obstacle> {
    let carried = looping.carried();
    carried.iter().try_for_each(|&value| {
        let kind = match &values[value].ty {
            Type::Host(Kind::Str | Kind::Strings) => ObstacleKind::ChangingString(value),
            ty if ty.symbols().any(|symbol| carried.contains(&symbol)) => ObstacleKind::ChangingSize(value),
            _ => return Ok(()),
        };
        Err(Obstacle { span: looping.span, kind })
    })
}

/// The writes that each iteration makes to a buffer that a loop writes.
fn iteration_of(write: &Write) -> &[Write] {
    if let Change::Loop { body, .. } = &write.change { body } else { &[] }
}

/// The carried values, the parts of them that the body reads and that have one shape on every iteration, and the results
/// of products. Each comes with the value that it is named after.
///
/// `logged` has the slots with an undo log, and how many elements an iteration overwrites there, if that is known. Of
/// those slots only the parts that are no larger are taped, which may leave the log unused.
fn taped_values(values: &Values, looping: &Instruction, logged: &HashMap<usize, Option<Size>>) -> Vec<(Value, Value)> {
    let (body, carried) = (&looping.blocks[0], looping.carried());
    let whole = (0..carried.len()).filter(|slot| !logged.contains_key(slot));
    let mut taped: Vec<_> = whole.map(|slot| (carried[slot], carried[slot])).collect();
    let mut slots: HashMap<Value, usize> =
        carried.iter().copied().zip(0..).filter(|it| values.is_tensor(it.0)).collect();
    let mut local: HashSet<Value> = body.parameters.iter().copied().collect();
    for Instruction { op, operands, results, .. } in &body.instructions {
        local.extend(results);
        let slot = operands.first().and_then(|source| slots.get(source).copied());
        let Some((primitive, slot)) = op.as_primitive().zip(slot) else { continue };
        let (source, result) = (values.tensor(operands[0]), values.tensor(results[0]));
        let saving = (&source.element_count() - &result.element_count()).as_constant();
        let is_part = match primitive {
            Primitive::View(View(window)) => saving.map_or(!window.may_repeat(&result.shape), |saving| saving > 0),
            Primitive::Gather(_) => saving.is_none_or(|saving| saving > 0),
            _ => false,
        };
        let limit = logged.get(&slot).and_then(Option::as_ref);
        let is_small = limit.is_none_or(|limit| (limit - &result.element_count()).as_constant() >= Some(0));
        if is_part && is_small && !values[results[0]].ty.symbols().any(|symbol| local.contains(&symbol)) {
            taped.push((results[0], carried[slot]));
        } else if primitive.properties().updates_target || op.is_view() {
            slots.insert(results[0], slot);
        }
    }
    let state = taped.iter().filter_map(|(value, _)| values[*value].ty.as_tensor()?.bytes().as_constant());
    let products =
        small_products(values, body, state.fold(0, i64::saturating_add).saturating_mul(MAX_PRODUCTS_PER_STATE));
    taped.extend(products.into_iter().map(|product| (product, product)));
    taped
}

/// The results of the body's matrix products, each with what is added to it at once, as far as they fit in `room` bytes.
fn small_products(values: &Values, body: &Block, mut room: i64) -> Vec<Value> {
    let mut sums = IndexSet::new();
    for Instruction { op, operands, results, .. } in &body.instructions {
        let continues = *op == Elementwise::Binary(BinaryOp::Add).into() || *op == Op::Primitive(Primitive::Reshape);
        let continued = operands.iter().filter(|&operand| continues && sums.swap_remove(operand)).count();
        sums.extend((*op == Op::Primitive(Primitive::Contract) || continued > 0).then(|| results[0]));
    }
    let fits = |sum: &Value| {
        values.tensor(*sum).bytes().as_constant().filter(|&bytes| bytes <= room).map(|bytes| room -= bytes).is_some()
    };
    sums.into_iter().filter(fits).collect()
}

/// Numbers are taped on the CPU.
fn row_type(ty: &Type) -> TensorType {
    let dtype = match ty {
        Type::Tensor(tensor) => return tensor.clone(),
        Type::Host(Kind::Float) => DType::F64,
        Type::Host(Kind::Bool) => DType::Bool,
        _ => DType::I64,
    };
    TensorType { dtype, shape: Vec::new(), placement: Placement::CPU }
}
