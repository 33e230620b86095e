//! The sentences about a whole program: its memory and its time.

use tl_runtime::device::DeviceId;
use tl_runtime::dry_run::{Extent, Peak, rates};
use tl_runtime::readable_bytes;

use super::readable::duration;
use super::{Account, Model};
use crate::ir::{Op, Schedule};
use crate::source::Diagnostic;

pub fn sentences(
    account @ Account { model, prediction, sites, sources, .. }: &Account,
) -> Result<Vec<String>, Diagnostic> {
    let is_work = |op: &Op| op.is_async_copy() || matches!(op, Op::Schedule(Schedule::Launch(_)));
    if !sites.reached().any(|(_, site)| is_work(&site.instruction.op)) {
        return Ok(vec!["No tensor is computed or copied. Work whose result is never used is dropped.".to_owned()]);
    }
    let mut sentences = Vec::from_iter(peaks(account)?);
    for &peak in prediction.peaks.values() {
        sentences.push(model.describe(peak, sites, sources)?);
    }
    if !account.uses_gpu() {
        sentences
            .push("All of it runs on the CPU. `--device cuda` puts the work that has no annotation on a GPU.".into());
    }
    sentences.push(format!(
        "Estimated time: {}. Nothing was measured: this assumes {}.",
        time(account),
        rates::assumed(account.uses_gpu())
    ));
    if sites.reached().any(|(_, site)| site.stats.is_open) {
        sentences.push(format!(
            "For ranking costs, a loop that only the run can count is given {} iterations.",
            rates::ITERATIONS
        ));
    }
    sentences.extend(sites.has_unknown_size().then(|| "Tensors whose size depends on data are left out.".to_owned()));
    Ok(sentences)
}

fn peaks(Account { model, prediction, sites, .. }: &Account) -> Result<Option<String>, Diagnostic> {
    let caches = model.function.body.has(&|op| matches!(op, Op::Schedule(Schedule::Fetch { reuse_distance: Some(_) })));
    // With no budget at all, everything that can be evicted is.
    let streaming =
        || Model::new(model.function, model.lowered, model.machine, Extent::Whole).limited(|_| Some(0)).predict();
    let streamed = caches.then(streaming).transpose()?.map(|prediction| prediction.peaks).unwrap_or_default();
    let peak = |&Peak { device, bytes, .. }: &Peak| {
        let min = streamed.get(&device).filter(|min| device != DeviceId::Cpu && min.bytes < bytes);
        match (readable_bytes(bytes), min.map(|min| readable_bytes(min.bytes))) {
            (max, Some(min)) if min != max => format!("{device} {max}, or {min} if the CPU's tensors are streamed"),
            (max, _) => format!("{device} {max}"),
        }
    };
    let (peaks, bound) =
        (Vec::from_iter(prediction.peaks.values().map(peak)), if sites.has_unknown_size() { ", at least" } else { "" });
    Ok((!peaks.is_empty()).then(|| format!("Peak memory{bound}: {}.", peaks.join("; "))))
}

/// A loop that only the run can count has a time for each iteration, and no total.
fn time(Account { prediction, sites, sources, .. }: &Account) -> String {
    let (mut rest, mut loops) = (prediction.seconds, String::new());
    for (_, site) in sites.reached().filter(|&(at, site)| site.stats.is_open && sites.open_loop_around(at).is_none()) {
        let (each, line) =
            (duration(site.stats.sums.seconds / site.stats.sums.count), sources.line(site.instruction.span));
        loops += &format!("{each} for each iteration of the loop on line {line}, ");
        rest -= site.stats.sums.seconds;
    }
    if loops.is_empty() { duration(rest) } else { format!("{loops}and {} for the rest", duration(rest.max(0.0))) }
}
