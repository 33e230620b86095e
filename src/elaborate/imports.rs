//! Running a file: the program's own, or one that it imports.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::flow::Evaluated;
use super::lost_updates::Reads;
use super::names::name_hint;
use super::{Evaluator, Frame};
use crate::library::{Builtin, Builtins, Cause, Error, MODULES, Result, Scope, Time, Value};
use crate::source::{Diagnostic, FileId, Span};
use crate::syntax::{self, tree::Block, tree::Name, unreadable};

const MAX_IMPORT_DEPTH: usize = 200;

/// The user's files that have been parsed.
#[derive(Default)]
pub struct ParsedFiles {
    /// By their canonical paths.
    ids: HashMap<PathBuf, FileId>,
    trees: HashMap<FileId, (Rc<Block>, Vec<Diagnostic>)>,
    pub reads: HashMap<FileId, Reads>,
    /// The records of the files that emit no IR and have no effect, so that a second import can reuse them.
    modules: HashMap<FileId, Value>,
    /// The files that are being run, the program's own first.
    running: Vec<FileId>,
}

impl Evaluator<'_> {
    /// The file's top scope, after its last statement.
    pub(super) fn run_file(&mut self, file: FileId) -> Result<Rc<Scope>> {
        let scope = Scope::of_function(None);
        self.in_file(file, |this, tree| this.statements(&tree.statements, false, &scope)).map(|_| scope)
    }

    /// Does `work` on the file's tree, in a frame of its own.
    pub(super) fn in_file(&mut self, file: FileId, work: impl FnOnce(&mut Self, &Block) -> Evaluated) -> Result<Value> {
        let (tree, syntax_errors) = self.tree(file)?;
        let frame = Frame { calls: self.frame.calls, ..Frame::default() };
        let importer = std::mem::replace(&mut self.frame, frame);
        self.files.running.push(file);
        let start = self.mark();
        let result = work(self, &tree);
        let ended = self.join_branches(start.open_branches, Time::MAX, result);
        self.files.running.pop();
        self.frame = importer;
        match (syntax_errors, ended) {
            (None, ended) => ended.map(|outcome| outcome.value.unwrap_or(Value::None)),
            (Some(errors), Err(later))
                if matches!(later.cause, Cause::Program | Cause::Reported | Cause::NeedsConstant(_)) =>
            {
                Err(errors.followed_by(later))
            }
            (Some(errors), _) => Err(errors),
        }
    }

    /// The file's tree, and the syntax errors that the parser has recovered from.
    fn tree(&mut self, file: FileId) -> Result<(Rc<Block>, Option<Error>)> {
        if !self.files.trees.contains_key(&file) {
            let (tree, errors) = match self.recovers {
                true => syntax::parse_recovering(self.sources, file),
                false => (syntax::parse(self.sources, file)?, Vec::new()),
            };
            self.files.reads.insert(file, Reads::of(&tree));
            self.files.trees.insert(file, (Rc::new(tree), errors));
            self.files.ids.insert(self.cx.environment.files.canonical_path(self.sources.name(file).as_ref()), file);
        }
        let (tree, errors) = &self.files.trees[&file];
        Ok((tree.clone(), errors.iter().cloned().map(Error::from).reduce(Error::followed_by)))
    }

    /// Each file is read once, however its path is written.
    fn find_or_read(&mut self, path: &Path) -> std::result::Result<FileId, Diagnostic> {
        let (files, name) = (&self.cx.environment.files, path.display().to_string());
        let stream = files.open_source(path).map_err(|cause| unreadable(&name, &cause))?;
        let known = self.files.ids.get(&files.canonical_path(path)).copied();
        known.map_or_else(|| self.sources.read_from(&name, stream), Ok)
    }

    /// A record of the file's variables. `path` is relative to the file that `span` is in.
    pub(super) fn import_file(&mut self, path: &str, span: Span) -> Result<Value> {
        let path = Path::new(self.sources.name(span.file)).parent().unwrap_or(Path::new("")).join(path);
        let file = self.find_or_read(&path).map_err(|error| error.at(span, ""))?;
        if let Some(first) = self.files.running.iter().position(|running| *running == file) {
            let circle: Vec<&str> =
                self.files.running[first..].iter().chain([&file]).map(|file| self.sources.name(*file)).collect();
            let error = Error::new(span, format!("the imports go round in a circle: {}", circle.join(" → ")));
            return Err(error.help("move what they share into a file of its own"));
        }
        if let Some(module) = self.files.modules.get(&file) {
            return Ok(module.clone());
        }
        if self.files.running.len() > MAX_IMPORT_DEPTH {
            let error = Error::new(span, format!("imports nest more than {MAX_IMPORT_DEPTH} deep here"));
            return Err(error.help("merge some of the files").because(Cause::Limit));
        }
        let (start, effects) = (self.mark(), self.cx.effects);
        let scope = self.run_file(file).map_err(|error| error.came_through(span, "in this import"))?;
        self.variables.commit(start.trail);
        let variables = scope.own_variables().into_iter().map(|variable| (variable.name.clone(), variable.value()));
        let module = Value::record(variables.filter(|(_, value)| !matches!(value, Value::Conflict(_))).collect());
        let module = self.here(span).within_limits(module)?;
        if (self.cx.builder.checkpoint(), self.cx.effects) == (start.checkpoint.builder, effects) {
            self.files.modules.insert(file, module.clone());
        }
        Ok(module)
    }

    /// A record of a standard module's public functions.
    pub(super) fn import_module(&mut self, Name { text: name, span }: &Name) -> Result<Value> {
        if let Some(module) = MODULES.iter().find(|module| module.name == &**name) {
            let public = module.functions().filter(|function| Builtins::is_public(function));
            let fields =
                public.map(|function| Ok((function.into(), self.builtin(Builtin::Library(function, module))?)));
            return Ok(Value::record(fields.collect::<Result<_>>()?));
        }
        let error = Error::new(*span, format!("there is no standard module `{name}`"))
            .suggest(name, MODULES.iter().map(|module| module.name));
        Err(error.help_if(name_hint(name)).help(format!(
            "built-in functions need no import, and a file is imported with `import \"{name}.tl\" as {name}`"
        )))
    }
}
