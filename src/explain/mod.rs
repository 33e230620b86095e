//! What a planned program will do, described by source line without running it.
//!
//! The runtime's dry run counts the program's jobs and estimates their times. [`charges`] gives each its line. Jobs
//! become [`notes`] on those lines, and the costly ones become [`findings`]. Both are rendered as [`text`] or as a web
//! [`page`], above a [`summary`].

pub mod charges;
mod copies;
mod findings;
mod memory;
mod notes;
mod page;
pub mod readable;
mod sites;
mod summary;
mod text;

use std::collections::BTreeSet;

use tl_runtime::dry_run::{Extent, Prediction};
use tl_runtime::{Machine, RunError};

use self::copies::Names;
use self::findings::Finding;
pub use self::memory::Model;
use self::notes::{Kind, Note, Notes};
use self::sites::Sites;
use crate::ir::Function;
use crate::passes::Lowered;
use crate::source::{Diagnostic, FileId, Sources};

const NAME_WIDTH: usize = 48;

pub struct Explanation<'a> {
    account: Account<'a>,
    /// The main file, and each other that has a note.
    files: BTreeSet<FileId>,
    findings: Vec<Finding>,
    notes: Notes,
    /// Sentences about the whole program.
    summary: Vec<String>,
}

/// A dry run's results, with what is needed to put them in the user's terms.
struct Account<'a> {
    model: Model<'a>,
    prediction: Prediction,
    sites: Sites<'a>,
    names: Names<'a>,
    sources: &'a Sources,
}

/// A line of source, with what happens there.
struct Line<'a> {
    number: usize,
    text: &'a str,
    notes: &'a [Note],
}

impl<'a> Explanation<'a> {
    /// `lowered` is the plan of `function`. It fails if that cannot fit in the machine's budget.
    pub fn new(
        function: &'a Function,
        lowered: &'a Lowered,
        machine: &'a Machine,
        main: FileId,
        sources: &'a Sources,
    ) -> Result<Self, Diagnostic> {
        let model = Model::new(function, lowered, machine, Extent::Whole);
        let prediction = model.predict()?;
        model.check_fit_of(&prediction)?;
        let (sites, names) = (Sites::new(function, &prediction.stats), function.names_of_copies(sources));
        let account = Account { model, prediction, sites, names, sources };
        let copies = copies::gather(&account);
        let (notes, findings) = (notes::by_line(&account, &copies), findings::costliest(&account, &copies));
        let files = notes.keys().map(|(file, _)| *file).chain([main]).collect();
        Ok(Self { summary: summary::sentences(&account)?, account, files, findings, notes })
    }

    /// What `tl run --report` would write, without times, and with whether that is `exact`.
    pub fn report(&self) -> String {
        let Account { prediction, model, .. } = &self.account;
        let mut report = prediction.report.to_json(&model.lowered.plan);
        report["exact"] = prediction.is_exact().into();
        format!("{report:#}\n")
    }

    /// Each copy, clone and wait, with its file and its line.
    pub fn traffic(&self) -> impl Iterator<Item = (FileId, usize, String)> {
        self.notes.iter().flat_map(|(&(file, line), notes)| {
            let traffic = notes.iter().filter(|note| note.kind != Kind::Kernel);
            traffic.map(move |Note { kind, text }| (file, line, format!("{} {text}", kind.name())))
        })
    }

    fn lines(&self, file: FileId) -> impl Iterator<Item = Line<'_>> {
        (1..).zip(self.account.sources.contents(file).lines()).map(move |(number, text)| Line {
            number,
            text,
            notes: self.notes.get(&(file, number)).map_or(&[], Vec::as_slice),
        })
    }
}

impl Account<'_> {
    fn uses_gpu(&self) -> bool {
        !self.model.lowered.plan.gpus.is_empty()
    }
}

/// A dry run fails in no other way.
fn interrupted(RunError { error, .. }: RunError) -> Diagnostic {
    Diagnostic::error(error.message)
}
