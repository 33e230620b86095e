//! `tl test`.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use clap::Args;
use indexmap::IndexMap;
use tl_formats::Disk;
use tl_kernels::DType;
use tl_runtime::value::Kind;

use super::flags::Flags;
use super::output::{last_panic, notify, print};
use super::paths::programs_in;
use crate::driver::Session;
use crate::elaborate::{Ending, TEST_PREFIX};
use crate::library::{self, Context, Value};
use crate::source::{Diagnostic, Sources};
use crate::syntax::parse_recovering;
use crate::syntax::tree::{Block, Expr, ExprKind, Function, Name, Pattern, Statement, StatementKind};

/// Run each function whose name starts with `test_`
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl test train.tl                 run the tests in one file
  tl test . --filter loss          run this folder's with `loss` in their names
  tl test train.tl --device cuda   run them on the GPU")]
pub struct Test {
    /// Files, and folders to search for `.tl` files
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(short = 'k', long, value_name = "TEXT")]
    filter: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

/// A test's name, and the error that keeps it from running, if it has one.
type Found = (Name, Option<Diagnostic>);

impl Test {
    pub fn execute(&self) -> Result<ExitCode, Diagnostic> {
        let mut tally = Tally::default();
        for named in &self.paths {
            for path in programs_in(named) {
                match path {
                    Ok(path) => self.run_file(&path, path == *named, &mut tally)?,
                    Err(problem) => tally.add(&named.display().to_string(), Err(problem), &Sources::default())?,
                }
            }
        }
        let Tally { passed, failed } = tally;
        if passed + failed == 0 {
            let filtered = self.filter.as_ref().map(|text| format!(" with `{text}` in its name")).unwrap_or_default();
            let help = format!(
                "a test is a function without parameters, as in `fn {TEST_PREFIX}sum() {{ assert(1 + 1 == 2) }}`"
            );
            Diagnostic::error(format!("there is no test{filtered}")).help(help).print(&Sources::default());
        }
        print(&format!("{passed} passed, {failed} failed\n"))?;
        Ok(if passed > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// A file without tests is not run. If it was only found in a folder, its errors are not reported either.
    fn run_file(&self, path: &Path, is_named: bool, tally: &mut Tally) -> Result<(), Diagnostic> {
        let (mut sources, title) = (Sources::default(), path.display().to_string());
        let file = match sources.read(path) {
            Ok(file) => file,
            Err(problem) => return tally.add(&title, Err(problem), &sources),
        };
        let (tree, errors) = parse_recovering(&sources, file);
        if let Some(problem) = errors.into_iter().next() {
            let matters = is_named || sources.contents(file).contains(TEST_PREFIX);
            return if matters { tally.add(&title, Err(problem), &sources) } else { Ok(()) };
        }
        let tests = self.select(&tree);
        if tests.is_empty() {
            return Ok(());
        }
        let mut machine = self.flags.machine(Rc::<Disk>::default().environment());
        let settings = self.flags.settings(&mut machine);
        let mut session = Session::new(machine, settings, notify);
        session.sources = sources;
        if let Err(problem) = guarded(&mut session, |session| session.enter(file, Ending::Unused).map(drop)) {
            tally.failed += tests.len() - 1;
            return tally.add(&format!("{title}, before its tests"), Err(problem), &session.sources);
        }
        // Each test gets the same random numbers, whichever others run.
        let rng = session.machine.rng();
        for (test, problem) in tests {
            session.machine.restore_rng(rng);
            let outcome = problem.map_or_else(|| run_test(&mut session, &test), Err);
            tally.add(&format!("{title}: {}", test.text), outcome, &session.sources)?;
        }
        Ok(())
    }

    fn select(&self, tree: &Block) -> Vec<Found> {
        let mut tests = IndexMap::<Rc<str>, Found>::new();
        for (name, function) in tree.statements.iter().filter_map(named_function) {
            if !name.text.starts_with(TEST_PREFIX) || self.filter.as_ref().is_some_and(|text| !name.text.contains(text))
            {
                continue;
            }
            let problem = match (tests.get(&name.text), function.required_parameter()) {
                (Some((first, _)), _) => {
                    let title = format!("two tests are named `{}`, so the first would never run", name.text);
                    Some(Diagnostic::error(title).at(name.span, "again here").also(first.span, "first here"))
                }
                (_, Some(parameter)) => {
                    let help = format!("give it a default, or do not start the function's name with `{TEST_PREFIX}`");
                    Some(Diagnostic::error("a test takes no arguments").at(parameter.name.span, "").help(help))
                }
                (None, None) => None,
            };
            tests.insert(name.text.clone(), (name.clone(), problem));
        }
        tests.into_values().collect()
    }
}

fn named_function(statement: &Statement) -> Option<(&Name, &Function)> {
    match &statement.kind {
        StatementKind::Function { name, function }
        | StatementKind::Let {
            pattern: Pattern::Bind(name),
            value: Expr { kind: ExprKind::Function(function), .. },
            ..
        } => Some((name, function)),
        _ => None,
    }
}

fn run_test(session: &mut Session, test: &Name) -> Result<(), Diagnostic> {
    let call = session.sources.add("<test>", format!("{}()", test.text));
    let outcome = guarded(session, |session| match session.enter(call, Ending::Answer(verdict))?.answer {
        Value::Bool(false) => Err(Diagnostic::error("the test gave `false`")),
        _ => Ok(()),
    });
    outcome.map_err(|problem| match problem.without_labels_in(call) {
        problem if problem.span().is_none() => problem.at(test.span, ""),
        problem => problem,
    })
}

/// A test that ends in a comparison means it as a check. Any other result is dropped.
fn verdict(cx: &mut Context, result: Value) -> library::Result<Value> {
    let is_bool = result.kind() == Some(Kind::Bool) || result.as_tensor().is_some_and(|it| it.dtype == DType::Bool);
    if is_bool { cx.expect_condition(&result, "a test's result") } else { Ok(Value::None) }
}

/// Makes a failure of an `exit` or of a bug in tl, so that the other tests still run.
fn guarded(session: &mut Session, work: impl FnOnce(&mut Session) -> Result<(), Diagnostic>) -> Result<(), Diagnostic> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(session))).unwrap_or_else(|_| Err(last_panic()));
    session.machine.release_unused();
    match session.machine.take_exit_status() {
        Some(status) => Err(Diagnostic::error(format!("`exit({status})` was called"))),
        None => outcome,
    }
}

impl Tally {
    fn add(&mut self, title: &str, outcome: Result<(), Diagnostic>, sources: &Sources) -> Result<(), Diagnostic> {
        *(if outcome.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
        print(&outcome.map_or_else(
            |problem| format!("FAIL {title}\n{}", problem.render(sources)),
            |()| format!("ok   {title}\n"),
        ))
    }
}
