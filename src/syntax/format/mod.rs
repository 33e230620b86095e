//! The formatter. It works on tokens, so it cannot lose a comment or a bracket.
//!
//! It changes white space, puts each statement on a line of its own, and adds a comma after the last item of a list that
//! it breaks. `words` finds what each token is, and `printer` chooses where lines break.

mod printer;
mod words;

use super::parse;
use crate::source::{Diagnostic, FileId, Sources};
use words::Words;

/// The file's text in the standard layout, or its first syntax error.
pub fn format(sources: &Sources, file: FileId) -> Result<String, Diagnostic> {
    let text = sources.contents(file);
    // The standard library's files can be formatted too, though they have a little more syntax.
    if !is_valid(text) {
        parse(sources, file)?;
    }
    let original = Words::of(text);
    let mut formatted = printer::print(&original);
    loop {
        let words = Words::of(&formatted);
        if !words.essence().eq(original.essence()) || !is_valid(&formatted) {
            return Err(Diagnostic::bug(&format!("formatting would change what `{}` means", sources.name(file))));
        }
        // A new comma keeps its list broken, which may move another break. Commas are never removed, so this ends.
        match printer::print(&words) {
            again if again == formatted => return Ok(again),
            again => formatted = again,
        }
    }
}

fn is_valid(text: &str) -> bool {
    let mut sources = Sources::default();
    let file = sources.add_library("", text);
    parse(&sources, file).is_ok()
}
