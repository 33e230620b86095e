//! Kernels, copies and waits in a dry run. Each is counted and added to the timeline.

use tl_kernels::{Dim, Form, Kernel};
use tl_runtime::device::{DeviceId, Stream};

use super::{DryRun, Known};
use crate::explain::rates;
use crate::explain::sites::Stats;
use crate::ir::{Instruction, Launch, Value};

impl DryRun<'_> {
    pub(super) fn stats(&mut self, at: usize) -> &mut Stats {
        let stats = &mut self.sites[at].stats;
        stats.certainty = stats.certainty.max(self.certainty);
        stats
    }

    pub(super) fn launch(&mut self, at: usize, launch: &Launch) {
        let Instruction { operands, results, .. } = self.sites[at].instruction;
        let device = self.function.values.device(results[0]);
        let work = self.work(self.sites[at].instruction, launch);
        let (bytes, operations) = work.unwrap_or_default();
        let seconds = rates::kernel_seconds(device, bytes, operations);
        let idle = self.timeline.kernel(at, device, seconds);
        let stats = self.stats(at);
        stats.has_unknown_size |= work.is_none();
        stats.sums.count += 1.0;
        stats.sums.seconds += if device == DeviceId::Cpu { seconds } else { seconds.max(rates::LAUNCH) };
        if device == DeviceId::Cpu {
            let mut sources = operands.iter().map(|operand| &self.known[operand.index()]);
            let source = sources.find(|known| matches!(known, Known::Downloaded(_))).cloned();
            if let Some(Known::Downloaded(download)) = source {
                self.sites[at].stats.from_download = Some(download);
            }
            return results.iter().for_each(|&result| self.set(result, source.clone().unwrap_or(Known::Nothing)));
        }
        if let Some(wait) = self.gpu(device).idle_after.take() {
            self.sites[wait].stats.sums.seconds += idle;
        }
        for download in std::mem::take(&mut self.gpu(device).exposed) {
            self.sites[download].stats.sums.overlapped += 1.0;
        }
    }

    /// The bytes that a kernel reads and writes, and its arithmetic operations.
    fn work(&self, Instruction { operands, results, .. }: &Instruction, launch: &Launch) -> Option<(f64, f64)> {
        let Kernel { axes, form, body, inputs, .. } = &*self.function.kernels[launch.kernel];
        let extent = |&dim: &Dim| Some(self.size(&launch.size_of(dim))?.max(0) as f64);
        let product = |dims: &[Dim]| dims.iter().map(extent).product::<Option<f64>>();
        let depth = match form {
            Form::Contraction(contraction) => product(&contraction.depth)?,
            Form::Attention(attention) => 2.0 * extent(&attention.keys)?,
            _ => 0.0,
        };
        let points = product(axes)?;
        // A kernel touches only a slice of a tensor that is larger than its iteration space.
        let touched = |tensor: &Value, elements: f64| {
            Some(
                (self.bytes(*tensor)? as f64).min(elements * self.function.values.tensor(*tensor).dtype.bytes() as f64),
            )
        };
        let read = operands[..inputs.len()].iter().map(|input| touched(input, points * depth.max(1.0)));
        let bytes = read.chain(results.iter().map(|output| touched(output, points))).sum::<Option<f64>>()?;
        Some((bytes, points * (2.0 * depth + body.len() as f64)))
    }

    pub(super) fn copy(&mut self, at: usize) {
        let Instruction { operands, results, .. } = self.sites[at].instruction;
        let (source, bytes) = (self.known[operands[0].index()].clone(), self.bytes(operands[0]));
        let [from, to] = [operands[0], results[0]].map(|tensor| self.function.values.device(tensor));
        let (gpu, stream) = if to == DeviceId::Cpu { (from, Stream::Download) } else { (to, Stream::Upload) };
        let mut this = Stats { has_unknown_size: bytes.is_none(), max_bytes: bytes.unwrap_or(0), ..Stats::default() };
        this.is_direct = source == Known::Pinned || from != DeviceId::Cpu && to != DeviceId::Cpu;
        if self.timeline.has_kernels_to_run_under(gpu, stream) {
            this.sums.overlapped = 1.0;
        } else if stream == Stream::Upload {
            this.wait = self.gpu(gpu).idle_after;
        } else if self.timeline.can_overlap() {
            self.gpu(gpu).exposed.push(at);
        }
        if stream == Stream::Download {
            self.gpu(gpu).arriving.insert(at);
        }
        if let Known::Downloaded(download) = source {
            this.from_download = Some(download);
        }
        this.sums.seconds = self.timeline.copy(at, (gpu, stream), this.max_bytes, !this.is_direct);
        (this.sums.count, this.sums.bytes) = (1.0, this.max_bytes as f64);
        self.stats(at).merge(&this);
        self.set(results[0], if to == DeviceId::Cpu { Known::Downloaded(at) } else { Known::Nothing });
    }

    pub(super) fn sync(&mut self, at: usize) {
        self.stats(at).sums.count += 1.0;
        for &event in &self.sites[at].instruction.operands {
            let Some((id, point)) = self.event(event) else { continue };
            self.timeline.wait_on_host(at, id, point);
            let gpu = self.gpu(id);
            gpu.exposed.clear();
            gpu.idle_after = Some(at);
            std::mem::take(&mut gpu.arriving)
                .into_iter()
                .for_each(|download| self.sites[download].stats.wait = Some(at));
        }
    }
}
