//! The files that flags such as `--report` write. None of them may be a file that the program uses.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tl_formats::{Access, Disk, is_same_file};
use tl_runtime::Machine;
use tl_runtime::files::{Files, Format, TableOptions};
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use super::compile::Program;
use super::output::cannot_write;
use crate::driver::schedule_to_fit;
use crate::elaborate::Failure;
use crate::ir::{self, Op};
use crate::passes::{Scheduled, add_nan_checks};
use crate::source::{FileId, Sources};

/// A program that is compiled through this can neither load nor save these files.
pub struct OutputFiles {
    /// Each flag, and the path that it names.
    outputs: Vec<(&'static str, PathBuf)>,
    disk: Rc<Disk>,
}

impl OutputFiles {
    pub fn reserve(outputs: impl IntoIterator<Item = (&'static str, PathBuf)>) -> Self {
        let outputs = Vec::from_iter(outputs);
        Self { disk: Rc::new(Disk::reserving(outputs.iter().map(|(_, path)| path.clone()).collect())), outputs }
    }

    /// Compiles `file`, which `program` has read, unless it is known by then to use one of the outputs.
    pub fn compile(
        &self,
        program: &Program,
        file: FileId,
        sources: &mut Sources,
        checks_nan: bool,
    ) -> Result<(Scheduled, Machine), Failure> {
        self.refuse(program.path(), "the program itself")?;
        let (mut function, settings, machine) =
            self.unless_used(program.elaborate(sources, file, self.disk.clone(), false))?;
        if !self.outputs.is_empty() {
            let mut imports = sources.user_files().filter(|import| *import != file);
            imports
                .try_for_each(|import| self.refuse(sources.name(import).as_ref(), "a file that the program imports"))?;
            // This comes before the passes, which remove the loads whose results are unused.
            probe_constant_paths(&function, &self.disk);
        }
        if checks_nan {
            add_nan_checks(&mut function, sources);
        }
        Ok((self.unless_used(schedule_to_fit(function, &settings, sources, &machine))?, machine))
    }

    /// Passes on the outcome of compiling or running, unless that tried to use one of the outputs.
    pub fn unless_used<T>(&self, outcome: Result<T, impl Into<Failure>>) -> Result<T, Failure> {
        match self.disk.conflict() {
            Some((position, Access::Load)) => Err(self.refusal(position, "a file that the program loads")),
            Some((position, Access::Save)) => Err(self.refusal(position, "a file that the program saves")),
            None => outcome.map_err(Into::into),
        }
    }

    /// Finds a wrong path before a long run, and not after it. No file is changed or left behind.
    pub fn check_writable(&self) -> Result<(), Failure> {
        for (position, (flag, path)) in self.outputs.iter().enumerate() {
            if let Some(earlier) = self.position_of(path).filter(|earlier| *earlier < position) {
                return Err(self.refusal(earlier, &format!("also the file of `{flag}`")));
            }
            try_opening(path).map_err(|cause| cannot_write(path, &cause))?;
        }
        Ok(())
    }

    fn refuse(&self, input: &Path, role: &str) -> Result<(), Failure> {
        self.position_of(input).map_or(Ok(()), |position| Err(self.refusal(position, role)))
    }

    fn position_of(&self, path: &Path) -> Option<usize> {
        self.outputs.iter().position(|(_, output)| is_same_file(output, path))
    }

    fn refusal(&self, position: usize, role: &str) -> Failure {
        let (flag, path) = &self.outputs[position];
        Failure::CommandLine(format!("`{}` is {role}: give `{flag}` another path to write", path.display()))
    }
}

/// Checks the constant path of each `load` and `save` against the reserved paths. `disk` records any conflict.
///
/// The compiler has not opened the file of a `load` with `like=`, and the run may never reach it.
fn probe_constant_paths(function: &ir::Function, disk: &Disk) {
    let (mut strings, mut uses) = (HashMap::new(), HashMap::new());
    function.body.walk(&mut |instruction| {
        let access = match &instruction.op {
            Op::Host(HostOp::Constant(Constant::Str(text))) => {
                strings.insert(instruction.results[0], &**text);
                return;
            }
            Op::Host(HostOp::Load(_) | HostOp::Lines) => Access::Load,
            Op::Host(HostOp::Save(_) | HostOp::Plot(_)) => Access::Save,
            _ => return,
        };
        uses.extend(strings.get(&instruction.operands[0]).map(|path| (*path, access)));
    });
    let options = TableOptions::default();
    for (path, access) in uses.into_iter().filter(|(path, _)| !path.contains("://")) {
        if disk.check_unreserved(path.as_ref(), access).is_ok() && Format::to_load(path, &options) == Ok(Format::Shards)
        {
            // Reading an index opens its shards. Any other error is left for the run to report.
            let _ = disk.inspect(path, &options);
        }
    }
}

fn try_opening(path: &Path) -> io::Result<()> {
    match path.metadata() {
        // Closing a named pipe would end its reader.
        Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
        Ok(_) => File::options().append(true).open(path).map(drop),
        Err(_) => {
            File::options().append(true).create(true).open(path)?;
            // If `path` is a link, the new file is at its far end.
            fs::remove_file(path.canonicalize()?)
        }
    }
}
