//! Makes a failing program as small as it gets while it fails in the same way.
//!
//! An edit that leaves a name undefined, or a tensor on the wrong device, makes it fail in another way, and is dropped.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::generate::{Program, Simplification};
use crate::trial::Failure;

pub fn shrink(
    program: Program,
    mut simplifications: Vec<Simplification>,
    failure: Failure,
    fails: impl FnMut(&Program) -> Option<Failure>,
) -> (Program, Failure) {
    // Outer expressions first, while their text is still as it was written.
    simplifications.sort_by_key(|Simplification { from, to }| (Reverse(from.len()), to.len()));
    let mut shrinker = Shrinker { program, failure, fails, tried: HashSet::new() };
    loop {
        let length = shrinker.program.source.len();
        shrinker.delete_statements();
        for Simplification { from, to } in &simplifications {
            shrinker.accepts(shrinker.program.source.replace(from, to));
        }
        if shrinker.program.source.len() == length {
            return (shrinker.program, shrinker.failure);
        }
    }
}

struct Shrinker<Fails> {
    /// The smallest so far, and how it fails.
    program: Program,
    failure: Failure,
    fails: Fails,
    tried: HashSet<String>,
}

impl<Fails: FnMut(&Program) -> Option<Failure>> Shrinker<Fails> {
    /// Keeps `source` if it is smaller and still fails.
    fn accepts(&mut self, source: String) -> bool {
        if source.len() >= self.program.source.len() || !self.tried.insert(source.clone()) {
            return false;
        }
        let candidate = Program { source, ..self.program };
        let Some(failure) = (self.fails)(&candidate).filter(|found| found.kind == self.failure.kind) else {
            return false;
        };
        (self.program, self.failure) = (candidate, failure);
        true
    }

    /// From the last to the first, so that uses go before their declarations, and a block before what is in it.
    fn delete_statements(&mut self) {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut end = self.program.source.lines().count();
        while let Some(last) = end.checked_sub(1) {
            let source = self.program.source.clone();
            let lines: Vec<&str> = source.split_inclusive('\n').collect();
            let first = match lines[last].trim() {
                "}" => lines[..last].iter().rposition(|line| indent(line) == indent(lines[last])).unwrap_or(last),
                _ => last,
            };
            let [before, after] = [&lines[..first], &lines[end..]].map(<[&str]>::concat);
            // Without its first line, which counts the iterations, a `while` would not end.
            let counts_iterations = first > 0 && lines[first - 1].contains("while ");
            end = if !lines[last].ends_with("{\n") && !counts_iterations && self.accepts(format!("{before}{after}")) {
                first
            } else if first < last && self.accepts(format!("{before}{}{after}", outdented(&lines[first + 1..last]))) {
                last - 1
            } else {
                last
            };
        }
    }
}

fn outdented(lines: &[&str]) -> String {
    lines.iter().map(|line| line.strip_prefix("    ").unwrap_or(line)).collect()
}
