//! The analysis of a block that fusion does before it cuts the block into kernels.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tl_kernels::DType;
use tl_runtime::device::DeviceId;

use super::inline::may_be_inlined;
use super::overwrites::Buffers;
use crate::ir::{Cost, Elementwise, Instruction, Op, Primitive, Update, Value, Values, View};

pub struct BlockAnalysis<'a> {
    values: &'a Values,
    instructions: &'a [Instruction],
    defined_at: HashMap<Value, usize>,
    /// For each value that the block reads, the step that does, or `None` if it is read more than once.
    only_readers: HashMap<Value, Option<usize>>,
    buffers: &'a Buffers,
    deadlines: HashMap<Value, usize>,
    /// The results of reductions, and of elementwise work on them before they are broadcast.
    statistics: HashSet<Value>,
    /// Random words, and the elementwise work that turns them into samples. Words are wide and costly, so only the end
    /// of such a chain is stored, and none of it is repeated.
    random: HashSet<Value>,
    /// Broadcasts, and cheap work on nothing else, with the number of operations that each takes. They are far larger
    /// than what they come from, so each reader recomputes them.
    expansions: HashMap<Value, usize>,
}

impl<'a> BlockAnalysis<'a> {
    pub fn new(
        values: &'a Values,
        instructions: &'a [Instruction],
        buffers: &'a Buffers,
        deadlines: HashMap<Value, usize>,
    ) -> Self {
        let (defined_at, only_readers, statistics, random, expansions) = Default::default();
        let mut analysis =
            Self { values, instructions, defined_at, only_readers, buffers, deadlines, statistics, random, expansions };
        instructions.iter().enumerate().for_each(|(step, instruction)| analysis.note(step, instruction));
        analysis.find_random_chains();
        analysis
    }

    fn find_random_chains(&mut self) {
        for Instruction { op, operands, results, .. } in self.instructions {
            let Op::Primitive(Primitive::Map(op)) = op else { continue };
            let dtype = |tensor: Value| self.values.tensor(tensor).dtype;
            // A chain ends where it would grow, or where a sample has several readers and so is stored anyway.
            let continues = |&operand: &Value| {
                self.random.contains(&operand)
                    && dtype(results[0]).bytes() <= dtype(operand).bytes()
                    && (dtype(operand) == DType::I64 || self.only_readers[&operand].is_some())
            };
            if *op == Elementwise::RandomWord || operands.iter().any(continues) {
                self.random.insert(results[0]);
            }
        }
    }

    pub fn is_random(&self, tensor: Value) -> bool {
        self.random.contains(&tensor)
    }

    fn note(&mut self, step: usize, instruction @ Instruction { op, operands, results, .. }: &Instruction) {
        for operand in instruction.all_operands() {
            self.only_readers.entry(operand).and_modify(|reader| *reader = None).or_insert(Some(step));
        }
        self.defined_at.extend(results.iter().map(|&result| (result, step)));
        let follows_statistic = || operands.iter().any(|operand| self.statistics.contains(operand));
        let is_statistic = match op.as_primitive() {
            Some(Primitive::Reduce(_)) => true,
            Some(Primitive::Map(_) | Primitive::Reshape) => follows_statistic(),
            Some(Primitive::View(View(window))) => {
                follows_statistic() && !window.may_repeat(&self.values.tensor(results[0]).shape)
            }
            _ => false,
        };
        if is_statistic {
            self.statistics.insert(results[0]);
        }
        if let Some(operations) = self.operations_to_expand(instruction) {
            self.expansions.insert(results[0], operations);
        }
    }

    fn operations_to_expand(&self, Instruction { op, operands, results, .. }: &Instruction) -> Option<usize> {
        const MIN_GROWTH: i64 = 16;
        const MAX_OPERATIONS: usize = 3;
        let count = |tensor: Value| self.values.tensor(tensor).element_count().as_constant();
        match op.as_primitive()? {
            Primitive::View(_) => (count(results[0])? / MIN_GROWTH >= count(operands[0])?.max(1)).then_some(0),
            primitive @ Primitive::Map(_) if primitive.properties().cost == Cost::Cheap => {
                let tensors: HashSet<_> = operands.iter().filter(|&&operand| self.values.is_tensor(operand)).collect();
                let before: usize = tensors.into_iter().map(|tensor| self.expansions.get(tensor)).sum::<Option<_>>()?;
                (before < MAX_OPERATIONS).then_some(before + 1)
            }
            _ => None,
        }
    }

    pub fn is_expansion(&self, tensor: Value) -> bool {
        self.expansions.contains_key(&tensor) && !self.is_random(tensor)
    }

    pub fn is_statistic(&self, tensor: Value) -> bool {
        self.statistics.contains(&tensor)
    }

    /// The last step at which `instruction` can run. Any later, it would force a copy of a tensor that is about to
    /// change, or run behind a wait that it does not need.
    pub fn deadline(&self, instruction: &Instruction) -> usize {
        self.deadlines.get(&instruction.results[0]).copied().unwrap_or(usize::MAX)
    }

    /// Whether an update's value may read the target anywhere but at the element that it replaces.
    pub fn reads_its_target_elsewhere(&self, update: &Instruction) -> bool {
        let (Some(Primitive::Update(Update(window))), &[target, value]) =
            (update.op.as_primitive(), &update.operands[..])
        else {
            return false;
        };
        let buffer = self.buffers.owner(target);
        let earliest = self.defined_at.get(&buffer).copied().unwrap_or(0);
        // Each pending tensor has a flag that says whether only elementwise work lies between it and the update.
        let (mut pending, mut seen) = (vec![(value, true)], HashSet::new());
        while let Some((tensor, is_aligned)) = pending.pop() {
            if self.buffers.owner(tensor) == buffer {
                return true;
            }
            let Some(&step) = self.defined_at.get(&tensor) else { continue };
            let Instruction { op, operands, .. } = &self.instructions[step];
            let is_same_element = is_aligned && op.view_window() == Some(window) && operands[0] == target;
            let may_be_fused = op.as_primitive().is_some_and(may_be_inlined);
            if step >= earliest && may_be_fused && !is_same_element && seen.insert((tensor, is_aligned)) {
                let stays_aligned = is_aligned && matches!(op, Op::Primitive(Primitive::Map(_)));
                pending.extend(operands.iter().map(|&operand| (operand, stays_aligned)));
            }
        }
        false
    }

    /// Whether this is a fill of the CPU's whose every element is overwritten before it is read, as a concatenation's is.
    pub fn is_dead_fill(&self, Instruction { op, results, .. }: &Instruction) -> bool {
        const MAX_PARTS: usize = 128;
        let (mut target, mut parts) = (results[0], Vec::<Vec<Range<i64>>>::new());
        let is_candidate = *op == Op::Primitive(Primitive::Fill) && self.values.device(target) == DeviceId::Cpu;
        let Some(mut left) = self.values.tensor(target).element_count().as_constant().filter(|_| is_candidate) else {
            return false;
        };
        while left > 0 && parts.len() < MAX_PARTS {
            let Some(update) = self.only_readers.get(&target).copied().flatten().map(|step| &self.instructions[step])
            else {
                return false;
            };
            let (Op::Primitive(Primitive::Update(Update(window))), true) =
                (&update.op, update.operands.first() == Some(&target))
            else {
                return false;
            };
            let Some(part) = window.region(&self.values.tensor(update.operands[1]).shape) else { return false };
            if parts.iter().any(|other| other.iter().zip(&part).all(|(a, b)| a.start < b.end && b.start < a.end)) {
                return false;
            }
            (target, left) =
                (update.results[0], left - part.iter().map(|range| range.end - range.start).product::<i64>());
            parts.push(part);
        }
        left == 0
    }

    /// Whether an update keeps less of its target than it replaces. Run-time sizes are taken to be large.
    pub fn replaces_most(&self, update: &Instruction) -> bool {
        const LARGE: i64 = 1 << 10;
        let [target, value] = [0, 1]
            .map(|operand| self.values.tensor(update.operands[operand]).element_count().evaluate(|_| Some(LARGE)));
        let is_comparable =
            |symbol| self.values.tensor(update.operands[0]).element_count().symbols().any(|it| it == symbol);
        self.values[update.operands[1]].ty.symbols().all(is_comparable)
            && target.zip(value).is_some_and(|(target, value)| value > target / 2)
    }
}
