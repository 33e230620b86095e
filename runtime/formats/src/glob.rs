//! `glob`, with the rules of Python's.

use glob::{MatchOptions, Pattern};
use tl_runtime::value::{HostError, Strings};
use tl_runtime::{Interrupt, check_interrupt};

/// Only a dot that is spelt out matches the start of a hidden name.
const WITHOUT_HIDDEN: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub(super) fn paths(written: &str, interrupt: &Interrupt) -> Result<Strings, HostError> {
    let refusal = |reason: &str| HostError::new(format!("cannot list `{written}`: {reason}"));
    if written.contains("://") {
        return Err(refusal("it is an address").with_help("`glob` looks only at this machine's disks"));
    }
    // The crate leaves a leading `./` off its paths, and its `**` matches only folders.
    let (start, rest) = written.split_at(written.len() - written.trim_start_matches("./").len());
    let pattern = if rest == "**" || rest.ends_with("/**") { format!("{rest}/*") } else { rest.to_owned() };
    let invalid = |error: glob::PatternError| {
        refusal(error.msg).with_help("`**` stands alone between slashes, and `[[]` matches a bracket")
    };
    // The crate's own way to leave out hidden names panics on a name that is not UTF-8.
    let visible = Pattern::new(&pattern.replace("//", "/")).map_err(invalid)?;
    let mut found = Vec::new();
    for path in glob::glob(&pattern).map_err(invalid)? {
        check_interrupt(interrupt)?;
        let path = path.map_err(|it| refusal(&format!("`{}` cannot be read: {}", it.path().display(), it.error())))?;
        let text = path.to_str().ok_or_else(|| refusal(&format!("the name `{}` is not UTF-8", path.display())))?;
        let text = if pattern.ends_with('/') { format!("{text}/") } else { text.to_owned() };
        if !text.split('/').any(|name| name.starts_with('.') && !matches!(name, "." | ".."))
            || visible.matches_with(&text, WITHOUT_HIDDEN)
        {
            found.push(format!("{start}{text}"));
        }
    }
    found.sort_unstable();
    found.dedup();
    Strings::collect(found)
}
