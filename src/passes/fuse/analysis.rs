//! The analysis of a block that fusion does before it cuts the block into kernels.

use std::collections::{HashMap, HashSet};

use tl_kernels::DType;

use super::inline::may_be_inlined;
use super::overwrites::Buffers;
use crate::ir::{Elementwise, Instruction, Op, Primitive, Size, Update, Value, Values, View};

pub struct BlockAnalysis<'a> {
    values: &'a Values,
    instructions: &'a [Instruction],
    defined_at: HashMap<Value, usize>,
    buffers: &'a Buffers,
    deadlines: HashMap<Value, usize>,
    /// The results of reductions, and of elementwise work on them before they are broadcast.
    statistics: HashSet<Value>,
    /// Random words, and the elementwise work that turns them into samples. Words are wide and costly, so only the end
    /// of such a chain is stored, and none of it is repeated.
    random: HashSet<Value>,
}

impl<'a> BlockAnalysis<'a> {
    pub fn new(
        values: &'a Values,
        instructions: &'a [Instruction],
        buffers: &'a Buffers,
        deadlines: HashMap<Value, usize>,
    ) -> Self {
        let (defined_at, statistics, random) = Default::default();
        let mut analysis = Self { values, instructions, defined_at, buffers, deadlines, statistics, random };
        instructions.iter().enumerate().for_each(|(step, instruction)| analysis.note(step, instruction));
        analysis.find_random_chains();
        analysis
    }

    fn find_random_chains(&mut self) {
        let mut use_counts = HashMap::<Value, usize>::new();
        for instruction in self.instructions {
            for operand in instruction.operands.iter().copied().chain(instruction.inner_operands()) {
                *use_counts.entry(operand).or_default() += 1;
            }
        }
        for Instruction { op, operands, results, .. } in self.instructions {
            let Op::Primitive(Primitive::Map(op)) = op else { continue };
            let dtype = |tensor: Value| self.values.tensor(tensor).dtype;
            // A chain ends where it would grow, or where a sample has several readers and so is stored anyway.
            let continues = |&operand: &Value| {
                self.random.contains(&operand)
                    && dtype(results[0]).bytes() <= dtype(operand).bytes()
                    && (dtype(operand) == DType::I64 || use_counts[&operand] == 1)
            };
            if *op == Elementwise::RandomWord || operands.iter().any(continues) {
                self.random.insert(results[0]);
            }
        }
    }

    pub fn is_random(&self, tensor: Value) -> bool {
        self.random.contains(&tensor)
    }

    fn note(&mut self, step: usize, Instruction { op, operands, results, .. }: &Instruction) {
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

    /// Whether an update leaves nothing of its target but thin borders.
    pub fn replaces_most(&self, update: &Instruction) -> bool {
        const THIN: i64 = 8;
        let [target, value] = [0, 1].map(|operand| &self.values.tensor(update.operands[operand]).shape);
        let is_thin = |(whole, part): (&Size, &Size)| {
            let thickest = whole.as_constant().map_or(THIN, |whole| whole / THIN);
            (whole - part).as_constant().is_some_and(|border| border <= thickest)
        };
        target.len() == value.len() && target.iter().zip(value).all(is_thin)
    }
}
