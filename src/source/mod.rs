//! The source map: a program's files, spans within them, and diagnostics about those spans.

mod diagnostic;

use std::ops::Range;

use codespan_reporting::files::{self, Files, SimpleFile};

pub use self::diagnostic::{Diagnostic, MAX_ERRORS, colours_are_wanted, did_you_mean};

/// One file in [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);

/// The bytes `start..end` of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
    /// Only the IR's spans have one.
    pub provenance: Provenance,
}

/// Which of the instructions that come from one place in the source is meant: that of which inlined call, and whether
/// it belongs to a backward pass. It is one word, since every instruction and every node of the tree has a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Provenance(u32);

impl Provenance {
    /// `call` is a position in the function's list of inlined calls.
    pub fn of_call(call: usize) -> Self {
        Self((call as u32 + 1) << 1)
    }

    pub fn call(self) -> Option<usize> {
        (self.0 as usize >> 1).checked_sub(1)
    }

    pub fn backward(self) -> Self {
        Self(self.0 | 1)
    }

    pub fn is_backward(self) -> bool {
        self.0 & 1 == 1
    }
}

impl Span {
    pub fn new(file: FileId, bytes: Range<usize>) -> Span {
        Span { file, start: bytes.start as u32, end: bytes.end as u32, provenance: Provenance::default() }
    }

    /// The smallest span that covers both, which are in one file.
    pub fn to(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end), ..self }
    }

    /// The same place in the source, whichever call it was reached through.
    pub fn place(self) -> Span {
        Span { provenance: Provenance::default(), ..self }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Every file of a program: the user's, and the modules of the standard library.
#[derive(Default)]
pub struct Sources {
    files: Vec<File>,
}

struct File {
    text: SimpleFile<String, String>,
    is_library: bool,
}

impl Sources {
    /// Adds text that the user wrote.
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        self.push(name.into(), text.into(), false)
    }

    /// Adds a module of the standard library.
    pub fn add_library(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        self.push(name.into(), text.into(), true)
    }

    fn push(&mut self, name: String, text: String, is_library: bool) -> FileId {
        self.files.push(File { text: SimpleFile::new(name, text), is_library });
        FileId(self.files.len() as u32 - 1)
    }

    fn file(&self, file: FileId) -> &File {
        &self.files[file.0 as usize]
    }

    pub fn name(&self, file: FileId) -> &str {
        self.file(file).text.name()
    }

    /// Every file that is not the library's.
    pub fn user_files(&self) -> impl Iterator<Item = FileId> {
        (0..self.files.len() as u32).map(FileId).filter(|file| !self.is_library(*file))
    }

    pub fn is_library(&self, file: FileId) -> bool {
        self.file(file).is_library
    }

    /// The whole text of a file.
    pub fn contents(&self, file: FileId) -> &str {
        self.file(file).text.source()
    }

    pub fn text(&self, span: Span) -> &str {
        &self.contents(span.file)[span.range()]
    }

    /// The text from the start of the first line of `span` to the end of its last.
    pub fn whole_lines(&self, span: Span) -> &str {
        let (text, Range { start, end }) = (self.contents(span.file), span.range());
        let start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        &text[start..text[end..].find('\n').map_or(text.len(), |newline| end + newline)]
    }

    /// Formats a span's file and line, as in `model.tl:12`.
    pub fn place(&self, span: Span) -> String {
        format!("{}:{}", self.name(span.file), self.line(span))
    }

    /// The line on which `span` starts, from 1.
    pub fn line(&self, span: Span) -> usize {
        self.line_index(span.file, span.start as usize).expect("a span lies within its file") + 1
    }
}

impl<'a> Files<'a> for Sources {
    type FileId = FileId;
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, file: FileId) -> Result<&'a str, files::Error> {
        Ok(self.name(file))
    }

    fn source(&'a self, file: FileId) -> Result<&'a str, files::Error> {
        Ok(self.contents(file))
    }

    fn line_index(&'a self, file: FileId, byte: usize) -> Result<usize, files::Error> {
        self.file(file).text.line_index((), byte)
    }

    fn line_range(&'a self, file: FileId, line: usize) -> Result<Range<usize>, files::Error> {
        self.file(file).text.line_range((), line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_files_are_told_from_the_users() {
        let mut sources = Sources::default();
        let (user, library) = (sources.add("a.tl", ""), sources.add_library("optim", ""));
        assert_eq!((sources.is_library(user), sources.is_library(library)), (false, true));
        assert_eq!(sources.name(library), "optim");
    }
}
