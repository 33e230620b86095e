//! The text of documents, and positions in it. The protocol counts a line's characters in units of UTF-16.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use line_index::{LineCol, LineIndex, WideEncoding, WideLineCol};
use serde_json::{Value as Json, json};
use tl_formats::Disk;
use tl_runtime::Interrupt;
use tl_runtime::files::Files;

use super::protocol::{path_of, uri_of};
use crate::source::{Sources, Span};

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Document {
    pub uri: String,
    pub path: PathBuf,
    /// The same for every path to the file.
    pub identity: PathBuf,
    pub text: String,
    pub version: Option<i64>,
    lines: LineIndex,
}

/// What the editor has open at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// The one that was edited last comes first.
    pub documents: Vec<Arc<Document>>,
    pub root: Option<PathBuf>,
    /// It grows whenever a file on the disk may have changed.
    pub disk_version: u64,
    /// It is raised once there is a newer snapshot.
    pub interrupt: Interrupt,
}

pub fn identity(path: &Path) -> PathBuf {
    Disk::default().canonical_path(path)
}

impl Snapshot {
    pub fn open(&self, path: &Path) -> Option<&Arc<Document>> {
        let identity = identity(path);
        self.documents.iter().find(|document| document.identity == identity)
    }

    /// The editor's text if it has the file open, and otherwise the disk's.
    pub fn read(&self, path: &Path) -> Option<Arc<Document>> {
        self.open(path).cloned().or_else(|| {
            let (mut sources, disk) = (Sources::default(), Disk::default());
            let file = sources.read_from("", disk.open_source(path).ok()?).ok()?;
            Some(Arc::new(Document::on_disk(path, sources.contents(file))))
        })
    }
}

impl Document {
    pub fn new(uri: &str, text: &str, version: Option<i64>) -> Self {
        // An editor also ends a line at a lone carriage return.
        let lines =
            LineIndex::new(&Vec::from_iter(text.split("\r\n").map(|part| part.replace('\r', "\n"))).join("\r\n"));
        // Spaces in the mark's place keep the offsets.
        let blank = |rest| " ".repeat(BYTE_ORDER_MARK.len_utf8()) + rest;
        let (path, text) = (path_of(uri), text.strip_prefix(BYTE_ORDER_MARK).map_or_else(|| text.to_owned(), blank));
        Self { uri: uri.to_owned(), identity: identity(&path), path, text, version, lines }
    }

    pub fn on_disk(path: &Path, text: &str) -> Self {
        let has_detour = path.is_relative() || path.components().any(|part| part == Component::ParentDir);
        Self::new(&uri_of(&if has_detour { identity(path) } else { path.components().collect() }), text, None)
    }

    /// A position past the end of its line or of the text means that end.
    pub fn offset(&self, position: &Json) -> u32 {
        let [line, col] = ["line", "character"].map(|key| position[key].as_u64().unwrap_or(0).min(1 << 30) as u32);
        let Some(whole) = self.lines.line(line) else { return self.text.len() as u32 };
        let col = self.lines.to_utf8(WideEncoding::Utf16, WideLineCol { line, col }).map_or(col, |found| found.col);
        let (start, length) = (usize::from(whole.start()), self.text[whole].trim_end_matches(['\r', '\n']).len());
        self.text.floor_char_boundary(start + length.min(col as usize)) as u32
    }

    /// The line and the character of an offset.
    pub fn coordinates(&self, offset: u32) -> [u32; 2] {
        let narrow = self.lines.try_line_col(offset.into()).unwrap_or(LineCol { line: 0, col: 0 });
        [narrow.line, self.lines.to_wide(WideEncoding::Utf16, narrow).map_or(narrow.col, |wide| wide.col)]
    }

    pub fn position(&self, offset: u32) -> Json {
        let [line, character] = self.coordinates(offset);
        json!({"line": line, "character": character})
    }

    pub fn range(&self, span: Span) -> Json {
        json!({"start": self.position(span.start), "end": self.position(span.end)})
    }

    pub fn location(&self, span: Span) -> Json {
        json!({"uri": self.uri, "range": self.range(span)})
    }
}
