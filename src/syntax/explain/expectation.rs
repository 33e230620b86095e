//! The fallback syntax error, "expected X, found Y", worded in the user's terms.

use super::Site;
use crate::source::Diagnostic;
use crate::syntax::token::Token;

pub fn explain(site: &Site) -> Diagnostic {
    let expected = expected(site);
    let error = Diagnostic::error(format!("expected {expected}, found {}", found(site)))
        .at(site.found.span, format!("expected {expected}"));
    match hint(site) {
        Some(hint) => error.help(hint),
        None => error,
    }
}

fn expected(site: &Site) -> String {
    let phrase = match site.previous().token {
        _ if site.expects("import") => "a statement",
        _ if site.expects_value() => "an expression",
        _ if site.expects("newline") => "the end of the statement",
        _ if site.expects("let") => "`let`, `fn`, `for`, `while` or `{` after the annotation",
        _ if site.follows_value() => return one_of(site, &["{", ",", ")", "]", "}"]),
        _ if !site.expects("name") => {
            return one_of(site, &["in", "as", "=>", "{", "if", "(", "=", ",", ")", "]", "}"]);
        }
        Token::Colon | Token::Arrow => "a type",
        Token::Import => "the name of a module, or a path in quotes",
        _ if site.expects("string") => "a record's key",
        _ => "a name",
    };
    phrase.to_string()
}

/// Lists the `terminals` that the parser would accept here, as in "`,` or `)`".
fn one_of(site: &Site, terminals: &[&str]) -> String {
    let choices: Vec<_> = terminals.iter().filter(|sign| site.expects(sign)).map(|sign| format!("`{sign}`")).collect();
    match choices.as_slice() {
        [] => "an operator".to_string(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}

fn found(site: &Site) -> String {
    match site.found.token {
        Token::Newline => "the end of the line".to_string(),
        Token::EndOfFile => "the end of the file".to_string(),
        Token::String | Token::FormatStart => "a string".to_string(),
        _ if is_keyword(site) => format!("the keyword `{}`", site.text(site.found)),
        _ => format!("`{}`", site.text(site.found)),
    }
}

fn is_keyword(site: &Site) -> bool {
    site.found.token != Token::Name && site.text(site.found).starts_with(char::is_alphabetic)
}

/// The help text for a common mistake that the previous token and the rejected one suggest.
fn hint(site: &Site) -> Option<&'static str> {
    use Token::*;
    let next = site.after.first().map(|next| next.token);
    let bracket = site.innermost_bracket().map(|open| open.token);
    Some(match (site.previous().token, site.found.token) {
        (_, Newline) if site.expects("{") && next == Some(OpenBrace) => "put the `{` at the end of this line",
        (_, Newline | EndOfFile) if site.statement_starts_with(Let) && site.expects("=") => {
            "a variable starts with a value: `let x = 0`"
        }
        (Name, Dot | OpenBracket) if site.statement_starts_with(Let) && site.expects("=") => {
            "to assign to a part of a variable, leave out `let`"
        }
        (Name, Colon) if bracket == Some(OpenParen) && site.expects("=") => {
            "a keyword argument is written `name=value`"
        }
        (Comma, Equal | In) => "a list that ends with a comma needs parentheses: `(a,)`",
        (String, _) if site.expects("as") => r#"give the file a name: `import "net.tl" as net`"#,
        (_, Dot | Comma) if site.statement_starts_with(Import) => {
            r#"import one module, as in `import optim`, or one file, as in `import "lib/net.tl" as net`"#
        }
        (OpenParen, CloseParen) if site.expects_value() => "an empty list is written `[]`",
        (_, CloseParen) if site.expects(",") => "to unpack one item, write `(a,)`; otherwise drop the parentheses",
        (Newline, found) if found.is_binary_operator() && !site.before.is_empty() => {
            "to go on from the line above, put the operator at the end of that line"
        }
        (_, Plus) if site.expects_value() => "tl has no unary `+`: leave it out",
        (_, Else) => "`else` follows the `}` of an `if`",
        (Name, Equal) if bracket == Some(OpenBrace) && site.expects(":") => "a record is written `{key: value}`",
        (_, Equal) if site.follows_value() && site.expects("newline") => "assign one value at a time; `==` compares",
        (_, Equal) if site.follows_value() => "to compare, write `==`",
        (_, Comma) if site.statement_starts_with(Fn) && site.expects("newline") => {
            "to give several values after `=>`, put them in parentheses"
        }
        (_, found) if found.is_annotation() && site.follows_value() => {
            "an annotation goes before `let`; to move a value, write `x.to(device)`"
        }
        (_, If | Fn | Not | AtCpu | AtCuda | AtOn) if site.expects_value() => {
            "put the expression that starts here in parentheses"
        }
        (OpenBrace, Let | For | While | If) if site.expects("string") && !site.expects_value() => {
            "these braces make a record; a block follows `fn`, `if`, `for`, `while` or an annotation"
        }
        (Dot, _) if is_keyword(site) => r#"for a key that is a keyword, write `r["key"]`"#,
        _ if is_keyword(site) && site.expects("name") && !site.expects_value() => {
            "a keyword cannot be a name: choose another"
        }
        _ => return Option::None,
    })
}
