//! Errors for syntax that is valid in Python or in C-like languages, but is spelled differently in tl.

use super::Site;
use crate::source::{Diagnostic, Span};
use crate::syntax::token::{Lexeme, Token};

pub fn explain(site: &Site) -> Option<Diagnostic> {
    foreign_keyword(site)
        .or_else(|| foreign_operator(site))
        .or_else(|| slash_comment(site))
        .or_else(|| foreign_form(site))
}

/// Other languages' keywords are names in tl, so the parser mostly stops at the token after them.
fn foreign_keyword(site: &Site) -> Option<Diagnostic> {
    let among = |lexeme: &Lexeme, words: &[&str]| words.contains(&site.text(*lexeme));
    let stops_after_word = site.found.token != Token::Newline && !site.found.token.is_closer();
    let is_in_its_place = site.statement().len() == 1 || among(&site.previous(), &["lambda", "mut"]);
    let candidates = [
        site.statement().first().copied().filter(|first| among(first, &["elif"])),
        Some(site.found).filter(|found| among(found, &["elif", "is"])),
        Some(site.previous()).filter(|_| stops_after_word && is_in_its_place),
    ];
    candidates.into_iter().flatten().find_map(|word| {
        let text = site.text(word);
        let (title, help) = match text {
            "print" | "assert" if site.found.token == Token::OpenParen => return None,
            "print" | "assert" => (format!("`{text}` is a function"), format!("write `{text}(...)`")),
            _ => (format!("tl has no `{text}`"), spelling_of_word(text)?.to_string()),
        };
        Some(Diagnostic::error(title).at(word.span, "").help(help))
    })
}

fn spelling_of_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "def" | "function" | "func" => "write `fn name(x) { ... }`",
        "lambda" => "write `fn(x) => ...`",
        "elif" => "write `else if`",
        "is" => "write `==` or `!=`, as in `x == none`",
        "from" => "write `import module`, and then `module.name`",
        "class" | "struct" => "keep the data in a record, `{w: ..., b: ...}`, and pass it to functions",
        "with" => "nothing needs one: gradients are computed only inside `grad`, and `@cuda { ... }` picks a device",
        "try" | "raise" => "an error ends the program; to cause one, write `assert(condition, message)`",
        "del" => "leave it out: memory is freed after a value's last use",
        "global" | "nonlocal" => "a function reads outer variables and cannot assign to them: return the new value",
        "yield" => "return a list",
        "var" | "const" | "mut" => "write `let x = ...`; every variable can be assigned to",
        _ => return None,
    })
}

/// Operators of other languages that tl lexes as two tokens, one of which the parser rejects.
const FOREIGN_OPERATORS: [(&str, &str); 11] = [
    ("&&", "write `and` for bools, and `&` for tensors"),
    ("||", "write `or` for bools, and `|` for tensors"),
    ("===", "write `==`"),
    ("!==", "write `!=`"),
    ("<>", "write `!=`"),
    ("=<", "write `<=`"),
    ("++", "write `x += 1`"),
    (":=", "write `let x = ...` as a statement of its own"),
    ("::", "write `.`"),
    ("/*", "a comment starts with `#`"),
    ("..", "write `range(a, b)`, or `a:b` in an index"),
];

fn foreign_operator(site: &Site) -> Option<Diagnostic> {
    let start = site.found.span.range().start;
    let (previous, found) = (site.previous(), site.found);
    if previous.token.is_bitwise() && found.token == Token::Equal && site.touches_previous() {
        let sign = site.text(previous);
        let error = Diagnostic::error(format!("tl has no `{sign}=`")).at(previous.span.to(found.span), "");
        return Some(error.help(format!("write `x = x {sign} y`")));
    }
    FOREIGN_OPERATORS.iter().filter(|_| found.token != Token::Ellipsis && !found.span.range().is_empty()).find_map(
        |(sign, help)| {
            let mut starts = start.saturating_sub(sign.len() - 1)..=start;
            let start = starts.find(|&start| site.text.as_bytes()[start..].starts_with(sign.as_bytes()))?;
            let span = Span::new(found.span.file, start..start + sign.len());
            Some(Diagnostic::error(format!("tl has no `{sign}`")).at(span, "").help(*help))
        },
    )
}

/// Detects a C-style comment: a `//` with nothing to divide, or one that is followed by two words in a row.
fn slash_comment(site: &Site) -> Option<Diagnostic> {
    let slashes = match (site.before, site.found.token) {
        (_, Token::SlashSlash) => site.found,
        ([.., slashes, word], Token::Name) if slashes.token == Token::SlashSlash && word.token == Token::Name => {
            *slashes
        }
        _ => return None,
    };
    Some(Diagnostic::error("`//` divides in tl").at(slashes.span, "").help("a comment starts with `#`"))
}

fn foreign_form(site: &Site) -> Option<Diagnostic> {
    use Token::*;
    let previous = site.previous();
    let next = site.after.first().map(|next| next.token);
    let bracket = site.innermost_bracket().map(|open| open.token);
    let (title, help) = match site.found.token {
        Colon if site.expects("{") && !site.expects_value() => {
            ("a block is written in braces", "write `{ ... }` in place of the `:` and the indented lines")
        }
        Colon if site.expects("+=") => ("a type belongs in a `let`", "write `let x: int = ...`"),
        If if site.follows_value() => {
            ("`if` comes before its values", "for `a if condition else b`, write `if condition { a } else { b }`")
        }
        For if site.follows_value() && bracket == Some(OpenBracket) && has_for(site.statement()) => {
            ("a comprehension has one `for`", "put one comprehension inside another, or write a loop")
        }
        For if site.follows_value() && !site.expects("newline") => {
            ("a comprehension makes a list, in square brackets", "write `[f(x) for x in xs]`")
        }
        Star | StarStar if matches!(previous.token, OpenParen | OpenBracket | OpenBrace | Comma) => {
            ("tl does not spread lists or records", "pass the list or record itself; a shape can be a list")
        }
        Name if previous.token == Star && site.expects(",") => {
            ("a function takes a fixed number of arguments", "leave out the `*`, and pass a list")
        }
        At if previous.token == Newline && site.text_from(site.found)[1..].starts_with(char::is_alphabetic) => {
            ("unknown annotation", "the annotations are `@cpu`, `@cuda`, `@cuda(1)`, `@on(device)` and `@pinned`")
        }
        Equal if site.is_in_format() && matches!(next, Some(CloseBrace | Colon)) => {
            ("f-strings have no `{x=}`", "write `x={x}`")
        }
        String | FormatStart if previous.token == Name && site.touches_previous() => {
            ("the only prefix of a string is `f`", r"leave the prefix out, and write `\\` for each backslash")
        }
        String | FormatStart if matches!(previous.token, String | FormatEnd) => {
            ("two strings stand side by side", "join them with `+`, or put a `,` between them")
        }
        Number if site.follows_value() && site.touches_previous() && site.text(site.found).starts_with('.') => {
            ("a number cannot follow a `.`", "for an item of a list, write `x[0]`")
        }
        found if site.follows_value() && site.expects("and") && (found.is_comparison() || found == Not) => {
            ("comparisons do not chain", "write `a < b and b < c`, or `(a < b) & (b < c)` for tensors")
        }
        _ => return Option::None,
    };
    Some(site.error(title, help))
}

fn has_for(lexemes: &[Lexeme]) -> bool {
    lexemes.iter().any(|lexeme| lexeme.token == Token::For)
}
