//! A list of the jobs and the host's waits, with their order, written as JSON when the process ends.

use super::schedule::{Clock, Ticket};
use super::work::Summary;

/// What a call of the host waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    Gpu(usize),
    Stream(usize),
    /// An event, by the stream that it was last recorded on.
    Event(Option<usize>),
}

#[derive(Default)]
pub struct Record {
    entries: Vec<String>,
    /// The jobs that the host has blocked on. A download to pageable memory adds to them, though no client may rely on that.
    host: Clock,
}

impl Record {
    pub fn job(&mut self, ticket: &Ticket, summary: &Summary, mut after: Clock) {
        let Ticket { gpu, stream, place, .. } = ticket;
        let what = match summary {
            Summary::Upload(bytes) => format!(r#""upload", "bytes": {bytes}"#),
            Summary::Download(bytes) => format!(r#""download", "bytes": {bytes}"#),
            Summary::Copy(bytes) => format!(r#""copy", "bytes": {bytes}"#),
            Summary::Peer(bytes) => format!(r#""peer", "bytes": {bytes}"#),
            Summary::Memset(bytes) => format!(r#""memset", "bytes": {bytes}"#),
            Summary::Kernel(name) => format!(r#""kernel", "name": "{name}""#),
            Summary::Gemm(sizes) => format!(r#""gemm", "sizes": {sizes:?}"#),
        };
        after.join(&self.host);
        self.add(format!(r#""kind": {what}, "gpu": {gpu}, "stream": {stream}, "place": {place}"#), &after);
    }

    /// `kind` is "wait" for a call that blocks, and "query" for one that found the work finished.
    pub fn wait(&mut self, kind: &str, call: &str, on: Awaited, goal: &Clock) {
        let on = match on {
            Awaited::Gpu(gpu) => format!(r#""gpu", "gpu": {gpu}"#),
            Awaited::Stream(stream) => format!(r#""stream", "stream": {stream}"#),
            Awaited::Event(Some(stream)) => format!(r#""event", "stream": {stream}"#),
            Awaited::Event(None) => r#""event""#.into(),
        };
        self.host.join(goal);
        self.add(format!(r#""kind": "{kind}", "call": "{call}", "on": {on}"#), &self.host.clone());
    }

    fn add(&mut self, fields: String, after: &Clock) {
        self.entries.push(format!("\n  {{{fields}, \"after\": {:?}}}", after.jobs()));
    }

    pub fn json(&self) -> String {
        format!("[{}\n]\n", self.entries.join(","))
    }
}
