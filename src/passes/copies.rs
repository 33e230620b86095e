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
//!
//! A tensor that the program moves to the CPU is *offloaded*: later work on the GPU borrows it back, and does not hold on
//! to the original. The `residency` pass then saves that upload while there is room.

use std::collections::{HashMap, HashSet};

use tl_kernels::DType;
use tl_runtime::device::DeviceId;

use super::{Pass, Settings, dce};
use crate::ir::{Block, Function, Instruction, Op, Placement, Primitive, Stage, Transfer, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "copies", run, produces: Stage::Local };

/// Offloaded tensors may stay on the GPU if each is this small, or if all together are within the allowance. They then
/// need no download unless the CPU reads them.
const TINY_BYTES: i64 = 256;
const ALLOWANCE_BYTES: i64 = 1 << 20;

fn run(function: &mut Function, settings: &Settings) {
    let mut computed_with = HashSet::new();
    function.body.walk(&mut |reader| computed_with.extend(reader.operands.iter().filter(|_| !reader.op.is_view())));
    let mut copier = Copier {
        values: &mut function.values,
        views: HashMap::new(),
        homes: HashMap::new(),
        replicas: HashMap::new(),
        replicas_in_order: Vec::new(),
        emitted: Vec::new(),
        computed_with,
        borrowed_back: HashMap::new(),
        offloaded: HashMap::new(),
        masks: HashMap::new(),
        uploads: HashSet::new(),
        borrows: HashMap::new(),
        allowance: ALLOWANCE_BYTES.min(settings.budget() / 64),
        budget: settings.budget(),
    };
    copier.block(&mut function.body);
    let borrows = copier.borrows;
    function.body.rewrite(&mut |block| {
        for upload in block.instructions.iter_mut().filter(|it| it.op.is_copy()) {
            if let Some(&first_use) = borrows.get(&upload.results[0]) {
                (upload.op, upload.span) = (Op::Transfer(Transfer::Borrow), first_use.unwrap_or(upload.span));
            }
        }
    });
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
    /// The values that more than views read.
    computed_with: HashSet<Value>,
    /// For each download, the borrow of it on the GPU that it came from, and the other way round. The borrow is dead code
    /// unless that GPU reads it.
    borrowed_back: HashMap<(Value, DeviceId), Value>,
    /// For each GPU tensor that has been offloaded, its copy on the CPU.
    offloaded: HashMap<Value, Value>,
    /// The definitions of the results of elementwise work that are bools.
    masks: HashMap<Value, Instruction>,
    uploads: HashSet<Value>,
    /// The uploads that have turned out to be borrows, each with the span of its first use if it stands before that.
    borrows: HashMap<Value, Option<Span>>,
    allowance: i64,
    budget: i64,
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
            | Op::Hint(_)
            | Op::Schedule(_) => None,
        };
        for operand in &mut instruction.operands {
            if self.values.is_tensor(*operand) {
                let (data, declared) = self.home(*operand);
                let data = self.saved_for_backward(data, instruction.span);
                *operand = self.fetch(data, site.unwrap_or(declared), Transfer::Borrow, instruction.span);
            }
        }
        instruction.blocks.iter_mut().for_each(|block| self.block(block));
        let is_map = matches!(instruction.op, Op::Primitive(Primitive::Map(_)));
        if is_map && self.values.tensor(instruction.results[0]).dtype == DType::Bool {
            self.masks.insert(instruction.results[0], instruction.clone());
        }
        self.emitted.push(instruction);
    }

    fn explicit_copy(&mut self, Instruction { operands, results, span, .. }: &Instruction, upload: Transfer) {
        let (data, device) = (self.home(operands[0]).0, self.values.device(results[0]));
        self.values.share_name(results[0], data);
        // Only the parts that are read of a large file travel.
        let is_large = self.values.tensor(data).bytes().as_constant().is_some_and(|bytes| bytes > self.budget / 2);
        let copy = match device {
            DeviceId::Cpu => self.offload(data, *span),
            _ if upload == Transfer::Borrow && is_large && self.values.device(data) == DeviceId::Cpu => data,
            _ => self.fetch(data, device, upload, *span),
        };
        self.homes.insert(results[0], (copy, device));
    }

    /// Moves `tensor` to the CPU, as the program asks.
    fn offload(&mut self, tensor: Value, span: Span) -> Value {
        let (gpu, copy) = (self.values.device(tensor), self.fetch(tensor, DeviceId::Cpu, Transfer::Copy, span));
        if gpu == DeviceId::Cpu || self.replicas.contains_key(&(copy, gpu)) {
            return copy;
        }
        match self.values.tensor(tensor).bytes().as_constant().filter(|&bytes| bytes <= self.allowance.max(TINY_BYTES))
        {
            Some(bytes) => {
                self.allowance -= if bytes > TINY_BYTES { bytes } else { 0 };
                self.add_replica(copy, tensor);
            }
            None => drop(self.offloaded.insert(tensor, copy)),
        }
        copy
    }

    /// A backward pass reads an activation that has been offloaded from the CPU, so that the GPU need not keep it. It
    /// also makes a mask of one again, which would otherwise be fused into it and read the original.
    fn saved_for_backward(&mut self, tensor: Value, reader: Span) -> Value {
        if !reader.provenance.is_backward() {
            return tensor;
        }
        if let Some(copy) = self.offloaded_copy(tensor) {
            return copy;
        }
        let is_offloaded = |&operand: &Value| !self.values.is_tensor(operand) || self.offloaded_copy(operand).is_some();
        let Some(mask) = self.masks.get(&tensor).filter(|mask| mask.operands.iter().all(is_offloaded)) else {
            return tensor;
        };
        let again = Instruction { span: reader, ..mask.duplicate(self.values, &mut HashMap::new()) };
        let result = again.results[0];
        self.instruction(again);
        result
    }

    fn offloaded_copy(&self, tensor: Value) -> Option<Value> {
        self.offloaded.get(&tensor).copied().filter(|copy| self.replicas.get(&(tensor, DeviceId::Cpu)) == Some(copy))
    }

    fn add_replica(&mut self, tensor: Value, replica: Value) {
        let key = (tensor, self.values.device(replica));
        self.replicas.insert(key, replica);
        self.replicas_in_order.push(key);
    }

    fn view(&mut self, mut instruction: Instruction) {
        let (view, span) = (instruction.results[0], instruction.span);
        let (source, declared) =
            (self.saved_for_backward(self.home(instruction.operands[0]).0, span), self.values.device(view));
        self.values[view].ty = Type::Tensor(self.values.tensor(view).placed(self.values.tensor(source).placement));
        self.views.insert(view, (instruction.op.clone(), source));
        instruction.operands[0] = source;
        self.emitted.push(instruction);
        // `@cpu let y = x.T` offloads too.
        let is_offloaded = declared == DeviceId::Cpu && self.computed_with.contains(&view);
        let data = if is_offloaded { self.offload(view, span) } else { view };
        self.homes.insert(view, (data, declared));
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
            // The program did not ask to keep an earlier upload for the sake of this use.
            if self.values.device(tensor) == DeviceId::Cpu && self.uploads.contains(&replica) {
                self.borrows.entry(replica).or_insert(None);
            }
            return replica;
        }
        if let Some(&borrow) = self.borrowed_back.get(&(tensor, device)) {
            self.borrows.extend(
                (device != DeviceId::Cpu && !self.borrows.contains_key(&borrow)).then_some((borrow, Some(span))),
            );
            return borrow;
        }
        let (op, source) = match self.views.get(&tensor).cloned() {
            Some((op, source)) if !self.should_copy_view(tensor, device) => {
                self.values.share_name(tensor, source);
                (op, self.fetch(source, device, upload, span))
            }
            _ if self.values.device(tensor) == DeviceId::Cpu => (Op::Transfer(upload), tensor),
            _ => (Op::Transfer(Transfer::Copy), tensor),
        };
        let replica = self.values.add_replica(tensor, Placement::On(device));
        let (origin, is_copy) = (self.values.device(tensor), op.is_copy());
        if is_copy {
            let name = self.view_sources(tensor).find_map(|value| self.values[value].name.clone());
            self.values[replica].name = self.values[tensor].name.clone().or(name);
            self.values[replica].remark = self.values[tensor].remark;
            self.uploads.extend((origin == DeviceId::Cpu).then_some(replica));
        } else {
            self.views.insert(replica, (op.clone(), source));
        }
        self.emitted.push(Instruction::new(op, vec![source], vec![replica], span));
        self.add_replica(tensor, replica);
        if device != DeviceId::Cpu {
            self.add_replica(replica, tensor);
        } else if is_copy {
            let borrow = self.values.add_replica(replica, Placement::On(origin));
            self.emitted.push(Instruction::new(Op::Transfer(Transfer::Borrow), vec![replica], vec![borrow], span));
            self.borrowed_back.insert((replica, origin), borrow);
            self.borrowed_back.insert((borrow, DeviceId::Cpu), replica);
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
            // An upload that is larger than the GPU is never there as a whole.
            let is_oversized = self.values.tensor(source).bytes().as_constant() > Some(self.budget);
            (is_oversized && device != DeviceId::Cpu || !self.replicas.contains_key(&(source, device)))
                && saving.as_constant().map_or(!may_have_grown, |n| n >= min_saving)
        })
    }
}
