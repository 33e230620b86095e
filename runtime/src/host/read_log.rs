//! What a forward pass has read from files and the clock.
//!
//! A backward pass computes the blocks of branches and loops again, and by then their files may hold something else.
//! So each read in such a block is logged, and a block that runs again starts from the position where it first did.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::smallvec;

use super::{Host, HostOp, LogOp};
use crate::value::{HostError, HostResults, HostValue};

#[derive(Default)]
pub(super) struct ReadLog {
    entries: Vec<Entry>,
    /// Of the next read. It is before the end while a block runs again.
    position: usize,
    /// The position of each read's latest entry.
    latest: HashMap<Arc<HostOp>, usize>,
}

struct Entry {
    read: Arc<HostOp>,
    operands: Vec<HostValue>,
    /// A failure is reported only if the program uses the results, as it is without the log.
    results: Result<HostResults, HostError>,
}

impl Host {
    pub(super) fn run_on_log(&mut self, op: &LogOp, operands: &[HostValue]) -> Result<HostResults, HostError> {
        let position = HostValue::Int(self.log.position as i64);
        match (op, operands) {
            (LogOp::Record(read), _) => return self.record(read, operands).map(|()| smallvec![position]),
            (LogOp::Results, &[HostValue::Int(entry)]) => return self.log.entries[entry as usize].results.clone(),
            (LogOp::Position, []) => return Ok(smallvec![position]),
            (LogOp::Seek, &[HostValue::Int(position)]) => self.log.position = position as usize,
            (LogOp::Clear, []) => self.log = ReadLog::default(),
            _ => unreachable!("autodiff gives `{op}` other operands"),
        }
        Ok(smallvec![])
    }

    fn record(&mut self, read: &Arc<HostOp>, operands: &[HostValue]) -> Result<(), HostError> {
        match self.log.entries.get(self.log.position) {
            Some(entry) if entry.read == *read && entry.operands == operands => {}
            Some(_) => {
                let error = HostError::new("the backward pass reads other files than the forward pass did");
                return Err(error.with_help("inside `grad`, do not choose what to load by what `timeit` gives"));
            }
            None => {
                let results = self.run(read, operands);
                self.log.push(Entry { read: read.clone(), operands: operands.to_vec(), results });
            }
        }
        self.log.position += 1;
        Ok(())
    }
}

impl ReadLog {
    /// A loop that loads the same tensor on each iteration keeps only one copy of it.
    fn push(&mut self, mut entry: Entry) {
        let latest = self.latest.insert(entry.read.clone(), self.entries.len());
        if let (Some(Ok(earlier)), Ok(results)) = (latest.map(|at| &self.entries[at].results), &mut entry.results)
            && let (Some(HostValue::Tensor(earlier)), Some(HostValue::Tensor(tensor))) =
                (earlier.last(), results.last_mut())
            // Mapped bytes take no memory, and comparing them would read them all.
            && !(earlier.bytes.is_mapped() || tensor.bytes.is_mapped())
            && earlier.bytes == tensor.bytes
        {
            tensor.bytes = earlier.bytes.clone();
        }
        self.entries.push(entry);
    }
}
