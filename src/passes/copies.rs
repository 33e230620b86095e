//! Brings every operand to the device where its operation runs.
//!
//! A copy goes after the views that shrink a tensor and before those that grow it, so as little data as possible is
//! copied.
//!
//! Before:
//! ```text
//! %1 = view %0[i0 + 500] : f32[10] @cuda(0)         # %0 is f32[8000] @cpu
//! %2 = view %1[i1] : f32[64, 10] @cuda(0)
//! ```
//! After:
//! ```text
//! %1 = view %0[i0 + 500] : f32[10] @cpu
//! %2 = borrow %1 : f32[10] @cuda(0)
//! %3 = view %2[i1] : f32[64, 10] @cuda(0)
//! ```
//! An upload is a `copy` where the program placed the tensor on the GPU, and a `borrow` where it only reads it there.

use std::collections::HashMap;

use tl_runtime::device::DeviceId;

use super::{Pass, Settings, dce};
use crate::ir::{Block, Function, Instruction, Op, Placement, Stage, Transfer, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "copies", run, produces: Stage::Local };

fn run(function: &mut Function, _: &Settings) {
    let mut copier = Copier {
        values: &mut function.values,
        views: HashMap::new(),
        homes: HashMap::new(),
        replicas: HashMap::new(),
        replicas_in_order: Vec::new(),
        emitted: Vec::new(),
    };
    copier.block(&mut function.body);
    dce::remove(function);
}

struct Copier<'a> {
    values: &'a mut Values,
    /// Each view's operation and source. A view stays on its source's device until something reads it elsewhere.
    views: HashMap<Value, (Op, Value)>,
    /// For the result of a view or copy: the value that holds its data, and the device that the program gave it.
    homes: HashMap<Value, (Value, DeviceId)>,
    /// The values in scope that hold a tensor's data on another device.
    replicas: HashMap<(Value, DeviceId), Value>,
    replicas_in_order: Vec<(Value, DeviceId)>,
    emitted: Vec<Instruction>,
}

impl Copier<'_> {
    fn block(&mut self, block: &mut Block) {
        let (outer, replicas_in_scope) = (std::mem::take(&mut self.emitted), self.replicas_in_order.len());
        std::mem::take(&mut block.instructions).into_iter().for_each(|instruction| self.instruction(instruction));
        for key in self.replicas_in_order.drain(replicas_in_scope..) {
            self.replicas.remove(&key);
        }
        block.instructions = std::mem::replace(&mut self.emitted, outer);
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        let site = match instruction.op {
            Op::Transfer(Transfer::Place) => return self.explicit_copy(&instruction, Transfer::Copy),
            Op::Transfer(Transfer::Borrow) => return self.explicit_copy(&instruction, Transfer::Borrow),
            ref op if op.is_view() => return self.view(instruction),
            Op::Host(_) | Op::Transfer(Transfer::Pin) => Some(DeviceId::Cpu),
            Op::Primitive(_) => Some(self.values.device(instruction.results[0])),
            Op::Transfer(Transfer::Copy | Transfer::CopyInto)
            | Op::Control(_)
            | Op::Evaluate(_)
            | Op::Surrogate
            | Op::Schedule(_) => None,
        };
        for operand in &mut instruction.operands {
            if self.values.is_tensor(*operand) {
                let (data, declared) = self.home(*operand);
                *operand = self.fetch(data, site.unwrap_or(declared), Transfer::Borrow, instruction.span);
            }
        }
        instruction.blocks.iter_mut().for_each(|block| self.block(block));
        self.emitted.push(instruction);
    }

    fn explicit_copy(&mut self, Instruction { operands, results, span, .. }: &Instruction, upload: Transfer) {
        let (data, device) = (self.home(operands[0]).0, self.values.device(results[0]));
        self.values.share_name(results[0], data);
        let copy = self.fetch(data, device, upload, *span);
        self.homes.insert(results[0], (copy, device));
    }

    fn view(&mut self, mut instruction: Instruction) {
        let (source, view) = (self.home(instruction.operands[0]).0, instruction.results[0]);
        self.homes.insert(view, (view, self.values.device(view)));
        self.values[view].ty = Type::Tensor(self.values.tensor(view).placed(self.values.tensor(source).placement));
        self.views.insert(view, (instruction.op.clone(), source));
        instruction.operands[0] = source;
        self.emitted.push(instruction);
    }

    fn home(&self, tensor: Value) -> (Value, DeviceId) {
        self.homes.get(&tensor).copied().unwrap_or_else(|| (tensor, self.values.device(tensor)))
    }

    /// Gives a value on `device` with the data of `tensor`. If that needs an upload, `upload` says which kind.
    fn fetch(&mut self, tensor: Value, device: DeviceId, upload: Transfer, span: Span) -> Value {
        if self.values.device(tensor) == device {
            return tensor;
        }
        if let Some(&replica) = self.replicas.get(&(tensor, device)) {
            return replica;
        }
        let (op, source) = match self.views.get(&tensor).cloned() {
            Some((op, source)) if !self.should_copy_view(tensor, device) => {
                self.values.share_name(tensor, source);
                (op, self.fetch(source, device, upload, span))
            }
            _ if self.values.device(tensor) == DeviceId::Cpu => (Op::Transfer(upload), tensor),
            _ => (Op::Transfer(Transfer::Copy), tensor),
        };
        let replica = self.values.twin(tensor, Placement::On(device));
        if op.is_copy() {
            let name = self.view_sources(tensor).find_map(|value| self.values[value].name.clone());
            self.values[replica].name = self.values[tensor].name.clone().or(name);
        } else {
            self.views.insert(replica, (op.clone(), source));
        }
        self.emitted.push(Instruction::new(op, vec![source], vec![replica], span));
        for (key, value) in [((tensor, device), replica), ((replica, self.values.device(tensor)), tensor)] {
            self.replicas.insert(key, value);
            self.replicas_in_order.push(key);
        }
        replica
    }

    /// The source of a view, then its source, and so on.
    fn view_sources(&self, view: Value) -> impl Iterator<Item = Value> {
        std::iter::successors(Some(view), |value| Some(self.views.get(value)?.1)).skip(1)
    }

    /// Whether to copy the view itself and not its source. That is so if it is smaller than every tensor in its chain
    /// of sources, and none of those is on `device` already.
    fn should_copy_view(&self, view: Value, device: DeviceId) -> bool {
        // At equal sizes, an upload copies the source, so that `w` and `w.T` share one. A download copies the view, so
        // that the GPU does the rearranging.
        let min_saving = i64::from(device != DeviceId::Cpu);
        let count = |value: Value| self.values.tensor(value).element_count();
        let (mut above, mut may_have_grown) = (view, false);
        self.view_sources(view).all(|source| {
            let shape = &self.values.tensor(above).shape;
            may_have_grown |= self.views[&above].0.view_window().is_some_and(|window| window.may_repeat(shape));
            above = source;
            let saving = &count(source) - &count(view);
            !self.replicas.contains_key(&(source, device))
                && saving.as_constant().map_or(!may_have_grown, |n| n >= min_saving)
        })
    }
}
