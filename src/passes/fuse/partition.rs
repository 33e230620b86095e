//! Cuts a block's primitives into groups, going from the last to the first.
//!
//! When a producer is reached, all its consumers have their groups already. It joins one of those groups if it can, and
//! otherwise starts its own. A group that it joins then reads the producer's operands.

use std::collections::{BTreeSet, HashMap, HashSet};

use tl_kernels::Routine;
use tl_runtime::device::DeviceId;
use tl_runtime::host::{Effect, HostOp};

use super::analysis::BlockAnalysis;
use super::group::{Form, Group, Read, Source, Store, Usage};
use super::inline::may_be_inlined;
use super::overwrites::is_alias;
use super::space::{Position, ReadId, Role};
use crate::ir::{Block, Cost, Elementwise, Instruction, Op, Primitive, Size, Update, Value, Values, Window};

/// A group with this many reads takes no more work, which bounds a kernel's parameters and its compile time.
const MAX_READS: usize = 256;
/// A group takes no more views once its positions need this many divisions and lookups.
const MAX_COMPUTED: usize = 256;

/// What becomes of one instruction.
pub enum Decision {
    /// It is not a primitive.
    Unchanged,
    /// It is a kernel by itself, whose operands are in memory.
    Routine(Routine),
    /// It is computed inside other kernels, if at all.
    Absorbed,
    /// Its result shares its operand's buffer.
    Alias,
    Kernel(Box<Group>),
}

/// Which primitives of a block may share a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum Fusion {
    Off,
    WithConsumers,
    /// Also those that only have one shape.
    WithSiblings,
}

impl Fusion {
    /// In a loop of elementwise work alone, the carried values mostly have operands in common, and no reduction or
    /// product wants their groups as its epilogue. None is moved past output, which would then come before its error.
    pub fn for_loop(body: &Block) -> Self {
        let stands_between = |op: &Op| match op {
            Op::Primitive(op) => !matches!(op, Primitive::Map(_)) && op.properties().cost != Cost::Free,
            Op::Host(op) => op.effect() == Effect::Writes && *op != HostOp::AdvanceRng,
            _ => false,
        };
        if body.has(&stands_between) { Self::WithConsumers } else { Self::WithSiblings }
    }
}

pub fn partition(
    values: &Values,
    instructions: &[Instruction],
    analysis: BlockAnalysis<'_>,
    chain_ends: &HashSet<Value>,
    fusion: Fusion,
) -> Vec<Decision> {
    let (groups, demands, needed_at) = Default::default();
    let (fuses, joins_siblings) = (fusion != Fusion::Off, fusion == Fusion::WithSiblings);
    let mut partition = Partition { values, analysis, groups, demands, needed_at, joins_siblings };
    let mut decisions: Vec<Decision> = instructions.iter().map(|_| Decision::Absorbed).collect();
    for (step, instruction) in instructions.iter().enumerate().rev() {
        let unfused = match instruction.op {
            Op::Primitive(Primitive::Routine(routine)) => Some(Decision::Routine(routine)),
            Op::Primitive(_) => None,
            _ => Some(Decision::Unchanged),
        };
        if let Some(decision) = unfused {
            let used = instruction.all_operands();
            used.filter(|&used| values.is_tensor(used)).for_each(|used| partition.need_in_memory(used, step));
            decisions[step] = decision;
        } else if fuses && !chain_ends.contains(&instruction.results[0]) && partition.absorb(instruction) {
            continue;
        } else if fuses && is_alias(values, instruction) {
            partition.need_in_memory(instruction.operands[0], step);
            decisions[step] = Decision::Alias;
        } else {
            partition.start_group(step, instruction);
        }
    }
    for group in partition.groups {
        let step = group.step;
        decisions[step] = Decision::Kernel(Box::new(group));
    }
    decisions
}

/// A read, and the group that makes it.
#[derive(Clone, Copy)]
pub struct Demand {
    pub group: usize,
    pub read: ReadId,
}

pub struct Partition<'a> {
    pub values: &'a Values,
    pub analysis: BlockAnalysis<'a>,
    pub groups: Vec<Group>,
    /// The reads of each tensor whose definition has not been reached yet.
    demands: HashMap<Value, Vec<Demand>>,
    /// The first step at which something other than a group's read needs a tensor's buffer.
    needed_at: HashMap<Value, usize>,
    joins_siblings: bool,
}

impl Partition<'_> {
    pub fn need_in_memory(&mut self, tensor: Value, step: usize) {
        self.needed_at.entry(tensor).and_modify(|first| *first = step.min(*first)).or_insert(step);
    }

    pub fn get(&self, demand: Demand) -> &Read {
        &self.groups[demand.group].reads[demand.read.0]
    }

    /// Makes a group read `tensor` at `position`, unless it does so already.
    pub fn read(&mut self, group: usize, tensor: Value, position: Position, usage: Usage, overlaps: bool) -> ReadId {
        let reader = &mut self.groups[group];
        let (demands, flat) = (self.demands.entry(tensor).or_default(), reader.space.flat(&position));
        let is_equal = |demand: &&Demand| {
            demand.group == group && reader.reads[demand.read.0].usage == usage && reader.flat(demand.read) == flat
        };
        if let Some(equal) = demands.iter().rev().find(is_equal) {
            return equal.read;
        }
        let read = ReadId(reader.reads.len());
        let is_void = !matches!(usage, Usage::Operand(_)) && self.values.tensor(tensor).element_count().is(0);
        let source = if is_void { Source::Nothing } else { Source::Memory };
        reader.reads.push(Read { tensor, position, usage, overlaps, source });
        if !is_void {
            demands.push(Demand { group, read });
        }
        read
    }

    /// Computes the instruction inside the groups that read it, where that pays. Says whether the instruction then
    /// needs no kernel of its own.
    fn absorb(&mut self, instruction: &Instruction) -> bool {
        let result = instruction.results[0];
        let mut demands = self.demands.remove(&result).unwrap_or_default();
        let needed_at = self.needed_at.get(&result).copied();
        let deadline = self.analysis.deadline(instruction);
        let is_in_time = |partition: &Self, demand: Demand| {
            partition.groups[demand.group].step <= deadline && partition.get(demand).usage != Usage::Stored
        };
        let is_free = match instruction.op.as_primitive() {
            Some(Primitive::Map(Elementwise::Cast)) => needed_at.is_none() && !self.analysis.is_random(result),
            _ if needed_at.is_none() && self.analysis.is_expansion(result) => true,
            primitive => primitive.is_some_and(|op| op.properties().cost == Cost::Free),
        };
        if is_free {
            let has_room = |partition: &Self, demand: Demand| {
                !instruction.op.is_view() || partition.groups[demand.group].space.computed.len() < MAX_COMPUTED
            };
            demands.retain(|&it| !(is_in_time(self, it) && has_room(self, it) && self.inline(it, instruction)));
            return demands.is_empty() && needed_at.is_none();
        }
        // Only the first consumer can compute the result. That consumer then stores it for the others.
        demands.sort_by_key(|demand| self.groups[demand.group].step);
        let Some((&first, others)) = demands.split_first() else {
            return needed_at.is_none_or(|step| self.join_sibling(instruction, step.min(deadline.saturating_add(1))));
        };
        let step = self.groups[first.group].step;
        let is_first = needed_at.is_none_or(|at| at > step) && others.iter().all(|other| other.group != first.group);
        let has_room = self.groups[first.group].reads.len() < MAX_READS;
        if !(is_first && has_room && is_in_time(self, first) && self.is_worth_inlining(first, instruction)) {
            return false;
        }
        let must_store = needed_at.is_some() || !others.is_empty();
        // A product converts its operands where the body cannot see them.
        let can_store = self.get(first).usage == Usage::Element && self.storable_per_row(first).is_some();
        if must_store && !can_store || !self.inline(first, instruction) {
            return false;
        }
        if must_store {
            self.store(first);
        }
        true
    }

    /// Horizontal fusion on the CPU: makes a result that no group reads another output of one with the same shape, which
    /// runs before `step`. Says whether there was one.
    fn join_sibling(&mut self, instruction: &Instruction, step: usize) -> bool {
        let (result, values) = (instruction.results[0], self.values);
        let is_alike = |group: &Group| {
            let [own, other] = [result, group.stores[0].result].map(|tensor| values.tensor(tensor));
            own.shape == other.shape
                && [own, other].iter().all(|it| it.device() == DeviceId::Cpu && !it.element_count().is(0))
        };
        let last = self.groups.last().filter(|it| {
            self.joins_siblings && !it.stores.is_empty() && !matches!(it.reads[0].source, Source::Nothing)
        });
        let Some(sibling) = last.filter(|it| it.step < step && it.reads.len() < MAX_READS && is_alike(it)) else {
            return false;
        };
        let (group, position) = (self.groups.len() - 1, sibling.stores[0].position.clone());
        let root = self.add_output(group, result, position, Source::Memory);
        assert!(self.inline(root, instruction), "elementwise work fits any group");
        true
    }

    /// Makes a group store `result`, which it does not compute yet.
    fn add_output(&mut self, group: usize, result: Value, position: Position, source: Source) -> Demand {
        let reads = &mut self.groups[group].reads;
        reads.push(Read { tensor: result, position, usage: Usage::Element, overlaps: false, source });
        let root = Demand { group, read: ReadId(reads.len() - 1) };
        self.store(root);
        root
    }

    /// Gives `None` unless the group visits each element of the read exactly once. Then it says whether that is once
    /// per row, and not once per point.
    fn storable_per_row(&self, demand: Demand) -> Option<bool> {
        let group = &self.groups[demand.group];
        let (flat, count) = (group.flat(demand.read), self.values.tensor(self.get(demand).tensor).element_count());
        let covers = |roles: &[Role]| {
            let axes: Vec<_> = roles.iter().flat_map(|&role| group.space.axes_for(role)).collect();
            group.space.covers(&flat, &count, &axes)
        };
        match group.form {
            Form::Rows if covers(&[Role::Outer]) => Some(true),
            Form::Rows => covers(&[Role::Outer, Role::Inner]).then_some(false),
            _ => covers(&[Role::Outer, Role::Row, Role::Column]).then_some(false),
        }
    }

    fn store(&mut self, demand: Demand) {
        let Read { tensor, position, .. } = self.get(demand);
        let per_row = self.storable_per_row(demand) == Some(true);
        let store = Store { result: *tensor, position: position.clone(), read: demand.read, per_row, into: None };
        self.groups[demand.group].stores.push(store);
    }

    /// Costly work must not be repeated for each time that a broadcast or a window comes back to its result.
    fn is_worth_inlining(&self, demand: Demand, instruction: &Instruction) -> bool {
        let (group, read) = (&self.groups[demand.group], self.get(demand));
        match instruction.op.as_primitive() {
            Some(op) if !may_be_inlined(op) => return false,
            _ if self.analysis.is_random(read.tensor) => {
                let moves_along_all = |used: BTreeSet<_>| used.len() == group.space.axes().len();
                return !read.overlaps && group.flat(demand.read).axes().is_none_or(moves_along_all);
            }
            Some(op) if op.properties().cost == Cost::Cheap => return true,
            _ if read.overlaps => return false,
            _ => {}
        }
        let Some(used) = group.flat(demand.read).axes() else { return true };
        // A value that is invariant along the innermost axes is computed once for all of them. A statistic qualifies
        // too, since its reduction will make the axes that it is broadcast along the innermost.
        let roles = [Role::Outer, Role::Row, Role::Column, Role::Inner];
        let axes = roles.iter().flat_map(|&role| group.space.axes_for(role));
        self.analysis.is_statistic(read.tensor) || axes.take(used.len()).all(|axis| used.contains(&axis))
    }

    fn start_group(&mut self, step: usize, instruction: &Instruction) {
        let (group, result) = (self.groups.len(), instruction.results[0]);
        self.groups.push(Group::new(step, instruction.span));
        let ty = self.values.tensor(result);
        let space = &mut self.groups[group].space;
        let (position, source) = match &instruction.op {
            // The kernel has no point, so its launch only allocates.
            _ if ty.element_count().is(0) || self.analysis.is_dead_fill(instruction) => {
                (space.visit(&[Size::ZERO], Role::Outer), Source::Nothing)
            }
            Op::Primitive(Primitive::Update(Update(window))) => return self.start_update(group, window, instruction),
            Op::Primitive(Primitive::Attention(attention)) => {
                (self.start_attention(group, attention, instruction), Source::Product)
            }
            _ => (space.visit(&ty.shape, Role::Outer), Source::Memory),
        };
        let is_settled = !matches!(source, Source::Memory);
        let root = self.add_output(group, result, position, source);
        assert!(is_settled || self.inline(root, instruction), "an operation always fits a group of its own");
    }

    fn start_update(&mut self, group: usize, window: &Window, instruction: &Instruction) {
        let (target, value) = (instruction.operands[0], instruction.operands[1]);
        self.need_in_memory(target, self.groups[group].step);
        let in_value = self.groups[group].space.visit(&self.values.tensor(value).shape, Role::Outer);
        let position = Position::through(window, &in_value.coordinates, &self.values.tensor(target).shape);
        // A value that reads its target at other positions is stored by an earlier kernel, unless it is cheaper to
        // write it to a new buffer and copy the rest of the target.
        let comes_first =
            self.analysis.reads_its_target_elsewhere(instruction) && !self.analysis.replaces_most(instruction);
        let usage = if comes_first { Usage::Stored } else { Usage::Element };
        let read = self.read(group, value, in_value, usage, false);
        let store = Store { result: instruction.results[0], position, read, per_row: false, into: Some(target) };
        self.groups[group].stores.push(store);
    }
}
