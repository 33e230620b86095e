//! Keeps work ahead of the waits that it does not need, and of the readings of the clock that come after it.
//!
//! Fusion moves an operation to the kernel that reads it. If that kernel, or one on the way, waits for a copy, the
//! operation no longer overlaps with the copy. Two GPUs that exchange their results would then take turns.

use std::collections::{HashMap, HashSet};

use tl_runtime::device::DeviceId;

use crate::ir::{Cost, Instruction, Op, Primitive, Value, Values};

/// A smaller upload takes about as long as the extra kernel that overlapping with it would cost.
const MIN_UPLOAD_BYTES: i64 = 1 << 20;

/// Who waits, and for what.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Wait {
    /// The host waits for a download, and queues nothing on any device in the meantime.
    Download,
    Upload(DeviceId),
    /// A GPU waits for a copy from another.
    Peer(DeviceId),
}

/// For the results of costly work, and for those that another device will wait for, the last step before the next wait.
pub fn deadlines(values: &Values, instructions: &[Instruction]) -> Vec<(Value, usize)> {
    let (waits, sent) = (waits(values, instructions), sent(values, instructions));
    let clock_readings = clock_readings(instructions);
    // Work that depends on one large upload is left fused with the others, since `chunk` overlaps it with all of them.
    let (mut streamed, mut deadlines) = (HashSet::new(), Vec::new());
    for (step, instruction @ Instruction { op, operands, results, .. }) in instructions.iter().enumerate() {
        let is_streamed = operands.iter().any(|operand| streamed.contains(operand));
        if is_streamed || matches!(wait_for(values, instruction), Some(Wait::Upload(_))) {
            streamed.extend(results.iter().copied());
        }
        let Some(primitive) = op.as_primitive() else { continue };
        if let Some(reading) = clock_readings.get(clock_readings.partition_point(|&reading| reading <= step))
            && !op.is_view()
        {
            deadlines.push((results[0], reading - 1));
        }
        if primitive.properties().cost == Cost::Heavy || sent.contains(&results[0]) {
            let device = values.device(results[0]);
            let kinds =
                [Wait::Download, Wait::Peer(device)].into_iter().chain((!is_streamed).then_some(Wait::Upload(device)));
            let next = |steps: &Vec<usize>| steps.get(steps.partition_point(|&wait| wait <= step)).copied();
            let next_wait = kinds.filter_map(|kind| waits.get(&kind).and_then(next)).min();
            deadlines.extend(next_wait.map(|wait| (results[0], wait - 1)));
        }
    }
    deadlines
}

/// The steps that read the clock, or have blocks that do.
fn clock_readings(instructions: &[Instruction]) -> Vec<usize> {
    (0..instructions.len()).filter(|&step| instructions[step].has(&Op::reads_clock)).collect()
}

/// The wait that the first reader of a copy has to make.
fn wait_for(values: &Values, copy: &Instruction) -> Option<Wait> {
    if !copy.op.is_copy() {
        return None;
    }
    let result = values.tensor(copy.results[0]);
    match [values.device(copy.operands[0]), result.device()] {
        [_, DeviceId::Cpu] => Some(Wait::Download),
        [DeviceId::Cpu, gpu] => (result.bytes().as_constant()? >= MIN_UPLOAD_BYTES).then_some(Wait::Upload(gpu)),
        [_, gpu] => Some(Wait::Peer(gpu)),
    }
}

/// The steps at which each kind of wait may happen, in order. Elementwise work on a copy may be fused into a later
/// kernel, and so may take the wait along.
fn waits(values: &Values, instructions: &[Instruction]) -> HashMap<Wait, Vec<usize>> {
    // For each tensor, the step of the latest copy that it comes from. For each copy that may be in flight, its wait.
    let (mut sources, mut in_flight) = (HashMap::<Value, usize>::new(), HashMap::new());
    let mut waits = HashMap::<Wait, Vec<usize>>::new();
    for (step, instruction @ Instruction { op, operands, results, .. }) in instructions.iter().enumerate() {
        let copies = operands.iter().filter_map(|operand| sources.get(operand).copied());
        let copies: Vec<usize> = copies.filter(|copy| in_flight.contains_key(copy)).collect();
        if !op.is_view() {
            copies.iter().for_each(|copy| waits.entry(in_flight[copy]).or_default().push(step));
        }
        if op.is_view() || matches!(op, Op::Primitive(Primitive::Map(_))) {
            sources.extend(copies.iter().max().map(|&copy| (results[0], copy)));
        } else {
            for copy in &copies {
                in_flight.remove(copy);
            }
        }
        if let Some(wait) = wait_for(values, instruction) {
            sources.insert(results[0], step);
            in_flight.insert(step, wait);
        }
    }
    waits
}

/// The tensors that are copied from a GPU, whole or through views.
fn sent(values: &Values, instructions: &[Instruction]) -> HashSet<Value> {
    let mut sent = HashSet::new();
    for instruction @ Instruction { op, operands, results, .. } in instructions.iter().rev() {
        if op.is_copy() && !instruction.is_upload(values) || op.is_view() && sent.contains(&results[0]) {
            sent.insert(operands[0]);
        }
    }
    sent
}
