//! What costs most, and how to remove it.

use std::collections::{BTreeMap, HashSet};

use tl_runtime::device::DeviceId;
use tl_runtime::dry_run::{Stats, Sums, rates};
use tl_runtime::readable_bytes;
use tl_runtime::report::CloneReason;

use super::Account;
use super::copies::{Copies, NoOverlap};
use super::notes::{clones, purpose};
use super::readable::duration;
use super::sites::Site;
use crate::ir::{NoChunks, NoPrefetch, Op, Schedule, Value};
use crate::source::Span;

const MAX_FINDINGS: usize = 5;
/// A cost below this share of the run's time is not reported.
const MIN_SHARE: f64 = 0.05;
/// Kernels are the program's real work, so only a line that has much of it stands out.
const MIN_SHARE_OF_KERNELS: f64 = 0.3;

const FETCH_LESS: &str = "reduce or slice it on the GPU first, so that less comes back";

pub struct Finding {
    pub span: Span,
    pub what: String,
    /// As in `about 2 ms, 30% of the run`.
    pub cost: String,
    pub fix: String,
    seconds: f64,
}

pub fn costliest(account: &Account, copies: &[Copies]) -> Vec<Finding> {
    let mut search = Search { account, findings: Vec::new(), reported: HashSet::new() };
    // Round trips come first, since each accounts for its wait and its copies, which must not be reported again.
    copies.iter().for_each(|upload| search.round_trip(upload, copies));
    search.streaming(copies);
    search.waits_in_loops();
    copies.iter().for_each(|copies| search.slow_copy(copies));
    search.slow_clones();
    search.slow_lines();
    search.findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    search.findings.truncate(MAX_FINDINGS);
    search.findings
}

struct Search<'a> {
    account: &'a Account<'a>,
    findings: Vec<Finding>,
    /// The sites that a finding accounts for.
    reported: HashSet<usize>,
}

impl Search<'_> {
    /// `at` is the site that the finding points to.
    fn add(&mut self, at: usize, seconds: f64, what: String, fix: impl Into<String>) {
        let sites = &self.account.sites;
        let share = match 100.0 * self.share(seconds) {
            ..1.0 => "under 1%".to_owned(),
            share => format!("{share:.0}%"),
        };
        let cost = match sites.open_loop_around(at) {
            Some(around) => format!(
                "an estimated {} an iteration, {share} of the run",
                duration(seconds / sites[around].stats.sums.count)
            ),
            None => format!("an estimated {}, {share} of the run", duration(seconds)),
        };
        self.findings.push(Finding { span: sites[at].span(), what, cost, fix: fix.into(), seconds });
    }

    /// Whether a tensor has floats that halves could stand for.
    fn has_wide_floats(&self, tensor: Value) -> bool {
        let dtype = self.account.model.function.values.tensor(tensor).dtype;
        dtype.is_float() && !dtype.is_narrow()
    }

    fn copies_wide_floats(&self, copies: &Copies) -> bool {
        copies.sites.iter().any(|&at| self.has_wide_floats(self.account.sites[at].instruction.results[0]))
    }

    /// Whether the GPUs have room for so many more bytes, beside what is on them already.
    fn has_room_for(&self, bytes: f64) -> bool {
        let Account { model, prediction, .. } = self.account;
        let used = |gpu| prediction.peaks.get(gpu).map_or(0, |peak| peak.bytes);
        model.scenario.budgets.iter().all(|(gpu, budget)| used(gpu) as f64 + bytes <= *budget as f64)
    }

    /// The most that the program keeps in host memory, which bounds what moving some of it to a GPU would need.
    fn host_bytes(&self) -> f64 {
        self.account.prediction.peaks.get(&DeviceId::Cpu).map_or(0.0, |peak| peak.bytes as f64)
    }

    fn share(&self, seconds: f64) -> f64 {
        (seconds / self.account.prediction.seconds).min(1.0)
    }

    fn round_trip(&mut self, upload: &Copies, copies: &[Copies]) {
        let Some(site) = upload.stats.from_download else { return };
        let Some(download) = copies.iter().find(|copies| copies.sites.contains(&site.0)) else { return };
        let wait = download.stats.wait.map(|wait| wait.0).filter(|wait| !self.reported.contains(wait));
        let idle = wait.map_or(0.0, |wait| self.account.sites[wait].stats.sums.seconds);
        self.reported.extend(upload.sites.iter().chain(&download.sites).chain(&wait));
        let (gone, back, line) = (download.names(), upload.names(), self.account.sources.line(upload.span));
        let what = format!("a round trip, {}: {gone} to the CPU, and back as {back} on line {line}", upload.how_often);
        let [out, home] = [download, upload].map(|copies| self.account.sites[copies.sites[0]].instruction.span);
        let builtin = self.account.model.function.calls.builtin(out).filter(|_| out.provenance == home.provenance);
        let fix = match (builtin, self.has_room_for(download.stats.sums.bytes.min(self.host_bytes()))) {
            (Some(name), _) => &format!("`{name}` has no GPU kernel for this: call it less often, or on a whole batch"),
            (None, true) => "do the work between on the GPU: drop its `@cpu` or `.cpu()`, or write `@cuda`",
            (None, false) => "allow more with `--gpu-memory`, so that it can stay on the GPU",
        };
        self.add(download.sites[0], idle.max(upload.stats.sums.seconds + download.stats.sums.seconds), what, fix);
    }

    fn streaming(&mut self, copies: &[Copies]) {
        let mut streamed = BTreeMap::<DeviceId, Vec<&Copies>>::new();
        copies.iter().filter(|it| it.stats.is_streamed).for_each(|it| streamed.entry(it.to).or_default().push(it));
        for (gpu, copies) in streamed {
            self.reported.extend(copies.iter().flat_map(|copies| &copies.sites));
            let sums = copies.iter().fold(Sums::default(), |sums, copies| sums.plus(1.0, copies.stats.sums));
            let all = readable_bytes(sums.bytes as usize);
            let what = format!("the CPU's tensors do not all fit on {gpu}, so about {all} is streamed in");
            let largest = copies.iter().max_by_key(|copies| copies.stats.max_bytes).unwrap_or(&copies[0]);
            let halves = if self.copies_wide_floats(largest) { ", or store weights as f16 or bf16" } else { "" };
            self.add(largest.sites[0], sums.seconds, what, format!("allow more with `--gpu-memory`{halves}"));
        }
    }

    fn waits_in_loops(&mut self) {
        let (sites, sources) = (&self.account.sites, self.account.sources);
        let mut lines = BTreeMap::<_, (usize, usize, Stats)>::new();
        for (at, site) in sites.reached().filter(|(at, _)| !self.reported.contains(at)) {
            if let (&Op::Schedule(Schedule::Sync(cause)), Some(around)) = (&site.instruction.op, site.around) {
                let line = (site.span().file, sources.line(site.span()), cause);
                lines.entry(line).or_insert((at, around, Stats::default())).2.merge(&site.stats);
            }
        }
        let outer_loops: HashSet<_> =
            sites.reached().filter(|(_, it)| it.instruction.op.is_loop()).map(|(_, it)| it.around).collect();
        for ((.., cause), (at, around, Stats { sums, certainty, .. })) in lines {
            // Such a wait keeps the host from running ahead, which costs more on a GPU that is faster than assumed.
            let is_every_iteration =
                sites.is_on_every_iteration(around, sums.count) && !outer_loops.contains(&Some(around));
            if sums.count > 1.0 && sums.seconds > 0.0 && (is_every_iteration || self.share(sums.seconds) >= MIN_SHARE) {
                let how_often = sites.how_often(at, sums.count, certainty, sources);
                let what =
                    format!("a wait inside a loop, {how_often}, {}: the GPU stands idle after each", purpose(cause));
                self.add(at, sums.seconds, what, fix_for_wait(cause));
            }
        }
    }

    fn slow_copy(&mut self, copies @ Copies { sites, stats, to, no_overlap, .. }: &Copies) {
        if self.reported.contains(&copies.sites[0]) || self.share(stats.sums.seconds) < MIN_SHARE {
            return;
        }
        // The time of a small copy is that of issuing it, and nothing can be done about that.
        let is_large = stats.sums.seconds > stats.sums.count * rates::LAUNCH;
        let subject = format!("copying {} to {to}, {},", copies.names(), copies.amount());
        match no_overlap {
            Some(why) if is_large || matches!(why, NoOverlap::Flag(_)) => {
                let what = format!("{subject} overlaps with no kernel: {}", why.reason());
                self.add(sites[0], stats.sums.seconds, what, self.fix_for_copy(copies, *why));
            }
            None if is_large && stats.sums.seconds > self.kernel_seconds(copies) => {
                let fix = match to {
                    DeviceId::Cuda(_) if copies.times > 1.0 && self.has_room_for(self.host_bytes()) => {
                        let halves = if self.copies_wide_floats(copies) { "; or send a smaller dtype" } else { "" };
                        format!("if the data fits on the GPU, put it there once with `@cuda let`{halves}")
                    }
                    DeviceId::Cuda(_) => self.send_less(copies),
                    DeviceId::Cpu => FETCH_LESS.to_owned(),
                };
                self.add(sites[0], stats.sums.seconds, format!("{subject} takes longer than all the kernels"), fix);
            }
            _ => {}
        }
    }

    fn send_less(&self, copies: &Copies) -> String {
        let halves = if self.copies_wide_floats(copies) { "a smaller dtype, or " } else { "" };
        let on_gpu = if self.has_room_for(copies.stats.max_bytes as f64) { "; or make it on the GPU" } else { "" };
        format!("send less: {halves}only the part that is read{on_gpu}")
    }

    fn fix_for_copy(&self, copies: &Copies, why: NoOverlap) -> String {
        match why {
            NoOverlap::Flag(flag) => format!("run without `{flag}`"),
            NoOverlap::NoPrefetch(NoPrefetch::SourceChanges) => "make the data before the loop, or on the GPU".into(),
            NoOverlap::NoPrefetch(NoPrefetch::UnknownChoice) => {
                "put the data on the GPU, and choose from it there".into()
            }
            NoOverlap::NoPrefetch(NoPrefetch::SharedWork) => "do the CPU's share of the work on the GPU too".into(),
            NoOverlap::NoChunks(NoChunks::NotRowWise | NoChunks::NeededAgain) => {
                "work through it with `for part in batches(...)`, whose copies overlap".into()
            }
            NoOverlap::AfterWait(line) => format!("move line {line} after the work that needs this copy"),
            NoOverlap::FirstOfAll => self.send_less(copies),
            NoOverlap::NeededAtOnce => FETCH_LESS.into(),
        }
    }

    fn slow_clones(&mut self) {
        for group in clones(self.account) {
            let Stats { clones, clone_reason, .. } = group.stats;
            if self.share(clones.seconds) >= MIN_SHARE && clones.count > 1.0 {
                let what = format!("an update copies all of {}: {clone_reason}", group.clones(self.account));
                self.add(group.first, clones.seconds, what, fix_for_clone(clone_reason));
            }
        }
    }

    fn kernels(&self) -> impl Iterator<Item = (DeviceId, usize, &Site<'_>)> {
        let launches = self
            .account
            .sites
            .reached()
            .filter(|(_, site)| matches!(site.instruction.op, Op::Schedule(Schedule::Launch(_))));
        launches.map(|(at, site)| (self.account.model.function.values.device(site.instruction.results[0]), at, site))
    }

    /// The total time of the kernels on the GPU at either end of a copy.
    fn kernel_seconds(&self, Copies { from, to, .. }: &Copies) -> f64 {
        let gpu = *if *to == DeviceId::Cpu { from } else { to };
        self.kernels().filter(|(device, ..)| *device == gpu).map(|(.., site)| site.stats.sums.seconds).sum()
    }

    fn slow_lines(&mut self) {
        let mut lines = BTreeMap::<_, (usize, Sums, bool)>::new();
        let is_reported =
            |site: &Site| site.stats.from_download.is_some_and(|download| self.reported.contains(&download.0));
        for (device, at, site) in self.kernels().filter(|(.., site)| !is_reported(site)) {
            let line = (device, site.charge.is_backward, site.span().file, self.account.sources.line(site.span()));
            let (_, sums, has_wide_floats) = lines.entry(line).or_insert((at, Sums::default(), false));
            *sums = sums.plus(1.0, site.stats.sums);
            *has_wide_floats |= self.has_wide_floats(site.instruction.results[0]);
        }
        for ((device, is_backward, ..), (at, Sums { seconds, count, .. }, has_wide_floats)) in lines {
            let subject = if is_backward { "this line's backward" } else { "this line's" };
            let (what, fix) = match device {
                _ if self.share(seconds) < MIN_SHARE_OF_KERNELS => continue,
                DeviceId::Cpu if self.account.uses_gpu() && self.has_room_for(self.host_bytes()) => {
                    (format!("{subject} work runs on the CPU"), "write `@cuda` to run it on the GPU")
                }
                DeviceId::Cuda(_) if seconds < 1.5 * count * rates::LAUNCH && count > 1.0 => (
                    format!("{subject} kernels take less time than launching them"),
                    "give each more work, as with a larger batch",
                ),
                DeviceId::Cuda(_) if seconds < 1.5 * count * rates::LAUNCH => continue,
                _ => (
                    format!("much of the work is in {subject} kernels"),
                    match has_wide_floats {
                        true => "use a smaller dtype or size; `tl run --profile` measures it",
                        false => "use a smaller size; `tl run --profile` measures it",
                    },
                ),
            };
            self.add(at, seconds, what, fix);
        }
    }
}

fn fix_for_wait(cause: &str) -> &'static str {
    match cause {
        "print" => "print less often: add the values up in a tensor, and print that after the loop",
        "save" => "save less often, or after the loop",
        "now" => "read the clock less often, or only before and after the loop",
        "item" => "keep the value as a tensor, without `item`, `int` or `float`, and read it after the loop",
        "condition" => "choose with `where`, which stays on the GPU, or test only every so many iterations",
        _ => "run that work on the GPU too, or once after the loop; `where` keeps a size that `x[mask]` does not",
    }
}

fn fix_for_clone(reason: CloneReason) -> &'static str {
    match reason {
        CloneReason::UsedLater | CloneReason::Shared => {
            "finish with the old value before the update, or keep only the part of it that you need"
        }
        CloneReason::ReadsItself => "keep the parts that it reads and the parts that it writes in two tensors",
        CloneReason::ReadOnly => "make the tensor once, before the loop, and update that",
    }
}
