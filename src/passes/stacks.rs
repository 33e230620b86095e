//! Lets the items of a stacked tensor on the CPU, as `w[i]` in a loop, stay on the GPU as the items of a list do.
//!
//! It has two steps. `items` marks the views that take such an item and will take it again, while there are still
//! views. After fusion, `stacks` fetches their uploads through the residency cache.
//!
//! Before:
//! ```text
//! for %steps iterations {
//!     for 8 iterations {
//!         %1 = part %w from 4096*%i : f32[64, 64] @cpu
//!         %2 = borrow %1 : f32[64, 64] @cuda(0)
//! ```
//! After:
//! ```text
//! %0 = cache_slot
//! for %steps iterations {
//!     for 8 iterations {
//!         %2 = fetch %0, 4096*%i, reuse distance 8 {        # the slot has an entry for each position
//!             %3 = part %w from 4096*%i
//!             yield (copy %3)
//!         }
//! ```

use std::collections::HashMap;

use tl_runtime::device::DeviceId;

use super::survey::{Survey, shares_data};
use super::{Pass, Settings, dce};
use crate::ir::{Argument, Block, Function, Instruction, Op, Schedule, Size, Stage, Transfer, Type, Value, Values};

pub const ITEMS: Pass = Pass { name: "items", run: mark_items, produces: Stage::Placed };
pub const PASS: Pass = Pass { name: "stacks", run, produces: Stage::Fused };

/// A stack with more items is a data set. Each eviction looks at every entry of the cache, so there cannot be many.
const MAX_ITEMS: i64 = 4096;

fn mark_items(Function { values, body, .. }: &mut Function, _: &Settings) {
    let survey = Survey::new(values, body);
    // How many times over each loop reads each stack.
    let (mut items, mut coverage) = (HashMap::<Value, i64>::new(), HashMap::<Value, HashMap<usize, f64>>::new());
    for view in survey.instructions.iter().filter(|it| shares_data(it, values)) {
        let (source, item) = (view.operands[0], view.results[0]);
        let count = item_count(view, values).and_then(|own| own.checked_mul(*items.get(&source).unwrap_or(&1)));
        let Some(count) = count.filter(|count| (2..=MAX_ITEMS).contains(count)) else { continue };
        items.insert(item, count);
        let base = survey.base(item);
        let in_loop = coverage.entry(base).or_default().entry(survey.nest(item).innermost).or_default();
        *in_loop = in_loop.max(survey.repeats(item, base) / count as f64);
    }
    for (item, count) in items {
        if coverage[&survey.base(item)].values().sum::<f64>() > 1.01 {
            values[item].remark.stack_items = Some(count.cast_unsigned());
        }
    }
}

/// Among how many items the run-time indices of a view choose. It is `None` if the view is a slice at a run-time
/// position, as a batch is.
fn item_count(view: &Instruction, values: &Values) -> Option<i64> {
    values.tensor(view.results[0]).element_count().as_constant()?;
    let Some(window) = view.op.view_window() else { return Some(1) };
    let dimensions = window.0.iter().zip(&values.tensor(view.operands[0]).shape);
    let mut indexed = dimensions.filter(|(coordinate, _)| coordinate.offset.as_constant().is_none());
    indexed.try_fold(1_i64, |count, (coordinate, size)| {
        count.checked_mul(size.as_constant().filter(|_| coordinate.steps.is_empty())?)
    })
}

fn run(function: &mut Function, settings: &Settings) {
    let Function { values, body, .. } = function;
    let (mut makers, mut order, mut uploads) = (HashMap::new(), HashMap::new(), 0);
    body.walk(&mut |instruction| {
        let parameters = instruction.blocks.iter().flat_map(|block| &block.parameters);
        for &value in parameters.chain(&instruction.results) {
            order.insert(value, order.len());
        }
        makers.extend(instruction.results.first().map(|&result| (result, instruction)));
        uploads += u64::from(instruction.is_upload(values));
    });
    let mut items = Vec::new();
    body.walk(&mut |upload| {
        let is_item = upload.is_upload(values) && values[upload.results[0]].remark.stack_items.is_some();
        let maker = upload.operands.first().and_then(|source| makers.get(source)).filter(|_| is_item);
        items.extend(maker.map(|&maker| (upload.results[0], maker.clone())));
    });
    if items.is_empty() {
        return;
    }
    let (makers, budget) = (items.into_iter().collect(), settings.budget());
    let (slots, slots_after) = Default::default();
    let mut fetcher = Fetcher { values, makers, order, uploads, budget, slots, slots_after };
    body.rewrite(&mut |block| fetcher.block(block));
    fetcher.place_slots(body, true);
    dce::remove_after_fusion(function);
}

/// What the items of one stack have in common: the kernel that cuts them if there is one, its operands, and their type.
type Stack = (Option<usize>, Vec<Value>, Type);

struct Fetcher<'a> {
    values: &'a mut Values,
    /// For the upload of each item, the instruction that cuts it on the CPU.
    makers: HashMap<Value, Instruction>,
    /// The order of the definitions, apart from the function's parameters.
    order: HashMap<Value, usize>,
    /// How many uploads the function has.
    uploads: u64,
    budget: i64,
    slots: HashMap<Stack, Value>,
    /// The cache slots that are to be made once a value is defined, or at the start.
    slots_after: HashMap<Option<Value>, Vec<Instruction>>,
}

impl Fetcher<'_> {
    fn block(&mut self, block: &mut Block) {
        let host_waits = block.instructions.iter().any(|it| it.is_download(self.values));
        for upload in std::mem::take(&mut block.instructions) {
            let maker = upload.results.first().and_then(|copy| self.makers.remove(copy));
            block
                .instructions
                .extend(maker.and_then(|it| self.fetch(&upload, &it, host_waits)).unwrap_or(vec![upload]));
        }
    }

    /// The fetch that replaces `upload`, after the instructions that compute its keys.
    fn fetch(&mut self, upload: &Instruction, maker: &Instruction, host_waits: bool) -> Option<Vec<Instruction>> {
        let (item, span) = (upload.results[0], upload.span);
        let count = self.values[item].remark.stack_items?;
        let bytes = self.values.tensor(item).bytes().as_constant()?;
        // A stack that does not fit gains more from a prefetch, if the host waits on every iteration.
        let needs_prefetch = host_waits && bytes.saturating_mul(count.cast_signed()) > self.budget / 2;
        let (kernel, positions) = positions(maker).filter(|_| bytes <= self.budget / 2 && !needs_prefetch)?;

        let (gpu, stack) = (self.values.device(item), (kernel, maker.operands.clone(), self.values[item].ty.clone()));
        let slot = self.slots.get(&stack).copied().unwrap_or_else(|| self.add_slot(stack, gpu, upload));
        let evaluate =
            |position| Instruction::new(Op::Evaluate(position), Vec::new(), vec![self.values.add(Type::INT)], span);
        let mut emitted: Vec<Instruction> = positions.into_iter().map(evaluate).collect();
        let operands = [slot].into_iter().chain(emitted.iter().map(|key| key.results[0])).collect();

        let (copy, mut renamed) = (Instruction { op: Op::Transfer(Transfer::Copy), ..upload.clone() }, HashMap::new());
        let steps = [maker, &copy].map(|step| step.duplicate(self.values, &mut renamed)).into();
        // This errs on the long side, since an overdue entry would be evicted first.
        let fetch = Schedule::Fetch { reuse_distance: Some(count.saturating_mul(self.uploads)) };
        let blocks = vec![Block::yielding(steps, vec![renamed[&item]], span)];
        emitted.push(Instruction::schedule(fetch, operands, vec![item], span).with_blocks(blocks));
        Some(emitted)
    }

    fn add_slot(&mut self, stack: Stack, gpu: DeviceId, upload: &Instruction) -> Value {
        let slot = self.values.add(Type::CacheSlot(gpu));
        self.values.share_name(upload.results[0], slot);
        let latest = stack.1.iter().copied().filter(|it| self.order.contains_key(it)).max_by_key(|it| self.order[it]);
        let definition = Instruction::schedule(Schedule::CacheSlot, Vec::new(), vec![slot], upload.span);
        self.slots_after.entry(latest).or_default().push(definition);
        self.slots.insert(stack, slot);
        slot
    }

    /// Makes each slot where its stack is made, so that its entries last just as long.
    fn place_slots(&mut self, block: &mut Block, is_outermost: bool) {
        let at_start = block.parameters.iter().copied().map(Some).chain(is_outermost.then_some(None));
        let first = at_start.filter_map(|value| self.slots_after.remove(&value)).flatten().collect();
        for mut instruction in std::mem::replace(&mut block.instructions, first) {
            instruction.blocks.iter_mut().for_each(|inner| self.place_slots(inner, false));
            let slots = instruction.results.iter().filter_map(|&result| self.slots_after.remove(&Some(result)));
            let slots: Vec<Instruction> = slots.flatten().collect();
            block.instructions.extend([instruction].into_iter().chain(slots));
        }
    }
}

/// The kernel of an instruction that cuts an item, and the positions that, with its operands, determine the item.
fn positions(maker: &Instruction) -> Option<(Option<usize>, Vec<Size>)> {
    match &maker.op {
        Op::Schedule(Schedule::Part(start)) => Some((None, vec![start.clone()])),
        Op::Schedule(Schedule::Launch(launch)) if maker.results.len() == 1 && !launch.numbers.is_empty() => {
            let size = |number: &Argument| if let Argument::Size(size) = number { Some(size.clone()) } else { None };
            Some((Some(launch.kernel), launch.numbers.iter().map(size).collect::<Option<_>>()?))
        }
        _ => None,
    }
}
