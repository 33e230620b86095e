//! Standard input, a line at a time.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use crate::files::split_lines;
use crate::value::{HostError, MAX_STRING_BYTES, Strings, StringsBuilder};

/// Adds the next line to a buffer, with its end. At the end of the input it adds nothing.
pub type ReadLine = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<()>>;

pub(super) struct Input {
    read_line: ReadLine,
    /// Lines that were read and not yet asked for. One read gives several if they end in lone carriage returns.
    pending: VecDeque<Arc<str>>,
    /// How many lines have been read.
    count: usize,
}

/// The process's own.
impl Default for Input {
    fn default() -> Self {
        Self::new(Box::new(|line| {
            io::stdin().lock().take(MAX_STRING_BYTES as u64 + 1).read_until(b'\n', line).map(drop)
        }))
    }
}

impl Input {
    pub fn new(read_line: ReadLine) -> Self {
        Self { read_line, pending: VecDeque::new(), count: 0 }
    }

    /// Waits for this many lines. It gives fewer only at the end of the input.
    pub fn take(&mut self, count: usize) -> Result<Strings, HostError> {
        let mut lines = StringsBuilder::default();
        for _ in 0..count {
            if self.pending.is_empty() {
                self.read()?;
            }
            let Some(line) = self.pending.pop_front() else { break };
            lines.push(line)?;
        }
        Ok(lines.finish())
    }

    fn read(&mut self) -> Result<(), HostError> {
        let refusal = |reason: &str| HostError::new(format!("cannot read the standard input: {reason}"));
        let (mut bytes, number) = (Vec::new(), self.count + 1);
        (self.read_line)(&mut bytes).map_err(|error| refusal(&error.to_string()))?;
        if bytes.len() > MAX_STRING_BYTES {
            let reason = format!("line {number} is longer than {} MiB", MAX_STRING_BYTES >> 20);
            return Err(refusal(&reason).with_help("break it into shorter lines"));
        }
        let text = str::from_utf8(&bytes).map_err(|_| {
            refusal(&format!("line {number} is not UTF-8 text")).with_help("convert it, as with `iconv -t UTF-8`")
        })?;
        let text = text.strip_prefix('\u{feff}').filter(|_| number == 1).unwrap_or(text);
        self.pending.extend(split_lines(text).map(Arc::from));
        self.count += self.pending.len();
        Ok(())
    }
}
