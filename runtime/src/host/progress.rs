//! The bars of `progress`, which share one line of the terminal and are erased while the program prints.

use std::io::{self, IsTerminal};
use std::time::Instant;

use crate::process::StatusLine;

const BAR_WIDTH: usize = 20;

pub(super) struct Bars {
    is_terminal: bool,
    /// One for each loop under way, outermost first.
    bars: Vec<Bar>,
    line: StatusLine,
    /// Whether the program has printed a part of a line, which drawing would erase.
    is_in_line: bool,
}

struct Bar {
    done: i64,
    iterations: i64,
    started: Instant,
}

impl Bars {
    pub fn new() -> Self {
        Self {
            is_terminal: io::stderr().is_terminal(),
            bars: Vec::new(),
            line: StatusLine::default(),
            is_in_line: false,
        }
    }

    pub fn start(&mut self, iterations: i64) {
        self.bars.push(Bar { done: 0, iterations, started: Instant::now() });
    }

    pub fn advance(&mut self, done: i64) {
        if let Some(innermost) = self.bars.last_mut() {
            innermost.done = done;
        }
        self.draw();
    }

    /// An inner loop's bar stays until the line is next drawn, so that short loops do not make it flicker.
    pub fn end(&mut self) {
        self.bars.pop();
        if self.bars.is_empty() {
            self.line.erase();
        }
    }

    pub fn end_all(&mut self) {
        self.bars.clear();
        self.line.erase();
    }

    /// Keeps the bars out of the way while `print` writes `text`.
    pub fn around<T>(&mut self, text: &str, print: impl FnOnce() -> T) -> T {
        self.line.erase();
        let result = print();
        self.is_in_line = text.chars().next_back().map_or(self.is_in_line, |last| last != '\n');
        self.draw();
        result
    }

    fn draw(&mut self) {
        if let (Some((innermost, outer)), true) = (self.bars.split_last(), self.is_terminal && !self.is_in_line) {
            self.line.show(|| {
                let outer = outer.iter().map(|bar| format!("{}/{} > ", bar.done, bar.iterations));
                outer.chain([innermost.text(innermost.started.elapsed().as_secs_f64())]).collect()
            });
        }
    }
}

impl Bar {
    fn text(&self, seconds: f64) -> String {
        let Self { done, iterations, .. } = *self;
        let filled = "=".repeat((done as f64 / iterations as f64 * BAR_WIDTH as f64) as usize);
        let text = format!("[{filled:BAR_WIDTH$}] {done}/{iterations}");
        if done == 0 {
            return text;
        }
        let left = seconds / done as f64 * (iterations - done) as f64;
        format!("{text}, {} so far, {} left", clock(seconds), clock(left))
    }
}

fn clock(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_so_far() {
        let bar = Bar { done: 25, iterations: 100, started: Instant::now() };
        assert_eq!(bar.text(1205.0), "[=====               ] 25/100, 20:05 so far, 1:00:15 left");
    }
}
