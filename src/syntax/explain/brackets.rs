//! Errors for unbalanced brackets. Each error points at both ends.

use super::{Site, first_unmatched};
use crate::source::Diagnostic;
use crate::syntax::token::{Lexeme, Token};

pub fn explain(site: &Site) -> Option<Diagnostic> {
    let found = site.found;
    match site.innermost_bracket() {
        None if found.token.is_closer() => Some(
            Diagnostic::error(format!("this `{}` closes nothing", site.text(found)))
                .at(found.span, "no bracket is open"),
        ),
        Some(open) if found.token.is_closer() && open.token.closer() != Some(found.token) => {
            Some(mismatched(site, open))
        }
        Some(open) if found.token == Token::FormatEnd => Some(
            unclosed(site, open)
                .also(found.span, "the f-string ends here")
                .help(r#"for a brace itself, write `{{`; inside braces, use the other kind of quote: `f"{r['w']}"`"#),
        ),
        Some(open) if found.token == Token::EndOfFile => {
            Some(unclosed(site, open).also(found.span, "the file ends here"))
        }
        Some(open) if runs_into_next_statement(site, open) => {
            Some(unclosed(site, open).also(found.span, format!("expected `{}` before this", closer(open))))
        }
        _ => None,
    }
}

fn mismatched(site: &Site, open: Lexeme) -> Diagnostic {
    let (opener, found) = (site.text(open), site.text(site.found));
    Diagnostic::error(format!("mismatched brackets: `{opener}` is closed by `{found}`"))
        .at(site.found.span, format!("expected `{}`", closer(open)))
        .also(open.span, format!("this `{opener}` is still open"))
}

fn unclosed(site: &Site, open: Lexeme) -> Diagnostic {
    Diagnostic::error(format!("this `{}` is never closed", site.text(open)))
        .at(open.span, format!("it needs a `{}`", closer(open)))
}

/// Whether the refused token starts a line or is a `;`, inside a `(` or `[` that nothing later closes.
fn runs_into_next_statement(site: &Site, open: Lexeme) -> bool {
    let gap = &site.text[site.previous().span.range().end..site.found.span.range().start];
    let rest = std::iter::once(&site.found).chain(site.after);
    open.token != Token::OpenBrace
        && (gap.contains('\n') || site.found.token == Token::Semicolon)
        && first_unmatched(rest, Token::is_closer, Token::is_opener).map(|close| close.token) != open.token.closer()
}

fn closer(open: Lexeme) -> char {
    match open.token {
        Token::OpenParen => ')',
        Token::OpenBracket => ']',
        _ => '}',
    }
}
