//! Entries from a standard input that is not a terminal.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use super::commands::code_in;
use crate::source::Diagnostic;
use crate::syntax::MAX_FILE_BYTES;
use crate::syntax::partial::{Draft, continues_statement};

/// How long a whole entry waits for a line that starts with `.` or `else`. Its writer may be waiting for the answer.
const PATIENCE: Duration = Duration::from_millis(20);
/// Asking the parser about each line of a longer entry would take quadratic time.
const MAX_PARSED_DRAFT_BYTES: usize = 4096;
const LINES_READ_AHEAD: usize = 256;

type Line = Result<Vec<u8>, Diagnostic>;

pub struct Pipe {
    lines: Receiver<Line>,
    /// Received, but not yet part of an entry.
    ahead: VecDeque<Line>,
}

impl Pipe {
    pub fn open() -> Self {
        let (sender, lines) = mpsc::sync_channel(LINES_READ_AHEAD);
        thread::spawn(move || std::iter::from_fn(|| read_line().transpose()).try_for_each(|line| sender.send(line)));
        Self { lines, ahead: VecDeque::new() }
    }

    /// `None` at the end of the input. An entry that the end cuts short is given as it is, for the parser to refuse.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>, Diagnostic> {
        let (mut entry, mut draft) = (Vec::new(), Draft::default());
        while let Some(bytes) = self.ahead.pop_front().or_else(|| self.lines.recv().ok()).transpose()? {
            let line = &*String::from_utf8_lossy(&bytes);
            let may_start_anew = draft.is_incomplete() && !line.starts_with(char::is_whitespace);
            if may_start_anew && entry.len() < MAX_PARSED_DRAFT_BYTES && draft.refuses(line) {
                self.ahead.push_front(Ok(bytes));
                break;
            }
            let is_command = draft.is_blank() && line.trim_start().starts_with(':');
            // Only the comments right above the code stay, since they may be a function's help.
            if draft.is_blank() && (is_command || line.trim().is_empty()) {
                (entry, draft) = Default::default();
                if !is_command {
                    continue;
                }
            }
            draft.add(if is_command { code_in(line) } else { line });
            entry.extend(bytes.iter().chain(b"\n"));
            let is_whole = if draft.is_blank() { is_command } else { !draft.is_incomplete() && !self.goes_on() };
            if is_whole || entry.len() > MAX_FILE_BYTES {
                break;
            }
        }
        Ok(Some(entry).filter(|entry| !entry.is_empty()))
    }

    /// Whether the next line that has code belongs to the entry above it.
    fn goes_on(&mut self) -> bool {
        let verdict =
            |line: &Line| line.as_ref().map_or(Some(false), |line| continues_statement(&String::from_utf8_lossy(line)));
        let mut known = self.ahead.iter().find_map(verdict);
        while known.is_none() && self.ahead.len() < LINES_READ_AHEAD {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else { break };
            known = verdict(&line);
            self.ahead.push_back(line);
        }
        known == Some(true)
    }
}

fn read_line() -> Result<Option<Vec<u8>>, Diagnostic> {
    let refusal = |reason: &str| Diagnostic::error(format!("cannot read the standard input: {reason}"));
    let mut line = Vec::new();
    match io::stdin().lock().take(MAX_FILE_BYTES as u64).read_until(b'\n', &mut line) {
        Ok(0) => Ok(None),
        Ok(MAX_FILE_BYTES) => Err(refusal("a line is too long to be code")),
        Ok(_) => Ok(Some(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_end().to_vec())),
        Err(cause) => Err(refusal(&cause.to_string())),
    }
}
