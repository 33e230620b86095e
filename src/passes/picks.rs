//! Picks rows of a table in host memory on the CPU, so that only those rows travel. This is done where it is cheaper
//! than uploading the table, or where the table does not fit.
//!
//! Before:
//! ```text
//! %2 = gather %table[%1, i1] : f32[32, 64] @cuda(0)         # %table is f32[250000, 64] @cpu
//! ```
//! After:
//! ```text
//! %3 = gather %table[%1, i1] : f32[32, 64] @cpu
//! %2 = reshape %3 : f32[32, 64] @cuda(0)
//! ```
//! Likewise, a few rows that are written to a table that then goes to the CPU, as its gradient does, are written there.

use std::collections::{HashMap, HashSet};

use tl_runtime::device::DeviceId;

use super::replacements::Replacements;
use super::survey::Survey;
use super::{Pass, Settings, dce};
use crate::ir::{
    Block, Control, Function, Instruction, Op, Placement, Primitive, Stage, Transfer, Type, Value, Values,
};

pub const PASS: Pass = Pass { name: "picks", run, produces: Stage::Placed };

// Costs are in bytes that the bus could carry in the same time.
/// A picked byte is first gathered by the host, and then copied.
const PICKED_BYTE: f64 = 2.0;
/// Starting a copy.
const COPY: f64 = 32e3;
/// A wait of the host, which leaves the GPU idle until the next kernels come.
const WAIT: f64 = 500e3;

pub fn run(function: &mut Function, settings: &Settings) {
    dce::remove(function);
    let Function { values, body, .. } = function;
    borrow_temporaries(values, body, settings.budget());
    let survey = Survey::new(values, body);
    let (budget, read) = (settings.budget() as f64, tables(&survey, values));
    // A tensor that goes back to a GPU as a whole is better made there.
    let goes_back = |tensor: &Value| read.get(tensor).is_some_and(|table| table.is_read_whole);
    let downloads = survey.instructions.iter().filter(|it| !it.results.iter().any(goes_back));
    let writes: Vec<Value> = downloads.filter_map(|it| sparse_writes(it, &survey, values, budget)).flatten().collect();
    for write in writes {
        values[write].ty = Type::Tensor(values.tensor(write).placed(Placement::CPU));
    }

    let tables = tables(&survey, values);
    let total: f64 = tables.values().map(|table| table.bytes).sum();
    let mut replacements = Replacements::default();
    for &gather in survey.instructions.iter().filter(|it| is_gather(it)) {
        let Some(table) = tables.get(&survey.base(gather.operands[0])) else { continue };
        if values.device(gather.results[0]) != DeviceId::Cpu && table.is_better_picked(budget, total) {
            replacements.add(values, gather, |builder| {
                let rows = builder.values.add_replica(gather.results[0], Placement::CPU);
                builder.values.share_name(gather.operands[0], rows);
                builder.values.share_name(survey.base(gather.operands[0]), rows);
                builder.push(Instruction { results: vec![rows], ..gather.clone() });
                rows
            });
        }
    }
    replacements.apply(body);
}

/// A conversion that changes nothing, as `table.float()` may, still places its result. If the program gives that no name,
/// and it is too large or is only picked from, it becomes a borrow, which need not travel whole.
fn borrow_temporaries(values: &Values, body: &mut Block, budget: i64) {
    let survey = Survey::new(values, body);
    let is_temporary = |upload: &&&Instruction| {
        let (source, copy) = (upload.operands[0], upload.results[0]);
        let is_upload = values.device(source) == DeviceId::Cpu && values.device(copy) != DeviceId::Cpu;
        let is_only_picked_from = survey.readers(copy).iter().all(|it| is_gather(it) && it.operands[0] == copy);
        let is_large = values.tensor(copy).bytes().as_constant() > Some(budget / 2);
        is_upload && values[copy].name.is_none() && (is_large || is_only_picked_from)
    };
    let places = survey.instructions.iter().filter(|it| it.op == Op::Transfer(Transfer::Place));
    let temporaries: HashSet<Value> = places.filter(is_temporary).map(|upload| upload.results[0]).collect();
    body.rewrite(&mut |block| {
        let is_chosen = |it: &&mut Instruction| it.results.iter().any(|result| temporaries.contains(result));
        block.instructions.iter_mut().filter(is_chosen).for_each(|upload| upload.op = Op::Transfer(Transfer::Borrow));
    });
}

fn is_gather(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Primitive(Primitive::Gather(_)))
}

/// How the GPUs read one of the CPU's tensors, for each time that it is made.
#[derive(Default)]
struct Table {
    bytes: f64,
    /// If not, `bytes` is a guess.
    has_constant_size: bool,
    /// The bytes of the largest result of a gather.
    largest_pick: f64,
    /// Whether other work than gathers uploads all of it anyway.
    is_read_whole: bool,
    /// How often its gathers run, and what all of them would cost on the CPU.
    gathers: f64,
    cost_of_picking: f64,
}

impl Table {
    /// `total` is the bytes of all the CPU's tensors that the GPUs read.
    fn is_better_picked(&self, budget: f64, total: f64) -> bool {
        let stays_resident = self.bytes <= budget / 2.0 && total <= budget * 0.75;
        let may_fit = self.bytes <= budget || !self.has_constant_size;
        match stays_resident {
            // The picked rows would take more room than they save.
            _ if may_fit && (self.largest_pick >= self.bytes || self.is_read_whole && !self.has_constant_size) => false,
            _ if self.bytes > budget * 0.75 => true,
            true => !self.is_read_whole && self.cost_of_picking < self.bytes,
            false => self.cost_of_picking < self.bytes * self.gathers,
        }
    }
}

fn tables(survey: &Survey, values: &Values) -> HashMap<Value, Table> {
    let mut tables = HashMap::<Value, Table>::new();
    for &reader in &survey.instructions {
        for (operand, base) in survey.uploads(values, reader) {
            let table = tables.entry(base).or_default();
            table.bytes = survey.bytes(values, base, base);
            table.has_constant_size = values.tensor(base).bytes().as_constant().is_some();
            if !is_gather(reader) || operand != reader.operands[0] {
                table.is_read_whole |= survey.bytes(values, operand, base) >= table.bytes;
                continue;
            }
            let waits = reader.operands[1..].iter().any(|&ids| !is_known_to_host(ids, survey, values));
            let overhead = if waits { WAIT } else { COPY };
            let (rows, runs) = (reader.results[0], survey.repeats(reader.results[0], base));
            table.gathers += runs;
            table.largest_pick = table.largest_pick.max(survey.bytes(values, rows, base));
            table.cost_of_picking += runs * (PICKED_BYTE * survey.bytes(values, rows, base) + overhead);
        }
    }
    tables
}

/// Whether a tensor is on the CPU, or is a copy of one that is.
fn is_known_to_host(tensor: Value, survey: &Survey, values: &Values) -> bool {
    let source = |&copy: &Value| {
        let place = survey.definition(copy).filter(|it| it.op == Op::Transfer(Transfer::Place))?;
        Some(survey.base(place.operands[0]))
    };
    std::iter::successors(Some(survey.base(tensor)), source).any(|data| values.device(data) == DeviceId::Cpu)
}

/// If `download` moves a tensor to the CPU that is made by writing parts of a filled one, or of one that came from the
/// CPU, and if that is better done there: the values that lead up to it.
fn sparse_writes(download: &Instruction, survey: &Survey, values: &Values, budget: f64) -> Option<Vec<Value>> {
    let is_on_cpu = |tensor: Value| values.device(tensor) == DeviceId::Cpu;
    if download.op != Op::Transfer(Transfer::Place) || !is_on_cpu(download.results[0]) {
        return None;
    }
    let whole = download.results[0];
    let bytes = |tensor: Value| survey.bytes(values, tensor, whole);
    let reads_part = |reader: &Instruction| reader.op.is_view() && bytes(reader.results[0]) <= bytes(whole) / 2.0;
    // Each version of the tensor, with how many of its uses lead to the download.
    let (mut versions, mut pending) = (HashMap::<Value, usize>::new(), vec![download.operands[0]]);
    let (mut carried, mut sums, mut cost) = (HashSet::new(), Vec::new(), 0.0);
    while let Some(tensor) = pending.pop() {
        if is_on_cpu(tensor) || *versions.entry(tensor).and_modify(|uses| *uses += 1).or_insert(1) > 1 {
            continue;
        }
        let Some(step) = survey.definition(tensor) else {
            carried.get(&tensor)?;
            continue;
        };
        let position = step.results.iter().position(|&result| result == tensor)?;
        match &step.op {
            Op::Primitive(Primitive::Fill) => {}
            Op::Primitive(op) if op.properties().updates_target => {
                let (written, runs) = (&step.operands[1..], survey.repeats(tensor, whole));
                let overhead = if runs > 1.0 { WAIT } else { COPY };
                cost += runs * (PICKED_BYTE * written.iter().map(|&it| bytes(it)).sum::<f64>() + overhead);
                // In `x[i] += v`, the sum is made where `x` is.
                let is_of_target = |&side: &Value| survey.base(side) == survey.base(step.operands[0]);
                let is_sum = |sum: &&Instruction| matches!(sum.op, Op::Primitive(Primitive::Map(_)));
                let sum =
                    survey.definition(written[0]).filter(is_sum).filter(|it| it.operands.iter().any(is_of_target));
                sums.extend(sum.map(|_| written[0]).filter(|&sum| survey.readers(sum).len() == 1));
                pending.push(step.operands[0]);
            }
            Op::Primitive(Primitive::Reshape) | Op::Transfer(Transfer::Place) => pending.push(step.operands[0]),
            Op::Control(Control::If) => pending.extend(step.blocks.iter().map(|branch| branch.yielded()[position])),
            Op::Control(Control::For) => {
                carried.insert(step.carried()[position]);
                pending.extend([step.operands[position + 1], step.blocks[0].yielded()[position + 1]]);
            }
            _ => return None,
        }
    }
    let whole_reads = |tensor: Value| survey.readers(tensor).iter().filter(|reader| !reads_part(reader)).count();
    let is_private = versions.iter().all(|(&version, &uses)| whole_reads(version) == uses)
        && carried.iter().all(|parameter| versions.contains_key(parameter));
    let gains = cost > 0.0 && (cost < bytes(whole) || bytes(whole) > budget / 2.0);
    (is_private && gains).then(|| versions.into_keys().chain(sums).collect())
}
