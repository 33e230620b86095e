//! What a planned program will do, described by source line without running it.
//!
//! A [`dry_run`] follows the program's numbers to count its jobs, and a [`timeline`] estimates when they run. Jobs
//! become [`notes`] on lines, and the costly ones become [`findings`]. Both are rendered as [`text`] or as a web
//! [`page`].

mod copies;
mod dry_run;
mod findings;
mod notes;
mod page;
mod rates;
pub mod readable;
mod sites;
mod text;
mod timeline;

use std::collections::BTreeSet;

use tl_runtime::{Transfers, readable_bytes};

use self::copies::Names;
use self::dry_run::{Extent, Prediction, predict};
use self::findings::Finding;
use self::notes::{Note, Notes};
use crate::explain::readable::duration;
use crate::ir::{Function, Op, Schedule};
use crate::passes::footprint::{Peak, likely_peaks};
use crate::source::{FileId, Sources};

pub struct Explanation<'a> {
    function: &'a Function,
    transfers: Transfers,
    sources: &'a Sources,
    names: Names<'a>,
    /// The main file, and each other that has a note.
    files: BTreeSet<FileId>,
    findings: Vec<Finding>,
    notes: Notes,
    /// Sentences about the whole program.
    summary: Vec<String>,
}

/// A line of source, with what happens there.
struct Line<'a> {
    number: usize,
    text: &'a str,
    notes: &'a [Note],
}

impl<'a> Explanation<'a> {
    pub fn new(function: &'a Function, transfers: Transfers, main: FileId, sources: &'a Sources) -> Self {
        let prediction = predict(function, transfers, Extent::Whole);
        let names = function.names_of_copies(sources);
        let copies = copies::gather(&prediction, &names, sources);
        let notes = notes::by_line(&prediction, &copies, sources);
        let findings = findings::costliest(&prediction, &copies, sources);
        let files = notes.keys().map(|(file, _)| *file).chain([main]).collect();
        Self { function, transfers, sources, names, files, findings, notes, summary: summary(&prediction) }
    }

    fn lines(&self, file: FileId) -> impl Iterator<Item = Line<'_>> {
        (1..).zip(self.sources.contents(file).lines()).map(move |(number, text)| Line {
            number,
            text,
            notes: self.notes.get(&(file, number)).map_or(&[], Vec::as_slice),
        })
    }
}

fn summary(prediction: &Prediction) -> Vec<String> {
    let peak = |peak @ &Peak { device, bytes, .. }: &Peak| {
        let cached = prediction.max_cached.get(&device).copied().unwrap_or(0);
        let max = peak.uncached_bytes().saturating_add(cached);
        let [min, with_cached] = [bytes, max].map(readable_bytes);
        match max > bytes && min != with_cached {
            true => format!("{device} {with_cached}, or {min} if the CPU's tensors are streamed"),
            false => format!("{device} {min}"),
        }
    };
    let peaks = likely_peaks(prediction.function, &prediction.largest);
    let is_work = |op: &Op| op.is_async_copy() || matches!(op, Op::Schedule(Schedule::Launch(_)));
    if !prediction.sites.reached().any(|(_, site)| is_work(&site.instruction.op)) {
        return vec!["No tensor is computed or copied. Work whose result is never used is dropped.".to_owned()];
    }
    let mut summary = Vec::new();
    if !peaks.is_empty() {
        let bound = if prediction.sites.has_unknown_size() { ", at least" } else { "" };
        summary.push(format!("Peak memory{bound}: {}.", peaks.iter().map(peak).collect::<Vec<_>>().join("; ")));
    }
    let uses_gpu = prediction.uses_gpu;
    if !uses_gpu {
        summary
            .push("All of it runs on the CPU. `--device cuda` puts the work that has no annotation on a GPU.".into());
    }
    let time = duration(prediction.seconds);
    summary.push(format!("Estimated time: {time}. Nothing was measured: this assumes {}.", rates::assumed(uses_gpu)));
    summary.extend(prediction.sites.caveats());
    summary
}
