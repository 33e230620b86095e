//! The arguments that name a program, and its elaboration.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use clap::Args;
use tl_formats::Disk;
use tl_runtime::Machine;

use super::flags::Flags;
use crate::elaborate::{Elaborated, Failure, Options, elaborate};
use crate::ir::Function;
use crate::passes::Settings;
use crate::source::{Diagnostic, FileId, Sources};

// The arguments of every command that takes a program.
#[derive(Args)]
pub struct Program {
    /// The program's source; `-` reads standard input
    pub file: PathBuf,
    /// Values for the program's `arg` calls
    #[arg(value_name = "NAME=VALUE", value_parser = named_value)]
    pub values: Vec<(String, String)>,
    #[command(flatten)]
    pub flags: Flags,
}

impl Program {
    pub fn read(&self, sources: &mut Sources) -> Result<FileId, Diagnostic> {
        match &self.file {
            path if path == Path::new("-") => sources.read_from("<stdin>", std::io::stdin()),
            path => sources.read(path),
        }
    }

    /// A path that leads to the program's source, even if that is standard input.
    pub fn path(&self) -> &Path {
        if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file }
    }

    /// Gives the IR before any pass, the settings for the passes, and the machine. Prints the warnings.
    pub fn elaborate(
        &self,
        sources: &mut Sources,
        file: FileId,
        disk: Rc<Disk>,
        recovers: bool,
    ) -> Result<(Function, Settings, Machine), Failure> {
        let environment = disk.environment();
        let mut machine = self.flags.machine(environment.clone());
        let settings = self.flags.settings(&mut machine);
        let options =
            Options { default_device: settings.default_device, arguments: self.values.clone(), environment, recovers };
        let Elaborated { function, warnings } = elaborate(sources, file, &options)?;
        warnings.iter().for_each(|warning| warning.print(sources));
        Ok((function, settings, machine))
    }
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, `=` and a value, as in `steps=200`")?;
    Ok((name.to_owned(), value.to_owned()))
}
