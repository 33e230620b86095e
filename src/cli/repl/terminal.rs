//! Entries from a terminal, with editing, colours, completion and a history that lasts across runs.

use std::borrow::Cow;
use std::fs;
use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;

use rustyline::completion::{self, Pair};
use rustyline::config::{Behavior, BellStyle};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::{Cmd, ColorMode, CompletionType, Config, Context, Editor, KeyCode, KeyEvent, Modifiers};

use super::commands::code_in;
use super::complete::Completer;
use super::workspace::Workspace;
use crate::source::{Diagnostic, colours_are_wanted};
use crate::syntax::partial::{self, Category, Draft};

const PROMPT: (&str, &str) = ("tl> ", "\x1b[1;32mtl>\x1b[0m ");
const PROMPT_FOR_MORE: (&str, &str) = ("... ", "\x1b[2m...\x1b[0m ");
const ENTRIES_REMEMBERED: usize = 5000;

pub struct Terminal {
    editor: Editor<Completer, FileHistory>,
    history: Option<PathBuf>,
}

impl Terminal {
    pub fn open() -> Result<Self, Diagnostic> {
        let config = Config::builder()
            // With its output sent to a file, the REPL still edits on the terminal.
            .behavior(if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm })
            .color_mode(if colours_are_wanted() { ColorMode::Enabled } else { ColorMode::Disabled })
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .bell_style(BellStyle::None)
            .max_history_size(ENTRIES_REMEMBERED);
        let mut editor = config.and_then(|config| Editor::with_config(config.build())).map_err(unusable)?;
        editor.set_helper(Some(Completer::new()));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let folder = dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| folder.join("tl"));
        let history = folder.filter(|folder| fs::create_dir_all(folder).is_ok()).map(|folder| folder.join("history"));
        // The REPL works without a history, and the first run has none.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        Ok(Self { editor, history })
    }

    /// `None` after Ctrl-D.
    pub fn read(&mut self, workspace: &mut Workspace) -> Result<Option<String>, Diagnostic> {
        if let Some(completer) = self.editor.helper_mut() {
            completer.variables = workspace.session.variables();
        }
        let (mut entry, mut draft) = (String::new(), Draft::default());
        loop {
            match self.editor.readline(if draft.is_blank() { &PROMPT } else { &PROMPT_FOR_MORE }) {
                Ok(line) if draft.is_blank() && line.trim().is_empty() => continue,
                Ok(line) => {
                    draft.add(if draft.is_blank() { code_in(&line) } else { &line });
                    entry.extend([&line, "\n"]);
                    if !draft.is_incomplete() {
                        break;
                    }
                }
                Err(ReadlineError::Eof) if draft.is_blank() => return Ok(None),
                Err(ReadlineError::Eof) => break,
                Err(ReadlineError::Io(cause)) if cause.kind() != ErrorKind::InvalidData => {
                    return Err(unusable(cause.into()));
                }
                Err(ReadlineError::Interrupted | ReadlineError::Io(_)) => {
                    self.remember(&entry);
                    (entry, draft) = Default::default();
                }
                Err(cause) => return Err(unusable(cause)),
            }
        }
        self.remember(&entry);
        if io::stdout().is_terminal() {
            workspace.style.is_coloured = colours_are_wanted();
            let columns = self.editor.dimensions().map(|(columns, _)| usize::from(columns));
            workspace.style.width = columns.unwrap_or(workspace.style.width);
        }
        Ok(Some(entry))
    }

    /// At once, so that the entry is not lost if the terminal is closed while it runs.
    fn remember(&mut self, entry: &str) {
        if let (Ok(true), Some(path)) = (self.editor.add_history_entry(entry.trim_end()), &self.history) {
            let _ = self.editor.append_history(path);
        }
    }
}

fn unusable(cause: ReadlineError) -> Diagnostic {
    Diagnostic::error(format!("cannot read from the terminal: {cause}"))
}

impl rustyline::Helper for Completer {}

impl rustyline::validate::Validator for Completer {}

impl rustyline::hint::Hinter for Completer {
    type Hint = String;
}

impl completion::Completer for Completer {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(Completer::complete(self, &line[..cursor]))
    }
}

impl Highlighter for Completer {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut coloured, mut end) = (String::new(), 0);
        for (bytes, category) in partial::categories(line) {
            let colour = match category {
                Category::Keyword => "35",
                Category::Annotation => "1;33",
                Category::Literal => "36",
                Category::String | Category::UnclosedString => "32",
                Category::Comment => "2",
            };
            coloured.extend([&line[end..bytes.start], "\x1b[", colour, "m", &line[bytes.clone()], "\x1b[0m"]);
            end = bytes.end;
        }
        Cow::Owned(coloured + &line[end..])
    }

    /// Any key may change the colours of the whole line.
    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
