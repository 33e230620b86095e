//! An explanation as one web page, with a picture of the schedule. It has no scripts, and fetches nothing.

use std::collections::BTreeSet;

use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::dry_run::{Bar, Extent, Picture};

use super::copies::name_of;
use super::notes::{Kind, describe, kind_of};
use super::readable::{count, duration, printable};
use super::{Explanation, Line, Model};
use crate::source::{Diagnostic, FileId, Span};

const STYLE: &str = include_str!("page.css");
const TICKS: usize = 40;

impl Explanation<'_> {
    pub fn page(&self) -> Result<String, Diagnostic> {
        let Model { function, lowered, machine, .. } = self.account.model;
        let beginning = Model::new(function, lowered, machine, Extent::FirstIterations).predict()?;
        let title = self.files.first().map(|&main| escaped(self.account.sources.name(main))).unwrap_or_default();
        let (findings, picture) = (self.findings_list(), self.picture(&beginning.picture));
        let summary: String = self.summary.iter().map(|sentence| format!("<p>{}</p>\n", prose(sentence))).collect();
        let files: String = self.files.iter().map(|&file| self.listing(file)).collect();
        Ok(format!(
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
        ))
    }

    fn anchor(&self, file: FileId, line: usize) -> String {
        format!("file{}-line{line}", self.files.range(..file).count())
    }

    fn link(&self, span: Span) -> String {
        format!("href=\"#{}\"", self.anchor(span.file, self.account.sources.line(span)))
    }

    fn findings_list(&self) -> String {
        let items = self.findings.iter().map(|finding| {
            let texts = [&self.account.sources.place(finding.span), &finding.what, &finding.cost, &finding.fix];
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
        format!(
            "<h2>{}</h2>\n<table>\n{}</table>\n",
            escaped(self.account.sources.name(file)),
            rows.collect::<String>()
        )
    }

    fn picture(&self, picture @ Picture { bars, cuts }: &Picture) -> String {
        let Some(end) = bars.iter().map(|bar| bar.seconds.end).reduce(f64::max) else { return String::new() };
        let gpus: BTreeSet<DeviceId> = bars.iter().map(|bar| bar.device).filter(|&id| id != DeviceId::Cpu).collect();
        let streams = |gpu| [Stream::Upload, Stream::Compute, Stream::Download].map(|stream| (gpu, stream));
        let lanes =
            Vec::from_iter([(DeviceId::Cpu, Stream::Compute)].into_iter().chain(gpus.into_iter().flat_map(streams)));
        let name = |&(gpu, stream): &(DeviceId, Stream)| match gpu {
            DeviceId::Cpu => "<div>host</div>".to_owned(),
            gpu => format!("<div>{gpu} {stream}</div>"),
        };
        let lane = |lane: &(DeviceId, Stream)| {
            let bars = bars.iter().filter(|bar| (bar.device, bar.stream) == *lane).filter_map(|bar| self.bar(bar, end));
            format!("<div class=\"lane\">\n{}</div>\n", bars.collect::<String>())
        };
        let cuts = cuts.iter().map(|&(time, origin, iterations)| {
            let iterations = iterations.map_or(String::new(), |iterations| count(iterations) + " ");
            let span = self.account.sites[origin.0].instruction.span;
            let (link, left, line) = (self.link(span), percent(time, end), self.account.sources.line(span));
            format!("<a class=\"cut\" {link} style=\"left:{left}\" title=\"line {line}: {iterations}more iterations\">⋯</a>\n")
        });
        let ticks = (0..TICKS).map(|tick| format!("<span>{}</span>", duration(end * tick as f64 / TICKS as f64)));
        let (names, lanes): (String, String) = (lanes.iter().map(name).collect(), lanes.iter().map(lane).collect());
        let (cuts, ticks): (String, String) = (cuts.collect(), ticks.collect());
        let rest = if picture.is_full() { " Only the start of the program fits in it." } else { "" };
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

    /// `None` for the host's bookkeeping, which has no line of its own.
    fn bar(&self, Bar { origin, device, seconds, .. }: &Bar, end: f64) -> Option<String> {
        let (account, site) = (&self.account, &self.account.sites[origin.0]);
        let kind = kind_of(site.instruction);
        let label =
            if kind == Kind::Copy { name_of(site.instruction, &account.names) } else { describe(site, account)? };
        let is_for_gpu = |&made| account.model.function.values.device(made) != DeviceId::Cpu;
        let is_issue =
            *device == DeviceId::Cpu && (kind == Kind::Copy || site.instruction.results.iter().any(is_for_gpu));
        let class = if is_issue { "issue" } else { kind.name() };
        let (left, width) = (percent(seconds.start, end), percent(seconds.end - seconds.start, end));
        let (link, label, time) = (self.link(site.span()), escaped(&label), duration(seconds.end - seconds.start));
        let short = label.strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or(&label);
        let title = format!("line {}: {} {label}; an estimated {time}", account.sources.line(site.span()), kind.name());
        Some(format!(
            "<a class=\"{class}\" {link} style=\"left:{left};width:{width}\" title=\"{title}\"><span>{short}</span></a>\n"
        ))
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
