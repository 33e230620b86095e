//! Lexical errors: stray characters and unterminated strings.

use super::Site;
use crate::source::Diagnostic;
use crate::syntax::token::Token;

pub fn explain(site: &Site) -> Option<Diagnostic> {
    let from_previous = site.text_from(site.previous());
    if site.touches_previous() && (from_previous.starts_with(r#"""""#) || from_previous.starts_with("'''")) {
        return Some(site.error(
            "tl has no triple-quoted strings",
            r"start each line of a comment with `#`; in a string, write `\n` for a new line",
        ));
    }
    match site.found.token {
        Token::UnclosedString => Some(unclosed_string(site)),
        Token::Stray => site.text(site.found).chars().next().map(|character| stray(site, character)),
        _ => None,
    }
}

fn unclosed_string(site: &Site) -> Diagnostic {
    let quote = if site.text(site.found).trim_start_matches('f').starts_with('"') { '"' } else { '\'' };
    Diagnostic::error("this string is never closed")
        .at(site.found.span, format!("expected `{quote}` before the end of the line"))
        .help(r"a string ends on its own line; write `\n` for a new line in it")
}

fn stray(site: &Site, character: char) -> Diagnostic {
    let help = match character {
        '}' => return site.error("this `}` closes nothing in the f-string", "for the brace itself, write `}}`"),
        '{' => return site.error("a format cannot hold a value in braces", "write the format out, as in `{x:8.3f}`"),
        '!' if site.is_in_format() && site.follows_value() => "f-strings have no conversions: write `{x}`",
        '!' => "write `not x` for a bool, and `~x` for a tensor",
        '\\' if site.is_in_format() => r#"inside the braces, use the other kind of quote: `f"{r['w']}"`"#,
        '\\' => "a line goes on by itself after an operator or a comma, and inside `(` or `[`",
        '?' => "write `if condition { a } else { b }`",
        '`' | '“' | '”' | '‘' | '’' => "a string stands between straight quotes, `\"` or `'`",
        '−' | '–' | '—' => "for a minus, write `-`",
        '\r' => "save the file with LF or CRLF line ends",
        _ if character.is_whitespace() => "replace it with an ordinary space",
        _ => "remove it, or put it in a string or a comment",
    };
    let code = format!("U+{:04X}", u32::from(character));
    let is_visible = character.escape_debug().len() == 1;
    let shown = match character {
        _ if character.is_ascii_graphic() => format!("`{character}`"),
        _ if is_visible => format!("`{character}` ({code})"),
        _ => code,
    };
    site.error(format!("unexpected character {shown}"), help)
}
