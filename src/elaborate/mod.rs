//! Elaboration: turns a syntax tree into IR by partial evaluation.
//!
//! The evaluator runs as much of the program as it can at compile time. It folds constants, inlines calls, and replaces
//! lists, records and closures by their parts. Whatever depends on a run-time value becomes IR. `library` holds the
//! values and their operations. This module has assignments (`variables`), calls, types and control flow: `flow` for
//! branches and jumps, `loops` and `fixed_point` for loops, and `widen` for the type of a value at a join.

mod assign;
mod calls;
mod complex_calls;
mod comprehensions;
mod expressions;
mod fixed_point;
mod flow;
mod imports;
mod limits;
mod loop_memo;
mod loops;
mod lost_updates;
mod names;
mod observe;
mod recovery;
mod session;
mod slow_ranges;
mod statements;
mod types;
mod variables;
mod widen;

use std::rc::Weak;

use tl_runtime::Environment;
use tl_runtime::device::DeviceId;

use crate::stack::with_stack;
pub use observe::{Observed, TEST_PREFIX, observe};
pub use session::{
    CallForm, Ending, Extent, Layout, Parameter, SessionState, Signature, Structure, TensorParameter, Vjp,
};

use crate::ir;
use crate::library::{Cause, CommandLine, Context, Error, Home, Scope, Site, Time};
use crate::source::Diagnostic;
use crate::source::{FileId, Sources, Span};

pub struct Options {
    /// The device that unplaced tensors are taken to be on.
    pub default_device: DeviceId,
    /// The command line's `name=value` pairs, which `arg` reads.
    pub arguments: Vec<(String, String)>,
    pub environment: Environment,
    /// Whether to go on past an error, to find the others.
    pub recovers: bool,
}

pub struct Elaborated {
    pub function: ir::Function,
    pub warnings: Vec<Diagnostic>,
}

pub enum Failure {
    Program(Vec<Diagnostic>),
    /// A `name=value` that the program does not ask for, or that has the wrong type.
    CommandLine(String),
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Program(vec![diagnostic])
    }
}

/// Parses and elaborates `file` and what it imports.
pub fn elaborate(sources: &mut Sources, file: FileId, options: &Options) -> std::result::Result<Elaborated, Failure> {
    let (mut evaluator, start) = (Evaluator::of_program(sources, file, options), Span::new(file, 0..0));
    let result = with_stack(|| evaluator.run_file(file));
    match evaluator.report_slow_ranges(result) {
        Err(Error { cause: Cause::CommandLine(message), .. }) => Err(Failure::CommandLine(message)),
        Err(error) if error.cause != Cause::Exit => Err(Failure::Program(error.shown().cloned().collect())),
        // A program that has exited may not have got to its `arg`s.
        outcome => match evaluator.cx.command_line.unused(|_| outcome.is_err()) {
            Some(message) => Err(Failure::CommandLine(message)),
            None => Ok(Elaborated { function: evaluator.cx.builder.finish(start), warnings: evaluator.cx.warnings }),
        },
    }
}

struct Evaluator<'a> {
    cx: Context,
    sources: &'a mut Sources,
    frame: Frame,
    variables: variables::Variables,
    /// The branches that are still open because their other sides have jumped away, outermost first.
    open_branches: Vec<flow::OpenBranch>,
    loop_memo: loop_memo::LoopMemo,
    files: imports::ParsedFiles,
    library: names::Library,
    meter: limits::Meter,
    slow_ranges: Vec<slow_ranges::UnrolledRange>,
    /// Whether a block goes on past an error. None does while a loop's body is evaluated speculatively.
    recovers: bool,
    /// The scopes of the closures, if they are to be freed afterwards.
    captured: Option<Vec<Weak<Scope>>>,
}

/// The function, or file, that is being evaluated.
#[derive(Default)]
struct Frame {
    is_library: bool,
    /// How many calls are under way.
    calls: usize,
    /// The placement of the result, if the function has an annotation.
    result_home: Option<Home>,
    /// The loops under way, outermost first, each with the time at which it started.
    loops: Vec<(Span, Time)>,
    /// How many of those loops show a progress bar.
    bars: usize,
    /// This is `Some` while a loop's body is evaluated speculatively, and then holds the first error in the body.
    speculation: Option<Option<Error>>,
}

impl<'a> Evaluator<'a> {
    fn new(sources: &'a mut Sources, cx: Context) -> Self {
        Self {
            cx,
            sources,
            frame: Frame::default(),
            variables: variables::Variables::default(),
            open_branches: Vec::new(),
            loop_memo: loop_memo::LoopMemo::default(),
            files: imports::ParsedFiles::default(),
            library: names::Library::new(),
            meter: limits::Meter::default(),
            slow_ranges: Vec::new(),
            recovers: false,
            captured: None,
        }
    }

    fn of_program(sources: &'a mut Sources, file: FileId, options: &Options) -> Self {
        let command_line = CommandLine::new(options.arguments.clone());
        let mut cx =
            Context::new(Span::new(file, 0..0), options.default_device, command_line, options.environment.clone());
        cx.main_file = Some(file);
        Self { recovers: options.recovers, ..Self::new(sources, cx) }
    }

    /// Returns the context, with its site set to `span`. Inside the library, the site remains the user's call.
    fn at(&mut self, span: Span, operation: &'static str) -> &mut Context {
        if !self.frame.is_library {
            self.cx.site = Site { span, operation };
        }
        &mut self.cx
    }

    /// As [`Self::at`], for work whose errors do not name an operation.
    fn here(&mut self, span: Span) -> &mut Context {
        self.at(span, self.cx.site.operation)
    }
}
