//! `tl fmt`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use tl_runtime::Interrupt;

use super::output::{cannot_write, print};
use super::paths::programs_in;
use crate::source::{Diagnostic, Sources};
use crate::syntax::format;

/// Rewrite programs in the standard layout
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl fmt train.tl               format one file
  tl fmt --check .              list the files here that are not formatted
  echo 'print( 1 )' | tl fmt -  format standard input")]
pub struct Fmt {
    /// Files, and folders to search for `.tl` files; `-` formats standard input to standard output
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Change nothing, and exit with 1 if a file would change
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn execute(&self) -> ExitCode {
        let mut code = ExitCode::SUCCESS;
        let files = self.paths.iter().flat_map(|path| match is_standard_input(path) {
            true => vec![Ok(path.clone())],
            false => programs_in(path).collect(),
        });
        for path in files {
            let mut sources = Sources::default();
            let outcome = path.and_then(|path| self.format(&path, &mut sources));
            if !outcome.inspect_err(|problem| problem.print(&sources)).unwrap_or(false) {
                code = ExitCode::FAILURE;
            }
        }
        code
    }

    /// Says whether the file is formatted now.
    fn format(&self, path: &Path, sources: &mut Sources) -> Result<bool, Diagnostic> {
        let file =
            if is_standard_input(path) { sources.read_from("<stdin>", io::stdin())? } else { sources.read(path)? };
        let formatted = format(sources, file)?;
        let changes = formatted != sources.contents(file);
        if self.check && changes {
            print(&format!("{} is not formatted\n", sources.name(file)))?;
        } else if !self.check && is_standard_input(path) {
            print(&formatted)?;
        } else if changes {
            tl_formats::replace(path, &Interrupt::default(), |output| output.write_all(formatted.as_bytes()))
                .map_err(|cause| cannot_write(path, &cause))?;
        }
        Ok(!(self.check && changes))
    }
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}
