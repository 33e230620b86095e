//! Gives each tensor of a loop's body a slot, by following one iteration without running it.

use std::rc::Rc;

use smallvec::SmallVec;
use tl_kernels::ScalarType;

use crate::device::DeviceId;
use crate::executor::Executor;
use crate::executor::registers::{Content, Contents};
use crate::host::{Effect, HostOp};
use crate::memory::{Buffer, Purpose};
use crate::plan::{Action, Argument, Block, Destination, Register, Size, Step, Type};

/// The new buffers are held for the whole loop. They may take this much more than the carried ones do.
const SPARE_BYTES: usize = 8 << 20;
/// A longer body is not resolved, since its slots are found by linear searches.
const MAX_STEPS: usize = 256;

pub struct Resolved {
    /// The buffer in each slot. The carried tensors' come first.
    pub buffers: Vec<Rc<Buffer>>,
    /// For each slot, the one whose buffer it takes for the next iteration.
    pub sources: Vec<usize>,
    pub launches: Vec<Launch>,
    /// The positions of the tensors among the carried values, and those of the others.
    pub carried: Vec<usize>,
    pub carried_by_host: Vec<usize>,
}

pub struct Launch {
    /// A position in the plan's launches.
    pub position: usize,
    /// Those of its inputs, and those of its outputs.
    pub slots: [Vec<usize>; 2],
    /// Whether its ints, and so its accesses, are the same on every iteration.
    pub has_steady_ints: bool,
    /// Whether its bounds need no further check.
    pub is_in_bounds: bool,
}

struct Slot {
    bytes: usize,
    /// The register of a tensor from outside the loop, which is only read.
    captured: Option<Register>,
}

struct Resolver<'a> {
    executor: &'a Executor<'a>,
    slots: Vec<Slot>,
    /// The registers of the body that hold a tensor, each with its slot.
    holders: Vec<(Register, usize)>,
    /// The registers whose numbers may change from one iteration to the next.
    varying: Vec<Register>,
    launches: Vec<Launch>,
}

impl Executor<'_> {
    /// Resolves a loop if it only launches on the CPU and computes numbers, and nothing else holds what it carries. The
    /// carried tensors then move to their slots.
    pub(super) fn resolve(&mut self, body: &Block, carried: &mut Contents) -> Option<Resolved> {
        // A profile has the time of each launch.
        if self.is_profiling() || body.steps.len() > MAX_STEPS {
            return None;
        }
        let (slots, holders, launches) = Default::default();
        let mut resolver = Resolver { executor: self, slots, holders, varying: body.parameters.clone(), launches };
        let (parameters, yielded) = (&body.parameters[body.parameters.len() - carried.len()..], &body.yielded[1..]);
        let (mut tensors, mut carried_by_host) = (Vec::new(), Vec::new());
        for (position, content) in carried.iter().enumerate() {
            match content {
                Content::Host(_) => carried_by_host.push(position),
                Content::Buffer(buffer) if buffer.is_writable() && buffer.device() == DeviceId::Cpu => {
                    resolver.holders.push((parameters[position], tensors.len()));
                    resolver.slots.push(Slot { bytes: buffer.bytes, captured: None });
                    tensors.push(position);
                }
                _ => return None,
            }
        }
        body.steps.iter().try_for_each(|step| resolver.step(step))?;
        let next = tensors.iter().map(|&position| resolver.held(yielded[position])).collect::<Option<_>>()?;
        let (sources, Resolver { slots, launches, .. }) = (resolver.sources(next)?, resolver);
        let (old, new) = slots.split_at(tensors.len());
        let bytes = |slots: &[Slot]| {
            slots.iter().filter(|slot| slot.captured.is_none()).map(|slot| slot.bytes).fold(0, usize::saturating_add)
        };
        if launches.is_empty() || bytes(new) > bytes(old) + SPARE_BYTES {
            return None;
        }

        // If memory is short, the loop may still run a launch at a time.
        let purpose = Purpose::Compute(DeviceId::Cpu);
        let buffer = |slot: &Slot| match slot.captured {
            Some(register) => Some(self.registers.buffer(register).clone()),
            None => self.allocate(purpose, slot.bytes).ok(),
        };
        let new: Vec<_> = new.iter().map(buffer).collect::<Option<_>>()?;
        let old =
            carried.iter().filter_map(|it| if let Content::Buffer(buffer) = it { Some(buffer.clone()) } else { None });
        let buffers: Vec<_> = old.chain(new).collect();
        buffers[..tensors.len()]
            .iter()
            .try_for_each(|it| it.prepare_to_overwrite(&mut self.machine.devices, purpose.writer()))
            .ok()?;
        tensors.iter().for_each(|&position| carried[position] = Content::Empty);
        Some(Resolved { buffers, sources, launches, carried: tensors, carried_by_host })
    }
}

impl Resolver<'_> {
    fn held(&self, register: Register) -> Option<usize> {
        self.holders.iter().find(|(holder, _)| *holder == register).map(|(_, slot)| *slot)
    }

    fn is_tensor(&self, register: Register) -> bool {
        self.held(register).is_some() || matches!(self.executor.registers.get(register), Content::Buffer(_))
    }

    fn slot(&mut self, register: Register) -> usize {
        let known = self.held(register).or_else(|| self.slots.iter().position(|slot| slot.captured == Some(register)));
        known.unwrap_or_else(|| {
            self.add(Slot { bytes: self.executor.registers.buffer(register).bytes, captured: Some(register) })
        })
    }

    fn add(&mut self, slot: Slot) -> usize {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// How many registers hold a slot, if it can be written and has this size.
    fn holder_count(&self, slot: usize, bytes: usize) -> Option<usize> {
        let fits = self.slots[slot].captured.is_none() && self.slots[slot].bytes == bytes;
        fits.then(|| self.holders.iter().filter(|(_, held)| *held == slot).count())
    }

    fn is_steady(&self, size: &Size) -> bool {
        size.0.iter().flat_map(|(_, factors)| factors).all(|factor| !self.varying.contains(factor))
    }

    fn step(&mut self, step: &Step) -> Option<()> {
        match step.action {
            Action::Launch(position) => self.launch(position, step)?,
            Action::Alias => {
                let slot = self.slot(step.operands[0]);
                self.holders.push((step.results[0], slot));
            }
            Action::Free => {}
            _ if may_run_ahead(step, &|register| self.is_tensor(register)) => self.varying.extend(&step.results),
            _ => return None,
        }
        self.holders.retain(|(holder, _)| !step.moved.contains(holder));
        Some(())
    }

    fn launch(&mut self, position: usize, step: &Step) -> Option<()> {
        let site = Some(&self.executor.plan.launches[position]).filter(|site| site.device == DeviceId::Cpu)?;
        let kernel = &self.executor.plan.kernels[site.kernel];
        let operands: SmallVec<[usize; 8]> = step.operands.iter().map(|&operand| self.slot(operand)).collect();
        let mut outputs = Vec::new();
        for (((count, destination), &result), dtype) in site.outputs.iter().zip(&step.results).zip(&kernel.outputs) {
            let count = self.is_steady(count).then(|| self.executor.registers.count(count).ok())??;
            let bytes = count.checked_mul(dtype.bytes())?;
            let is_last_use = |operand: usize| {
                step.moved.contains(&step.operands[operand])
                    && self.holder_count(operands[operand], bytes) == Some(1)
                    && operands.iter().filter(|&&slot| slot == operands[operand]).count() == 1
            };
            let slot = match *destination {
                Destination::Over(operand) | Destination::Into(operand) if is_last_use(operand) => operands[operand],
                Destination::Fresh | Destination::Over(_) => {
                    let free = (0..self.slots.len()).find(|&slot| self.holder_count(slot, bytes) == Some(0));
                    free.unwrap_or_else(|| self.add(Slot { bytes, captured: None }))
                }
                Destination::Into(_) | Destination::Staging => return None,
            };
            self.holders.push((result, slot));
            outputs.push(slot);
        }
        let has_steady_ints = site.numbers.iter().all(|number| match number {
            Argument::Size(size) => self.is_steady(size),
            Argument::Number(register, ty) => *ty != ScalarType::I64 || !self.varying.contains(register),
        });
        let slots = [operands[..kernel.inputs.len()].to_vec(), outputs];
        self.launches.push(Launch { position, slots, has_steady_ints, is_in_bounds: false });
        Some(())
    }

    /// Extends the slots that the carried tensors end in to a permutation of all the slots, among those of one size.
    fn sources(&self, mut sources: Vec<usize>) -> Option<Vec<usize>> {
        let fits = |slot: usize, source: usize, taken: &[usize]| {
            !taken.contains(&source) && self.holder_count(source, self.slots[slot].bytes).is_some()
        };
        (0..sources.len()).all(|slot| fits(slot, sources[slot], &sources[..slot])).then_some(())?;
        for slot in sources.len()..self.slots.len() {
            let mut candidates = [slot].into_iter().chain(0..self.slots.len());
            let is_captured = self.slots[slot].captured.is_some();
            sources.push(if is_captured { slot } else { candidates.find(|&source| fits(slot, source, &sources))? });
        }
        Some(sources)
    }
}

/// Whether a step may run before the launches that precede it.
fn may_run_ahead(step: &Step, is_tensor: &impl Fn(Register) -> bool) -> bool {
    match &step.action {
        Action::Evaluate(_) => true,
        Action::Host { op, tensors, results } => {
            let is_unseen = op.effect() <= Effect::MayFail
                || matches!(op, HostOp::Require(_) | HostOp::AdvanceRng | HostOp::PeekRng(_) | HostOp::RestoreRng);
            is_unseen && tensors.is_empty() && results.iter().all(|result| matches!(result, Type::Plain(_)))
        }
        Action::If(then, otherwise) => [then, otherwise].iter().all(|branch| {
            branch.steps.iter().all(|step| may_run_ahead(step, is_tensor))
                && !branch.yielded.iter().any(|&it| is_tensor(it))
        }),
        _ => false,
    }
}
