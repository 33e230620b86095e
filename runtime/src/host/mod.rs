//! Everything that a plan does on the host and that is not a kernel: numbers, strings, checks, output and files.
//!
//! The compiler folds constants with [`evaluate`], which is also what [`Host::run`] calls, so a number is the same
//! whenever it is computed.

/// Declares operations together with their names.
macro_rules! named_operations {
    ($(#[$about:meta])* $operations:ident { $($(#[$note:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $operations {
            $($(#[$note])* $variant,)*
        }

        impl $operations {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

mod arithmetic;
mod characters;
mod closeness;
mod environment;
mod evaluate;
mod indexing;
mod input;
mod lists;
mod op;
mod progress;
mod read_log;
mod resample;
mod table;
mod text;
mod tokens;

use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::time::Instant;

use smallvec::smallvec;
use tl_kernels::DType;

pub use arithmetic::{BinaryOp, UnaryOp};
pub use environment::{Environment, check_interrupt};
pub use evaluate::{evaluate, result_kind};
pub use input::ReadLine;
pub use lists::ListOp;
pub use op::{Effect, HostOp, LogOp, OutputStream, Progress};
pub use table::Table;
pub use text::{TextOp, without_separators};

use self::characters::Indexes;
use self::input::Input;
use self::progress::Bars;
use self::read_log::ReadLog;
use self::tokens::Batch;
use crate::executor::RunError;
use crate::files::{self, Chart, ToEncode};
use crate::value::{HostError, HostResults, HostTensor, HostValue, show};

/// The path that stands for standard input.
pub const STANDARD_INPUT: &str = "-";

/// What `now` counts from.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// What host operations share during one run.
pub struct Host {
    output: Box<dyn Write>,
    pub(crate) error_output: Box<dyn Write>,
    input: Input,
    bars: Bars,
    indexes: Indexes,
    pub(crate) threads: usize,
    /// What the last run gave to `exit`, if it got that far.
    pub(crate) exit_status: Option<u8>,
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
    /// Whether it has saved, read standard input or exited.
    pub is_irreversible: bool,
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
        Self {
            output,
            error_output: Box::new(io::stderr()),
            input: Input::default(),
            bars: Bars::new(),
            indexes: Indexes::default(),
            threads: 1,
            exit_status: None,
            environment,
            log: ReadLog::default(),
            rng: RngState::default(),
            effects: Effects::default(),
            last_effects: Effects::default(),
            skipped_prints: 0,
        }
    }

    pub(crate) fn set_input(&mut self, read_line: ReadLine) {
        self.input = Input::new(read_line);
    }

    pub fn seed(&mut self, seed: i64) {
        self.rng = RngState { seed, calls: 0 };
    }

    /// Clears what an error has left unfinished. If a mapped file has changed, that becomes the run's error, since
    /// neither its results nor another error can be trusted.
    pub(crate) fn end_run<T>(&mut self, outcome: Result<T, RunError>) -> Result<T, RunError> {
        self.bars.end_all();
        (self.last_effects, self.skipped_prints) = (std::mem::take(&mut self.effects), 0);
        (self.log, self.indexes) = Default::default();
        match self.environment.files.end_run() {
            Ok(()) => outcome,
            Err(error) => Err(RunError { error, origin: outcome.err().and_then(|failure| failure.origin) }),
        }
    }

    /// Runs `op`. [`HostOp`] lists the operands and results of each.
    pub fn run(&mut self, op: &HostOp, operands: &[HostValue]) -> Result<HostResults, HostError> {
        match (op, operands) {
            (HostOp::Print(stream), _) => self.print(*stream, operands).map(|()| smallvec![]),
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
            (HostOp::Log(op), _) => self.run_on_log(op, operands),
            (HostOp::Now, []) => Ok(smallvec![HostValue::Float(EPOCH.elapsed().as_secs_f64())]),
            (HostOp::Exit, &[HostValue::Int(status)]) => {
                (self.exit_status, self.effects.is_irreversible) = (Some(status as u8), true);
                Err(HostError::exited(status as u8))
            }
            (HostOp::Resample, &[HostValue::Tensor(ref signal), HostValue::Int(from), HostValue::Int(to)]) => {
                Ok(smallvec![HostValue::Tensor(resample::resample(signal, [from, to], &self.environment.interrupt)?)])
            }
            (HostOp::Text(text_op), _) => {
                let result = text_op.apply(operands, &mut self.indexes)?;
                Ok(smallvec![result.ok_or_else(|| evaluate::does_not_apply(op, operands))?])
            }
            (HostOp::Unique, [HostValue::Strings(items)]) => lists::unique(items),
            (HostOp::Utf8, [HostValue::Str(text)]) => Ok(utf8(text)),
            (HostOp::Encode(_) | HostOp::EncodeBatch(_), _) => self.encode(op, operands),
            _ if op.uses_files() => self.run_on_files(op, operands),
            _ => Ok(smallvec![evaluate(op, operands)?]),
        }
    }

    fn run_on_files(&mut self, op: &HostOp, operands: &[HostValue]) -> Result<HostResults, HostError> {
        use HostValue::{Bool, Int, Str, Strings};
        let files = &*self.environment.files;
        let reads_input = matches!((op, operands), (HostOp::Lines, [Str(path)]) if **path == *STANDARD_INPUT);
        self.effects.is_irreversible |= reads_input || matches!(op, HostOp::Save(_) | HostOp::Plot(_) | HostOp::Input);
        Ok(match (op, operands) {
            (HostOp::Load(load), [Str(path), sizes @ ..]) => files.load(path, load, sizes)?,
            (HostOp::ParseJson(load), [Str(text), sizes @ ..]) => files.parse_json(text, load, sizes)?,
            (HostOp::Exists, [Str(path)]) => smallvec![Bool(files.exists(path)?)],
            (HostOp::Glob, [Str(pattern)]) => smallvec![Strings(files.glob(pattern)?)],
            (HostOp::Lines, _) if reads_input => smallvec![Strings(self.input.take(usize::MAX)?)],
            (HostOp::Lines, [Str(path)]) => smallvec![Strings(files.lines(path)?)],
            (HostOp::InputBound, []) => smallvec![Int(i64::MAX)],
            (HostOp::Input, &[Int(count)]) => smallvec![Strings(self.input.take(count as usize)?)],
            (HostOp::CheckUnsaved, [Str(path)]) => files.check_unsaved(path).map(|()| smallvec![])?,
            (HostOp::Save(save), [Str(path), leaves @ ..]) => {
                files::save(files, path, save, leaves).map(|()| smallvec![])?
            }
            (HostOp::Plot(names), [Str(path), rest @ ..]) => {
                files.plot(path, &Chart::new(names, rest)).map(|()| smallvec![])?
            }
            _ => return Err(evaluate::does_not_apply(op, operands)),
        })
    }

    fn encode(&self, op: &HostOp, operands: &[HostValue]) -> Result<HostResults, HostError> {
        use HostValue::{Bool, Int, Str, Strings};
        match (op, operands) {
            (HostOp::Encode(tokenizer), [Bool(adds), Str(text), pair @ ..]) => {
                let pair = if let [Str(pair)] = pair { Some(&**pair) } else { None };
                tokens::encode(tokenizer, ToEncode { text, pair, adds_special_tokens: *adds, max_length: usize::MAX })
            }
            (HostOp::EncodeBatch(tokenizer), [Int(max_length), Strings(texts), pairs @ ..]) => {
                let pairs = if let [Strings(pairs)] = pairs { Some(pairs) } else { None };
                let batch = Batch { texts, pairs, max_length: *max_length as usize };
                batch.encode(tokenizer, self.threads, &self.environment.interrupt)
            }
            _ => Err(evaluate::does_not_apply(op, operands)),
        }
    }

    fn print(&mut self, stream: OutputStream, pieces: &[HostValue]) -> Result<(), HostError> {
        self.effects.prints += 1;
        if self.effects.prints <= self.skipped_prints {
            return Ok(());
        }
        let text = show::joined(pieces)?;
        self.environment.files.check_unchanged()?;
        let output = if stream == OutputStream::Stdout { &mut self.output } else { &mut self.error_output };
        let written = self.bars.around(&text, || output.write_all(text.as_bytes()).and_then(|()| output.flush()));
        written.map_err(|error| HostError {
            output_closed: error.kind() == ErrorKind::BrokenPipe,
            ..HostError::new(format!("cannot print: {error}"))
        })
    }
}

fn utf8(text: &str) -> HostResults {
    let tensor = HostTensor { dtype: DType::U8, shape: vec![text.len()], bytes: text.as_bytes().to_vec().into() };
    smallvec![HostValue::Int(text.len() as i64), HostValue::Tensor(tensor)]
}
