//! An explanation as one web page, with a picture of the schedule. It has no scripts, and fetches nothing.

use std::collections::BTreeSet;

use tl_runtime::device::{DeviceId, Stream};

use super::copies::name_of;
use super::dry_run::{Extent, Prediction, predict};
use super::notes::{Kind, describe};
use super::timeline::{Bar, HOST, StreamId};
use super::{Explanation, Line};
use crate::explain::readable::{count, duration, printable};
use crate::source::{FileId, Span};

const STYLE: &str = include_str!("page.css");
const TICKS: usize = 40;

impl Explanation<'_> {
    pub fn page(&self) -> String {
        let title = self.files.first().map(|&main| escaped(self.sources.name(main))).unwrap_or_default();
        let (findings, picture) = (self.findings_list(), self.picture());
        let summary: String = self.summary.iter().map(|sentence| format!("<p>{}</p>\n", prose(sentence))).collect();
        let files: String = self.files.iter().map(|&file| self.listing(file)).collect();
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>tl explain {title}</title>
<style>
{STYLE}</style>
<h1>The plan for {title}</h1>
{findings}{picture}{summary}{files}</html>
"#
        )
    }

    fn anchor(&self, file: FileId, line: usize) -> String {
        format!("file{}-line{line}", self.files.range(..file).count())
    }

    fn link(&self, span: Span) -> String {
        format!("href=\"#{}\"", self.anchor(span.file, self.sources.line(span)))
    }

    fn findings_list(&self) -> String {
        let items = self.findings.iter().map(|finding| {
            let texts = [&self.sources.place(finding.span), &finding.what, &finding.cost, &finding.fix];
            let ([place, what, cost, fix], link) = (texts.map(|text| prose(text)), self.link(finding.span));
            format!("<li><a {link}>{place}</a>: {what} <span class=\"quiet\">({cost})</span><br><b>Fix:</b> {fix}\n")
        });
        let items: String = items.collect();
        if items.is_empty() { items } else { format!("<h2>What costs most</h2>\n<ol>\n{items}</ol>\n") }
    }

    fn listing(&self, file: FileId) -> String {
        let rows = self.lines(file).map(|Line { number, text, notes }| {
            let notes = notes.iter().map(|note| {
                format!("<div class=\"note {0}\"><b>{0}</b> {1}</div>", note.kind.name(), prose(&note.text))
            });
            let (anchor, text, notes) = (self.anchor(file, number), escaped(text), notes.collect::<String>());
            format!("<tr id=\"{anchor}\"><th>{number}<td><code>{text}</code>{notes}\n")
        });
        format!("<h2>{}</h2>\n<table>\n{}</table>\n", escaped(self.sources.name(file)), rows.collect::<String>())
    }

    fn picture(&self) -> String {
        let prediction = predict(self.function, self.transfers, Extent::FirstIterations);
        let bars = &prediction.picture.bars;
        let Some(end) = bars.iter().map(|bar| bar.seconds.end).reduce(f64::max) else { return String::new() };
        let gpus: BTreeSet<DeviceId> = bars.iter().map(|bar| bar.stream.0).filter(|&id| id != DeviceId::Cpu).collect();
        let streams = |gpu| [Stream::Upload, Stream::Compute, Stream::Download].map(|stream| (gpu, stream));
        let lanes: Vec<StreamId> = [HOST].into_iter().chain(gpus.into_iter().flat_map(streams)).collect();
        let name = |&(gpu, stream): &StreamId| match gpu {
            DeviceId::Cpu => "<div>host</div>".to_owned(),
            gpu => format!("<div>{gpu} {stream}</div>"),
        };
        let row = |stream: &StreamId| {
            let bars = bars.iter().filter(|bar| bar.stream == *stream).map(|bar| self.bar(bar, end, &prediction));
            format!("<div class=\"lane\">\n{}</div>\n", bars.collect::<String>())
        };
        let cuts = prediction.picture.cuts.iter().map(|&(time, site, iterations)| {
            let (iterations, span) = (iterations.map_or(String::new(), |iterations| count(iterations) + " "), prediction.sites[site].span());
            let (link, left, line) = (self.link(span), percent(time, end), self.sources.line(span));
            format!("<a class=\"cut\" {link} style=\"left:{left}\" title=\"line {line}: {iterations}more iterations\">⋯</a>\n")
        });
        let ticks = (0..TICKS).map(|tick| format!("<span>{}</span>", duration(end * tick as f64 / TICKS as f64)));
        let (names, lanes): (String, String) = (lanes.iter().map(name).collect(), lanes.iter().map(row).collect());
        let (cuts, ticks): (String, String) = (cuts.collect(), ticks.collect());
        let rest = if prediction.picture.is_full() { " Only the start of the program fits in it." } else { "" };
        format!(
            r#"<h2>Estimated schedule</h2>
<p>Loops show their first iterations, and ⋯ marks where the others are left out.{rest} Point at a bar to read it, or click for its line.</p>
<figure>
<span class="key kernel">kernel</span> <span class="key copy">copy</span> <span class="key wait">wait</span>
<span class="key issue">the host launches or stages</span>
Zoom: <label><input type="radio" name="zoom" value="1" checked>1×</label>
<label><input type="radio" name="zoom" value="4">4×</label> <label><input type="radio" name="zoom" value="16">16×</label>
<div class="schedule"><div class="names">{names}</div><div class="window"><div class="lanes">
{lanes}{cuts}<div class="axis">{ticks}</div></div></div></div>
</figure>
"#
        )
    }

    fn bar(&self, Bar { site, stream, seconds }: &Bar, end: f64, prediction: &Prediction) -> String {
        let instruction = prediction.sites[*site].instruction;
        let (kind, label) = describe(instruction, prediction, self.sources)
            .unwrap_or_else(|| (Kind::Copy, name_of(instruction, &self.names)));
        let is_for_gpu =
            instruction.results.first().is_some_and(|&made| self.function.values.device(made) != DeviceId::Cpu);
        let class = if *stream == HOST && (kind == Kind::Copy || is_for_gpu) { "issue" } else { kind.name() };
        let (left, width) = (percent(seconds.start, end), percent(seconds.end - seconds.start, end));
        let (link, label, time) = (self.link(instruction.span), escaped(&label), duration(seconds.end - seconds.start));
        let short = label.strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or(&label);
        let title =
            format!("line {}: {} {label}; an estimated {time}", self.sources.line(instruction.span), kind.name());
        format!("<a class=\"{class}\" {link} style=\"left:{left};width:{width}\" title=\"{title}\">{short}</a>\n")
    }
}

fn percent(seconds: f64, whole: f64) -> String {
    format!("{:.4}%", 100.0 * seconds / whole)
}

/// Escapes `text` as HTML, and marks what stands between backticks as code.
fn prose(text: &str) -> String {
    let set =
        |(position, part)| if position % 2 == 1 { format!("<code>{}</code>", escaped(part)) } else { escaped(part) };
    text.split('`').enumerate().map(set).collect()
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
