//! The dry run: goes through a planned program as the executor would, but computes only its numbers, and counts the
//! other work.
//!
//! So counts and sizes are exact unless they depend on a tensor's elements, or a loop is too long to go through.

mod control;
mod jobs;
mod residency;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use tl_runtime::Transfers;
use tl_runtime::device::DeviceId;
use tl_runtime::host::{Effect, Host, HostOp};
use tl_runtime::value::{HostValue, Kind};

use self::residency::{CacheEntry, ResidencyCache};
use super::sites::{Certainty, Sites};
use super::timeline::{Picture, Point, Timeline};
use crate::ir::{Control, Function, Instruction, Op, Schedule, Size, Transfer, Type, Value};
use crate::passes::footprint::peaks;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// Only the first iterations of each loop, for a picture.
    FirstIterations,
}

pub struct Prediction<'a> {
    pub function: &'a Function,
    pub transfers: Transfers,
    pub sites: Sites<'a>,
    /// The largest size in bytes of each tensor whose size could be worked out.
    pub largest: HashMap<Value, usize>,
    /// The peak size in bytes of each GPU's residency cache.
    pub max_cached: BTreeMap<DeviceId, usize>,
    pub uses_gpu: bool,
    pub seconds: f64,
    pub picture: Picture,
}

pub fn predict(function: &Function, transfers: Transfers, extent: Extent) -> Prediction<'_> {
    let mut dry_run = DryRun {
        function,
        extent,
        host: Host::new(Box::new(std::io::sink()), Default::default()),
        sites: Sites::new(&function.body),
        known: vec![Known::Nothing; function.values.len()],
        timeline: Timeline::new(transfers, (extent == Extent::FirstIterations).then(Picture::default)),
        certainty: Certainty::Exact,
        steps: 0,
        largest: HashMap::new(),
        gpus: BTreeMap::new(),
        budget: transfers.gpu_memory.unwrap_or(usize::MAX),
    };
    peaks(function).iter().for_each(|peak| dry_run.gpu(peak.device).cache.uncached_bytes = peak.uncached_bytes());
    dry_run.block(dry_run.sites.all());
    let DryRun { sites, largest, gpus, timeline, .. } = dry_run;
    let max_cached = gpus.iter().map(|(&id, gpu)| (id, gpu.cache.max_cached_bytes)).collect();
    let uses_gpu = gpus.keys().any(|&id| id != DeviceId::Cpu);
    let (seconds, picture) = (timeline.end(), timeline.picture.unwrap_or_default());
    Prediction { function, transfers, sites, largest, max_cached, uses_gpu, seconds, picture }
}

struct DryRun<'a> {
    function: &'a Function,
    extent: Extent,
    host: Host,
    sites: Sites<'a>,
    /// What is known of each value, by its index.
    known: Vec<Known>,
    timeline: Timeline,
    /// Whether the present instruction is sure to run.
    certainty: Certainty,
    steps: u64,
    largest: HashMap<Value, usize>,
    gpus: BTreeMap<DeviceId, Gpu>,
    budget: usize,
}

#[derive(Clone, PartialEq)]
enum Known {
    Nothing,
    Plain(HostValue),
    /// A tensor in page-locked memory.
    Pinned,
    /// A CPU tensor that was made from the download at this site.
    Downloaded(usize),
    Event(Point),
    Cached(CacheEntry),
    /// A cache slot whose entry was evicted to make room.
    Evicted,
}

#[derive(Default)]
struct Gpu {
    cache: ResidencyCache,
    /// The downloads that the host has not waited for.
    arriving: BTreeSet<usize>,
    /// The downloads in `arriving` that do not yet overlap with a kernel.
    exposed: Vec<usize>,
    /// The host's last wait, unless a kernel has come since.
    idle_after: Option<usize>,
}

impl DryRun<'_> {
    /// Simulates a block. Gives `false` if it stopped at a check that is sure to fail.
    fn block(&mut self, sites: Range<usize>) -> bool {
        let mut at = sites.start;
        while at < sites.end {
            let Instruction { op, operands, .. } = self.sites[at].instruction;
            if matches!(op, Op::Host(HostOp::Require(_))) && self.holds(operands[0]) == Some(false) {
                return false;
            }
            self.step(at);
            at = self.sites.after(at);
        }
        true
    }

    fn step(&mut self, at: usize) {
        self.steps += 1;
        let instruction @ Instruction { op, operands, results, .. } = self.sites[at].instruction;
        match op {
            Op::Host(op) => self.host(op, instruction),
            Op::Evaluate(size) => self.set_int(results[0], self.size(size)),
            Op::Schedule(Schedule::Alias | Schedule::Part(_)) => {
                self.set(results[0], self.known[operands[0].index()].clone())
            }
            Op::Transfer(Transfer::Pin) => self.set(results[0], Known::Pinned),
            Op::Schedule(Schedule::CacheSlot) => self.set(results[0], Known::Nothing),
            Op::Control(Control::If) => self.branch(at),
            Op::Control(Control::For | Control::While | Control::Timed) => self.run_loop(at),
            Op::Schedule(Schedule::Launch(launch)) => self.launch(at, launch),
            Op::Schedule(Schedule::CopyAsync | Schedule::CopyIntoAsync) => self.copy(at),
            &Op::Schedule(Schedule::Fetch { reuse_distance }) => self.fetch(at, reuse_distance),
            Op::Schedule(Schedule::Prefetch) => self.prefetch(at),
            &Op::Schedule(Schedule::Record(gpu, stream)) => {
                self.set(results[0], Known::Event(self.timeline.end_of((gpu, stream))))
            }
            &Op::Schedule(Schedule::Wait(gpu, stream)) => {
                self.event(operands[0])
                    .into_iter()
                    .for_each(|(of, point)| self.timeline.wait((gpu, stream), of, point));
            }
            Op::Schedule(Schedule::Sync(_)) => self.sync(at),
            Op::Schedule(Schedule::Free) => operands.iter().for_each(|&freed| _ = self.take_entry(freed)),
            Op::Control(Control::Yield) | Op::Schedule(Schedule::Allocate) => {}
            // A scheduled function has none of these.
            Op::Primitive(_)
            | Op::Surrogate
            | Op::Transfer(Transfer::Place | Transfer::Copy | Transfer::Borrow | Transfer::CopyInto) => {}
        }
        for &tensor in results.iter().filter(|&&result| self.function.values.is_tensor(result)) {
            if let Some(bytes) = self.bytes(tensor) {
                self.largest.entry(tensor).and_modify(|max| *max = bytes.max(*max)).or_insert(bytes);
            }
        }
    }

    fn host(&mut self, op: &HostOp, Instruction { operands, results, .. }: &Instruction) {
        let Some(&result) = results.first() else { return };
        // Building strings takes long, and they are mostly for printing.
        let is_wanted = match self.function.values[result].ty {
            Type::Host(kind) => op.effect() <= Effect::MayFail && (kind != Kind::Str || operands.is_empty()),
            _ => false,
        };
        let operands = is_wanted.then(|| operands.iter().map(|&operand| self.plain(operand).cloned()).collect());
        let value =
            operands.flatten().and_then(|operands: Vec<_>| self.host.run(op, &operands).ok()?.into_iter().next());
        self.set(result, value.map_or(Known::Nothing, Known::Plain));
    }

    fn set(&mut self, value: Value, known: Known) {
        self.known[value.index()] = known;
    }

    fn set_int(&mut self, value: Value, int: Option<i64>) {
        self.set(value, int.map_or(Known::Nothing, |int| Known::Plain(HostValue::Int(int))));
    }

    fn plain(&self, value: Value) -> Option<&HostValue> {
        if let Known::Plain(plain) = &self.known[value.index()] { Some(plain) } else { None }
    }

    fn holds(&self, condition: Value) -> Option<bool> {
        Some(self.plain(condition)?.as_int()? != 0)
    }

    fn size(&self, size: &Size) -> Option<i64> {
        size.evaluate(|symbol| self.plain(symbol)?.as_int())
    }

    fn bytes(&self, tensor: Value) -> Option<usize> {
        let ty = self.function.values.tensor(tensor);
        ty.shape.iter().try_fold(ty.dtype.bytes(), |bytes, size| bytes.checked_mul(self.size(size)?.try_into().ok()?))
    }

    fn event(&self, event: Value) -> Option<(DeviceId, Point)> {
        match (&self.function.values[event].ty, &self.known[event.index()]) {
            (&Type::Event(gpu), &Known::Event(point)) => Some((gpu, point)),
            _ => None,
        }
    }

    fn gpu(&mut self, id: DeviceId) -> &mut Gpu {
        self.gpus.entry(id).or_default()
    }
}
