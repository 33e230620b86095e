//! Errors and warnings about a program: a short title, labelled places in the source, and a remedy.

use std::io::{IsTerminal, Write};

use codespan_reporting::diagnostic::{self as codespan, Label, LabelStyle};
use codespan_reporting::term::{self, DisplayStyle, termcolor::Buffer};

use super::{FileId, Sources, Span};

/// The most errors that one compilation reports.
pub const MAX_ERRORS: usize = 20;
/// Longer names get no suggestion, since the edit distance takes time in the product of the two lengths.
const MAX_NAME_CHARS: usize = 200;
/// A longer line of source would bury the message.
const MAX_LINE_SHOWN: usize = 1000;

/// One message to the user. It is the size of a pointer, so a `Result` that holds it stays small.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Diagnostic(Box<codespan::Diagnostic<FileId>>);

impl Diagnostic {
    pub fn error(title: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(codespan::Diagnostic::error().with_message(title.into())))
    }

    /// Makes an internal compiler error, for a failure that cannot be the program's fault.
    pub fn bug(what: &str) -> Diagnostic {
        Diagnostic::error(format!("internal error: {what}"))
            .note("this is a bug in tl, not in your program; please report it with the program")
    }

    pub fn warning(title: impl Into<String>) -> Diagnostic {
        Diagnostic(Box::new(codespan::Diagnostic::warning().with_message(title.into())))
    }

    /// Points at what is wrong. This place is shown as `file:line:column`. The label may be empty.
    pub fn at(mut self, span: Span, label: impl Into<String>) -> Diagnostic {
        // Files are shown in the order of their first labels.
        self.0.labels.insert(0, Label::primary(span.file, span.range()).with_message(label.into()));
        self
    }

    /// Adds a secondary label, which points at a cause or at the other side of a mismatch.
    pub fn also(mut self, span: Span, label: impl Into<String>) -> Diagnostic {
        self.0.labels.push(Label::secondary(span.file, span.range()).with_message(label.into()));
        self
    }

    /// Adds a fact that explains the message.
    pub fn note(mut self, text: impl Into<String>) -> Diagnostic {
        self.0.notes.push(format!("note: {}", text.into()));
        self
    }

    /// Says what to write instead.
    pub fn help(mut self, text: impl Into<String>) -> Diagnostic {
        self.0.notes.push(format!("help: {}", text.into()));
        self
    }

    /// The place given to [`Diagnostic::at`].
    pub fn span(&self) -> Option<Span> {
        let label = self.0.labels.iter().find(|label| label.style == LabelStyle::Primary)?;
        Some(Span::new(label.file_id, label.range.clone()))
    }

    pub fn title(&self) -> &str {
        &self.0.message
    }

    pub fn is_warning(&self) -> bool {
        self.0.severity == codespan::Severity::Warning
    }

    /// Each place with its label. The one given to [`Diagnostic::at`] comes first.
    pub fn labels(&self) -> impl Iterator<Item = (Span, &str)> {
        self.0.labels.iter().map(|label| (Span::new(label.file_id, label.range.clone()), &*label.message))
    }

    /// The lines that start with `note:` or `help:`.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    pub fn without_labels_in(mut self, file: FileId) -> Diagnostic {
        self.0.labels.retain(|label| label.file_id != file);
        self
    }

    /// The message with its source lines, without colour.
    pub fn render(&self, sources: &Sources) -> String {
        String::from_utf8_lossy(self.write(Buffer::no_color(), sources).as_slice()).into_owned()
    }

    /// Writes the message to standard error, in colour if that is a terminal and `NO_COLOR` is not set.
    pub fn print(&self, sources: &Sources) {
        let mut stderr = std::io::stderr();
        let is_coloured = stderr.is_terminal() && colours_are_wanted();
        let buffer = if is_coloured { Buffer::ansi() } else { Buffer::no_color() };
        // If standard error is closed, there is nowhere left to say so.
        let _ = stderr.write_all(self.write(buffer, sources).as_slice());
    }

    fn write(&self, mut buffer: Buffer, sources: &Sources) -> Buffer {
        let is_long = |label: &Label<FileId>| {
            let lines = sources.whole_lines(Span::new(label.file_id, label.range.clone()));
            lines.lines().any(|line| line.len() > MAX_LINE_SHOWN)
        };
        let display_style = if self.0.labels.iter().any(is_long) { DisplayStyle::Medium } else { DisplayStyle::Rich };
        term::emit_to_write_style(&mut buffer, &term::Config { display_style, ..Default::default() }, sources, &self.0)
            .expect("every label lies within its file");
        buffer
    }
}

/// Whether a terminal may get colours.
pub fn colours_are_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The candidate that `name` most likely misspells, if one is close. A tie goes to the first in the alphabet.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let lowercase = name.to_lowercase();
    let length = name.chars().count();
    // Allow one edit for every three letters, but do not treat one letter as a misspelling of every other letter.
    let max_edits = (length / 3).max(1).min(length.saturating_sub(1));
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && name.len().max(candidate.as_ref().len()) <= MAX_NAME_CHARS)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(edits, _)| *edits <= max_edits)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_its_places_and_remedy() {
        let mut sources = Sources::default();
        let file = sources.add("model.tl", "let w = 1\nlet y = w + x\n");
        let (cause, clash) = (Span::new(file, 4..5), Span::new(file, 22..23));
        let error = Diagnostic::error("a title").also(cause, "cause").at(clash, "clash").note("fact").help("fix");
        let expected = "\
error: a title
  ┌─ model.tl:2:13
  │
1 │ let w = 1
  │     - cause
2 │ let y = w + x
  │             ^ clash
  │
  = note: fact
  = help: fix

";
        assert_eq!(error.render(&sources), expected);
        assert_eq!(error.span(), Some(clash));
    }

    #[test]
    fn only_close_names_are_suggested() {
        let names = ["weights", "weight", "bias", "x"];
        assert_eq!(did_you_mean("wieght", names), Some("weight"));
        assert_eq!(did_you_mean("BIAS", names), Some("bias"));
        assert_eq!(did_you_mean("y", names), None);
        assert_eq!(did_you_mean("loss", names), None);
    }
}
