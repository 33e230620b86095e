//! Everything that a plan does on the host and that is not a kernel: numbers, strings, checks, output and files.
//!
//! The compiler folds constants with [`evaluate`], which is also what [`Host::run`] calls, so a number is the same
//! whenever it is computed.

mod arithmetic;
mod closeness;
mod environment;
mod evaluate;
mod indexing;
mod op;
mod progress;
mod read_log;
mod table;

use std::io::{ErrorKind, Write};

use smallvec::smallvec;
use tl_kernels::DType;

pub use arithmetic::{BinaryOp, UnaryOp};
pub use environment::{Environment, check_interrupt};
pub use evaluate::{evaluate, result_kind};
pub use op::{Effect, HostOp, LogOp, Progress};
pub use table::Table;

use self::progress::Bars;
use self::read_log::ReadLog;
use crate::executor::RunError;
use crate::files::{self, Tokenizer};
use crate::value::{HostError, HostResults, HostTensor, HostValue, show};

/// What host operations share during one run.
pub struct Host {
    output: Box<dyn Write>,
    bars: Bars,
    pub(crate) environment: Environment,
    log: ReadLog,
    pub(crate) rng: RngState,
    effects: Effects,
    pub(crate) last_effects: Effects,
    /// How many of the run's first prints are not shown.
    pub(crate) skipped_prints: u64,
}

/// What a run has done that cannot be taken back.
#[derive(Clone, Copy, Default)]
pub struct Effects {
    pub prints: u64,
    pub has_saved: bool,
}

/// The state of the counter-based random generator. Each random call is keyed by both numbers.
#[derive(Clone, Copy, Default)]
pub struct RngState {
    pub seed: i64,
    /// How many random calls were made since seeding.
    pub calls: i64,
}

impl Host {
    /// `print` writes to `output`.
    pub fn new(output: Box<dyn Write>, environment: Environment) -> Self {
        let (log, rng, effects, last_effects) = Default::default();
        Self { output, bars: Bars::new(), environment, log, rng, effects, last_effects, skipped_prints: 0 }
    }

    pub fn seed(&mut self, seed: i64) {
        self.rng = RngState { seed, calls: 0 };
    }

    /// Clears what an error has left unfinished. If a mapped file has changed, that becomes the run's error, since
    /// neither its results nor another error can be trusted.
    pub(crate) fn end_run<T>(&mut self, outcome: Result<T, RunError>) -> Result<T, RunError> {
        self.bars.end_all();
        (self.last_effects, self.skipped_prints) = (std::mem::take(&mut self.effects), 0);
        self.log = ReadLog::default();
        match self.environment.files.end_run() {
            Ok(()) => outcome,
            Err(error) => Err(RunError { error, origin: outcome.err().and_then(|failure| failure.origin) }),
        }
    }

    /// Runs `op`. [`HostOp`] lists the operands and results of each.
    pub fn run(&mut self, op: &HostOp, operands: &[HostValue]) -> Result<HostResults, HostError> {
        match (op, operands) {
            (HostOp::Print, _) => self.print(operands).map(|()| smallvec![]),
            (HostOp::Progress(event), _) => {
                match (event, operands) {
                    (Progress::Start, &[HostValue::Int(iterations)]) => self.bars.start(iterations),
                    (Progress::Advance, &[HostValue::Int(done)]) => self.bars.advance(done),
                    _ => self.bars.end(),
                }
                Ok(smallvec![])
            }
            (HostOp::Require(message), [HostValue::Bool(holds), values @ ..]) => match holds {
                true => Ok(smallvec![]),
                false => Err(HostError::new(show::fill(message, values))),
            },
            (HostOp::Seed, [HostValue::Int(seed)]) => {
                self.seed(*seed);
                Ok(smallvec![])
            }
            (HostOp::RestoreRng, &[HostValue::Int(seed), HostValue::Int(calls)]) => {
                self.rng = RngState { seed, calls };
                Ok(smallvec![])
            }
            (HostOp::AdvanceRng, []) => {
                self.rng.calls += 1;
                Ok(smallvec![HostValue::Int(self.rng.seed), HostValue::Int(self.rng.calls - 1)])
            }
            (HostOp::PeekRng(others), []) => {
                Ok(smallvec![HostValue::Int(self.rng.seed), HostValue::Int(self.rng.calls + others)])
            }
            (HostOp::AssertClose(label), [a, b, HostValue::Float(rtol), HostValue::Float(atol)]) => {
                closeness::assert_close(label, [a, b], *rtol, *atol).map(|()| smallvec![])
            }
            (HostOp::Load(load), [HostValue::Str(path), sizes @ ..]) => self.environment.files.load(path, load, sizes),
            (HostOp::Exists, [HostValue::Str(path)]) => {
                Ok(smallvec![HostValue::Bool(self.environment.files.exists(path)?)])
            }
            (HostOp::Log(op), _) => self.run_on_log(op, operands),
            (HostOp::Save(names), [HostValue::Str(path), values @ ..]) => {
                self.effects.has_saved = true;
                files::save(&*self.environment.files, path, names, values).map(|()| smallvec![])
            }
            (HostOp::Utf8, [HostValue::Str(text)]) => Ok(vector(DType::U8, text.as_bytes().to_vec())),
            (HostOp::Encode(tokenizer), [HostValue::Str(text)]) => encode(tokenizer, text),
            _ => Ok(smallvec![evaluate(op, operands)?]),
        }
    }

    fn print(&mut self, pieces: &[HostValue]) -> Result<(), HostError> {
        self.effects.prints += 1;
        if self.effects.prints <= self.skipped_prints {
            return Ok(());
        }
        let text = show::joined(pieces)?;
        self.environment.files.check_unchanged()?;
        let written =
            self.bars.around(&text, || self.output.write_all(text.as_bytes()).and_then(|()| self.output.flush()));
        written.map_err(|error| HostError {
            output_closed: error.kind() == ErrorKind::BrokenPipe,
            ..HostError::new(format!("cannot print: {error}"))
        })
    }
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Result<HostResults, HostError> {
    let ids = tokenizer.inner.encode(text)?;
    Ok(vector(DType::I64, ids.iter().flat_map(|&id| i64::from(id).to_le_bytes()).collect()))
}

/// The length of a 1-d tensor, and the tensor.
fn vector(dtype: DType, bytes: Vec<u8>) -> HostResults {
    let length = bytes.len() / dtype.bytes();
    let tensor = HostTensor { dtype, shape: vec![length], bytes: bytes.into() };
    smallvec![HostValue::Int(length as i64), HostValue::Tensor(tensor)]
}
