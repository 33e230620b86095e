//! A compile error as it propagates out of the evaluator.

use crate::source::{Diagnostic, MAX_ERRORS, Span, did_you_mean};

pub type Result<T> = std::result::Result<T, Error>;

/// More calls than this would bury the error itself.
const MAX_CALLS_SHOWN: usize = 6;

#[derive(Debug)]
pub struct Error {
    pub diagnostic: Diagnostic,
    pub cause: Cause,
    /// With [`Cause::NeedsConstant`], what to tell the user if a loop is unrolled because of this error.
    pub demand: Option<Box<Demand>>,
    /// The user's calls that the error has propagated through, innermost first.
    calls: Vec<Span>,
    /// The errors that were found by going on past this one. None of them has later ones of its own.
    later: Vec<Error>,
}

/// The code that forces a loop to be unrolled.
#[derive(Debug)]
pub struct Demand {
    pub span: Span,
    /// Completes the sentence "it is unrolled because".
    pub reason: String,
    /// What to write instead.
    pub fix: &'static str,
}

impl Demand {
    /// The code at `span` changes the length of a list or the keys of a record in `subject`.
    pub fn of_structure(span: Span, subject: &str) -> Self {
        let reason = format!("this changes a list's length or a record's keys in {subject}");
        let fix = "make a tensor of the full size before the loop and assign to its rows, as in `out[i] = x`";
        Self { span, reason, fix }
    }
}

/// The cause of an error, which tells an enclosing loop whether it can recover.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// An ordinary error, which may go away once the loop's variables have widened.
    Program,
    /// Something depends on the run-time value with this index. Unrolling a loop that defines that value may help.
    NeedsConstant(usize),
    /// It only follows from another error, so it is not shown.
    Reported,
    /// Nothing helps: a value or the nesting is past one of the compiler's limits.
    Limit,
    /// Nothing helps: the whole program is too large once it is unrolled.
    TooLarge,
    /// It is no error: the program is sure to have exited, so evaluation ends.
    Exit,
    /// The program is right, and the command line wrong.
    CommandLine(String),
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, cause: Cause::Program, demand: None, calls: Vec::new(), later: Vec::new() }
    }
}

impl Error {
    pub fn new(span: Span, title: impl Into<String>) -> Self {
        Diagnostic::error(title).at(span, "").into()
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub fn demanding(self, demand: Demand) -> Self {
        Self { demand: Some(Box::new(demand)), ..self }
    }

    /// Says what to write so that a loop need not be unrolled for this error.
    pub fn avoided_by(mut self, fix: &'static str) -> Self {
        self.demand.iter_mut().for_each(|demand| demand.fix = fix);
        self
    }

    pub fn also(self, span: Span, label: impl Into<String>) -> Self {
        Self { diagnostic: self.diagnostic.also(span, label), ..self }
    }

    pub fn note(self, text: impl Into<String>) -> Self {
        Self { diagnostic: self.diagnostic.note(text), ..self }
    }

    pub fn help(self, text: impl Into<String>) -> Self {
        Self { diagnostic: self.diagnostic.help(text), ..self }
    }

    pub fn help_if(self, text: Option<impl Into<String>>) -> Self {
        match text {
            Some(text) => self.help(text),
            None => self,
        }
    }

    /// Offers the candidate that `name` misspells, if there is one.
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        self.help_if(did_you_mean(name, candidates).map(|close| format!("did you mean `{}`?", close.as_ref())))
    }

    /// Adds the errors in `next`, but for those at a place that has one already, as a function's has in its second call.
    pub fn followed_by(mut self, mut next: Self) -> Self {
        let rest = std::mem::take(&mut next.later);
        for error in [next].into_iter().chain(rest).filter(|error| error.cause != Cause::Reported) {
            if self.shown().all(|known| known.span() != error.diagnostic.span()) && !self.is_full() {
                self.later.push(error);
            }
        }
        self
    }

    pub fn is_full(&self) -> bool {
        self.shown().count() >= MAX_ERRORS
    }

    /// This error's message and the later ones', unless they only follow from others.
    pub fn shown(&self) -> impl Iterator<Item = &Diagnostic> {
        [self]
            .into_iter()
            .chain(&self.later)
            .filter(|error| error.cause != Cause::Reported)
            .map(|error| &error.diagnostic)
    }

    /// Adds a link to the chain of calls and imports.
    pub fn came_through(mut self, call: Span, label: &str) -> Self {
        self.later = self.later.into_iter().map(|error| error.came_through(call, label)).collect();
        let is_shown = self.calls.contains(&call) || self.diagnostic.span() == Some(call);
        if is_shown || self.calls.len() == MAX_CALLS_SHOWN {
            return self;
        }
        self.calls.push(call);
        self.also(call, label)
    }
}
