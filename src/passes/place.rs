//! Gives each unplaced tensor a device.
//!
//! A *portable* tensor can be made on any device: a loaded file, `zeros` and the like, and views of and elementwise
//! work on those. It is made where it is used, if that is one device. Other tensors go to the default device.
//!
//! Before:
//! ```text
//! %1 = fill %0 : f32[8]
//! %3 = mul %2, %1 : f32[8] @cuda(0)
//! ```
//! After:
//! ```text
//! %1 = fill %0 : f32[8] @cuda(0)
//! %3 = mul %2, %1 : f32[8] @cuda(0)
//! ```

use std::collections::{HashMap, HashSet};

use tl_runtime::device::DeviceId;

use super::{Pass, Settings};
use crate::ir::{Block, Cost, Function, Instruction, Op, Placement, Primitive, Stage, Transfer, Type, Value, Values};

pub const PASS: Pass = Pass { name: "place", run, produces: Stage::Placed };

fn run(function: &mut Function, settings: &Settings) {
    let portable = portable_tensors(function);
    // The program did not ask for an unplaced file to stay on a GPU, so its upload is a borrow.
    function.body.rewrite(&mut |block| {
        let copies =
            block.instructions.iter_mut().filter(|instruction| instruction.op == Op::Transfer(Transfer::Place));
        copies
            .filter(|copy| portable.contains(&copy.results[0]))
            .for_each(|copy| copy.op = Op::Transfer(Transfer::Borrow));
    });
    let default = settings.default_device;
    Placer { values: &mut function.values, portable, wanted: HashMap::new(), default }.block(&function.body);
}

fn is_unplaced(values: &Values, value: Value) -> bool {
    values[value].ty.as_tensor().is_some_and(|tensor| tensor.placement == Placement::Unplaced)
}

fn portable_tensors(Function { values, body, .. }: &Function) -> HashSet<Value> {
    let mut portable = HashSet::new();
    body.walk(&mut |Instruction { op, operands, results, .. }| {
        let follows_operands = |op: &Primitive| op.properties().cost == Cost::Free || matches!(op, Primitive::Map(_));
        let is_portable = match op {
            Op::Transfer(Transfer::Place) => true,
            Op::Primitive(op) => {
                let mut tensors = operands.iter().filter(|&&operand| values.is_tensor(operand));
                tensors.all(|operand| follows_operands(op) && portable.contains(operand))
            }
            _ => false,
        };
        if is_portable && is_unplaced(values, results[0]) {
            portable.insert(results[0]);
        }
    });
    portable
}

struct Placer<'a> {
    values: &'a mut Values,
    portable: HashSet<Value>,
    /// Where each portable tensor is to be made, going by the uses seen so far.
    wanted: HashMap<Value, Option<DeviceId>>,
    default: DeviceId,
}

impl Placer<'_> {
    /// Goes backwards, so that a tensor's users are placed before it is.
    fn block(&mut self, block: &Block) {
        for instruction in block.instructions.iter().rev() {
            instruction.results.iter().for_each(|&result| self.settle(result));
            instruction.blocks.iter().for_each(|inner| self.block(inner));
            let site = match instruction.op {
                // The host reads a tensor wherever it is.
                Op::Host(_) => continue,
                Op::Transfer(_) | Op::Primitive(_) => self.values.device(instruction.results[0]),
                // What a loop or a branch passes on unplaced is not portable.
                Op::Control(_) | Op::Evaluate(_) | Op::Hint(_) | Op::Schedule(_) => self.default,
            };
            for operand in instruction.operands.iter().filter(|operand| self.portable.contains(operand)) {
                let wanted = self.wanted.entry(*operand).or_insert(Some(site));
                *wanted = wanted.filter(|device| *device == site);
            }
        }
        block.parameters.iter().for_each(|&parameter| self.settle(parameter));
    }

    fn settle(&mut self, value: Value) {
        if let Type::Tensor(tensor) = &mut self.values[value].ty
            && tensor.placement == Placement::Unplaced
        {
            tensor.placement = Placement::On(self.wanted.get(&value).copied().flatten().unwrap_or(self.default));
        }
    }
}
