//! An explanation for a terminal.

use std::fmt::Write;

use super::notes::Kind;
use super::{Explanation, Line};
use crate::explain::readable::printable;

/// Lines are wrapped at this width even in a wider terminal.
const MAX_WIDTH: usize = 120;
const BOLD: u8 = 1;

impl Explanation<'_> {
    pub fn text(&self, is_coloured: bool, terminal_width: Option<usize>) -> String {
        let width = terminal_width.map_or(MAX_WIDTH, |width| width.min(MAX_WIDTH));
        let filled = |first: &str, later: &str, sentence: &str| filled(first, later, sentence, width);
        let paint = |code: u8, text: &str| if is_coloured { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() };
        let mut text = String::new();
        if !self.findings.is_empty() {
            text += &paint(BOLD, "What costs most");
            for (rank, finding) in (1..).zip(&self.findings) {
                let place = printable(&self.account.sources.place(finding.span));
                text +=
                    &filled(&format!("\n{rank}. "), "   ", &format!("{place}: {} ({})", finding.what, finding.cost));
                text += &filled("\n   fix: ", "        ", &finding.fix);
            }
            text += "\n\n";
        }
        for &file in &self.files {
            text += &paint(BOLD, &printable(self.account.sources.name(file)));
            let digits = self.lines(file).count().to_string().len();
            for Line { number, text: source, notes } in self.lines(file) {
                text += format!("\n{number:digits$} │ {}", printable(source)).trim_end();
                for note in notes {
                    let (first, later) = (format!("{:6} ", note.kind.name()), format!("{:digits$} │ {:9}", "", ""));
                    let note_text = filled(&first, &later, &note.text);
                    let _ = write!(text, "\n{:digits$} │   {}", "", paint(colour(note.kind), &note_text));
                }
            }
            text += "\n\n";
        }
        self.summary.iter().fold(text, |text, sentence| text + &filled("", "  ", sentence) + "\n")
    }
}

fn colour(kind: Kind) -> u8 {
    match kind {
        Kind::Copy => 36,
        Kind::Clone => 35,
        Kind::Kernel => 32,
        Kind::Wait => 33,
    }
}

/// Breaks `sentence` into lines, of which the first starts with `first` and the others with `later`.
fn filled(first: &str, later: &str, sentence: &str, width: usize) -> String {
    let indent = later.chars().count();
    let (mut text, mut column) = (first.to_owned(), indent);
    for (position, word) in sentence.split(' ').enumerate() {
        let length = word.chars().count();
        if position > 0 && column + 1 + length > width {
            text.extend(["\n", later]);
            column = indent;
        } else if position > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += length;
    }
    text
}
