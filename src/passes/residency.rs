//! Moves each borrowed upload to its uses, and fetches it through the residency cache, so that the runtime decides
//! whether it stays on the GPU between uses. Each fetch has its reuse distance, which Belady eviction needs.
//!
//! Before:
//! ```text
//! %1 = borrow %w : f32[8] @cuda(0)
//! for %n iterations {
//!     %3 = launch k0(%1, %2)
//! ```
//! After:
//! ```text
//! %1 = cache_slot
//! for %n iterations {
//!     %5 = fetch %1, reuse distance 1 {         # runs the first time, and after each eviction
//!         yield (copy %w)
//!     }
//!     %3 = launch k0(%5, %2)
//! ```
//! An upload that is used once becomes a plain copy. The host runs ahead of the GPU, so either is issued ahead of its
//! use.
//!
//! The slot of an offloaded tensor starts out with the original that was downloaded, so it is uploaded only if it has
//! been evicted.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::{Pass, Settings};
use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Stage, Transfer, Type, Value, Values};
use crate::source::Span;

pub const PASS: Pass = Pass { name: "residency", run, produces: Stage::Fused };

fn run(function: &mut Function, _: &Settings) {
    let mut analysis = UseAnalysis { originals: originals(function), ..UseAnalysis::default() };
    analysis.block(&function.body, None);
    let mut fetcher = Fetcher {
        values: &mut function.values,
        reuse_distances: analysis.reuse_distances(),
        analysis,
        slots: HashMap::new(),
    };
    fetcher.block(&mut function.body);
}

/// For each borrow of a download from the same GPU, the tensor that was downloaded.
pub fn originals(Function { values, body, .. }: &Function) -> HashMap<Value, Value> {
    let (mut downloads, mut originals) = (HashMap::new(), HashMap::new());
    body.walk(&mut |copy @ Instruction { op, operands, results, .. }| match op {
        Op::Transfer(Transfer::Copy) if copy.is_download(values) => drop(downloads.insert(results[0], operands[0])),
        Op::Transfer(Transfer::Borrow) => {
            let original = downloads.get(&operands[0]).filter(|&&it| values.device(it) == values.device(results[0]));
            originals.extend(original.map(|&original| (results[0], original)));
        }
        _ => {}
    });
    originals
}

#[derive(Default)]
struct UseAnalysis {
    originals: HashMap<Value, Value>,
    /// Each borrow, and each reshape of one.
    definitions: HashMap<Value, Instruction>,
    borrows: HashMap<Value, Uses>,
    /// Every use of a borrow, in order. `None` stands for a fetch that the `prefetch` pass has made.
    order: Vec<Option<Value>>,
    /// The range of `order` that lies in each loop.
    loops: Vec<Range<usize>>,
}

/// Loops are positions in [`UseAnalysis::loops`].
struct Uses {
    defined_in: Option<usize>,
    /// Each use's position in [`UseAnalysis::order`], and the innermost loop around it.
    places: Vec<(usize, Option<usize>)>,
}

impl Uses {
    fn is_repeated(&self) -> bool {
        self.places.len() > 1 || self.places.iter().any(|(_, inside)| *inside != self.defined_in)
    }
}

impl UseAnalysis {
    fn block(&mut self, block: &Block, inside: Option<usize>) {
        for instruction @ Instruction { op, operands, results, blocks, .. } in &block.instructions {
            if *op == Op::Transfer(Transfer::Borrow) {
                let mut places = Vec::new();
                match self.originals.get(&results[0]) {
                    Some(original) if self.definitions.contains_key(original) => _ = self.originals.remove(&results[0]),
                    // Leaving the original in the slot counts as the first use.
                    Some(_) => {
                        places.push((self.order.len(), inside));
                        self.order.push(Some(results[0]));
                    }
                    None => {}
                }
                self.borrows.insert(results[0], Uses { defined_in: inside, places });
            }
            if *op == Op::Transfer(Transfer::Borrow)
                || *op == Op::Schedule(Schedule::Alias) && self.definitions.contains_key(&operands[0])
            {
                self.definitions.insert(results[0], instruction.clone());
                continue;
            }
            for borrow in self.borrows_in(operands) {
                self.borrows.entry(borrow).and_modify(|uses| uses.places.push((self.order.len(), inside)));
                self.order.push(Some(borrow));
            }
            self.order.extend(matches!(op, Op::Schedule(Schedule::Fetch { .. })).then_some(None));
            if op.is_loop() || *op == Op::Control(Control::Timed) {
                let this = self.loops.len();
                self.loops.push(self.order.len()..0);
                self.block(&blocks[0], Some(this));
                self.loops[this].end = self.order.len();
            } else {
                blocks.iter().for_each(|inner| self.block(inner, inside));
            }
        }
    }

    /// The borrows that `operands` are or are reshapes of, without duplicates.
    fn borrows_in(&self, operands: &[Value]) -> Vec<Value> {
        let base_borrow = |operand: &Value| {
            let chain = std::iter::successors(self.definitions.get(operand), |d| self.definitions.get(&d.operands[0]));
            Some(chain.last()?.results[0])
        };
        let mut borrows: Vec<Value> = operands.iter().filter_map(base_borrow).collect();
        borrows.sort_unstable();
        borrows.dedup();
        borrows
    }

    /// For each use of a borrow that needs a cache slot, the number of fetches until its next use, if there is one.
    fn reuse_distances(&self) -> HashMap<Value, VecDeque<Option<u64>>> {
        let is_fetch = |user: &Option<Value>| user.is_none_or(|borrow| self.borrows[&borrow].is_repeated());
        let mut time = vec![0];
        self.order.iter().for_each(|user| time.push(time[time.len() - 1] + u64::from(is_fetch(user))));
        let distance = |Uses { defined_in, places }: &Uses, this: usize| {
            let ((now, inside), next) = (places[this], places.get(this + 1).map(|(next, _)| *next));
            match inside.filter(|_| inside != *defined_in).map(|inside| &self.loops[inside]) {
                Some(iteration) if next.is_none_or(|next| next >= iteration.end) => {
                    let first = places[places.partition_point(|(place, _)| *place < iteration.start)].0;
                    Some(time[iteration.end] - time[now] + time[first] - time[iteration.start])
                }
                _ => next.map(|next| time[next] - time[now]),
            }
        };
        let repeated = self.borrows.iter().filter(|(_, uses)| uses.is_repeated());
        repeated
            .map(|(&borrow, uses)| (borrow, (0..uses.places.len()).map(|this| distance(uses, this)).collect()))
            .collect()
    }
}

struct Fetcher<'a> {
    values: &'a mut Values,
    analysis: UseAnalysis,
    reuse_distances: HashMap<Value, VecDeque<Option<u64>>>,
    slots: HashMap<Value, Value>,
}

impl Fetcher<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut instruction in std::mem::take(&mut block.instructions) {
            if let Some(&defined) = instruction.results.first().filter(|r| self.analysis.definitions.contains_key(r)) {
                if self.reuse_distances.contains_key(&defined) {
                    let slot = self.values.add(Type::CacheSlot(self.values.device(defined)));
                    self.values.share_name(defined, slot);
                    self.slots.insert(defined, slot);
                    block.instructions.push(Instruction::schedule(
                        Schedule::CacheSlot,
                        Vec::new(),
                        vec![slot],
                        instruction.span,
                    ));
                    block.instructions.extend(self.keep_original(defined, instruction.span));
                }
                continue;
            }
            let mut made = HashMap::new();
            for borrow in self.analysis.borrows_in(&instruction.operands) {
                block.instructions.push(self.upload(borrow, &mut made));
            }
            for operand in &mut instruction.operands {
                *operand = self.reshaped(*operand, &mut made, &mut block.instructions);
            }
            instruction.blocks.iter_mut().for_each(|inner| self.block(inner));
            block.instructions.push(instruction);
        }
    }

    /// The fetch that leaves the original of an offloaded tensor in its slot.
    fn keep_original(&mut self, borrow: Value, span: Span) -> Option<Instruction> {
        let original = *self.analysis.originals.get(&borrow)?;
        let fetch = Schedule::Fetch { reuse_distance: self.reuse_distances.get_mut(&borrow)?.pop_front()? };
        let fetch = Instruction::schedule(fetch, vec![self.slots[&borrow]], vec![self.values.add_like(borrow)], span);
        Some(fetch.with_blocks(vec![Block::yielding(Vec::new(), vec![original], span)]))
    }

    /// The copy or fetch that provides `borrow` for its next use.
    fn upload(&mut self, borrow: Value, made: &mut HashMap<Value, Value>) -> Instruction {
        let copy = Instruction {
            op: Op::Transfer(Transfer::Copy),
            ..self.analysis.definitions[&borrow].duplicate(self.values, made)
        };
        let Some(reuse_distance) = self.reuse_distances.get_mut(&borrow).and_then(VecDeque::pop_front) else {
            return copy;
        };
        let (fetched, uploaded, span) = (self.values.add_like(borrow), copy.results.clone(), copy.span);
        made.insert(borrow, fetched);
        let fetch =
            Instruction::schedule(Schedule::Fetch { reuse_distance }, vec![self.slots[&borrow]], vec![fetched], span);
        fetch.with_blocks(vec![Block::yielding(vec![copy], uploaded, span)])
    }

    /// `operand`, made again from the upload in `made` if it is borrowed.
    fn reshaped(&mut self, operand: Value, made: &mut HashMap<Value, Value>, block: &mut Vec<Instruction>) -> Value {
        if let Some(reshape) = self.analysis.definitions.get(&operand).filter(|_| !made.contains_key(&operand)).cloned()
        {
            self.reshaped(reshape.operands[0], made, block);
            block.push(reshape.duplicate(self.values, made));
        }
        made.get(&operand).copied().unwrap_or(operand)
    }
}
