//! What the parser refuses, and how it says so.

use super::{parse, refused};

/// Each case is a program, the text that its error points at, and words that the error says.
fn assert_errors(cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(text, culprit, words)| {
        let (sources, error) = refused(text);
        let message = error.render(&sources);
        let is_right = error.span().map(|span| sources.text(span)) == Some(culprit) && message.contains(words);
        (!is_right).then(|| format!("wanted {words:?} at {culprit:?}, but got\n{message}"))
    });
    let report: String = wrong.collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn a_mismatched_bracket_shows_both_ends() {
    let (sources, error) = refused("print(1)\nlet x = zeros(2, 3]\n");
    let expected = "\
error: mismatched brackets: `(` is closed by `]`
  ┌─ test.tl:2:19
  │
2 │ let x = zeros(2, 3]
  │              -    ^ expected `)`
  │              │     
  │              this `(` is still open

";
    assert_eq!(error.render(&sources), expected);
}

#[test]
fn brackets() {
    assert_errors(&[
        ("let a = f(1, g(2)\nlet b = h(3)", "(", "expected `)` before this"),
        ("fn f() {\n  let a = [1\n  print(a)\n}", "[", "this `[` is never closed"),
        ("fn f() {\n  if a { b }\n", "{", "test.tl:1:8"),
        ("f(1))", ")", "this `)` closes nothing"),
        ("f(1\n  2)", "2", "expected `,` or `)`, found `2`"),
    ]);
}

#[test]
fn expectations_are_in_the_users_words() {
    assert_errors(&[
        ("let a = 1 +", "", "expected an expression, found the end of the file"),
        ("let a = 1 b", "b", "expected the end of the statement, found `b`"),
        ("= 1", "=", "expected a statement"),
        ("let in = 1", "in", "expected a name, found the keyword `in`"),
        ("let a\nb", "", "a variable starts with a value"),
        ("let from 3", "3", "expected `=` or `,`"),
        ("let a.b = 1", ".", "leave out `let`"),
        ("let a, = b", "=", "needs parentheses"),
        ("f(dim: 1)", ":", "`name=value`"),
        ("let (a) = b", ")", "write `(a,)`"),
        ("let a: 3 = b", "3", "expected a type"),
        ("for a of b {}", "of", "expected `in` or `,`"),
        ("fn f()\n{}", "", "put the `{` at the end of this line"),
        ("fn f() => 1, 2", ",", "put them in parentheses"),
        ("if a = b {}", "=", "to compare, write `==`"),
        ("a = b = c", "=", "one value at a time"),
        ("a\n  * b", "*", "put the operator at the end of that line"),
        ("1 + if a { 1 } else { 2 }", "if", "in parentheses"),
        ("{a: 1\nb: 2}", "", "expected `,` or `}`, found the end of the line"),
        ("{a = 1}", "=", "`{key: value}`"),
        ("{ let a = 1 }", "let", "these braces make a record"),
        ("@cuda a = 1", "a", "`let`, `fn`, `for`, `while` or `{`"),
        ("let a = b @cuda", "@cuda", "`x.to(device)`"),
        ("import 'a.tl'", "", "give the file a name"),
        ("import torch.nn as nn", ".", "import one module"),
        ("let a = ()", ")", "`[]`"),
        ("x[]", "]", "expected an expression"),
        ("a = +1", "+", "no unary `+`"),
        ("r.in", "in", r#"`r["key"]`"#),
        ("a; else {}", "else", "follows the `}` of an `if`"),
    ]);
}

#[test]
fn foreign_syntax_gets_its_spelling_in_tl() {
    assert_errors(&[
        ("def f(x):\n    return x", "def", "write `fn name(x) { ... }`"),
        ("if a {} elif b {}", "elif", "write `else if`"),
        ("if a {}\nelif (b) {}", "elif", "write `else if`"),
        ("map(lambda x: x, xs)", "lambda", "write `fn(x) => ...`"),
        ("if x:\n    y", ":", "a block is written in braces"),
        ("if x {} else:", ":", "a block is written in braces"),
        ("for i in range(3):", ":", "a block is written in braces"),
        ("fn f(x):", ":", "a block is written in braces"),
        ("let v = a if c else b", "if", "write `if condition { a } else { b }`"),
        ("a && b", "&&", "write `and`"),
        ("a || b", "||", "write `or`"),
        ("a !== b", "!==", "write `!=`"),
        ("if !x {}", "!", "write `not x`"),
        ("// a comment", "//", "a comment starts with `#`"),
        ("let a = 1 // a comment", "//", "a comment starts with `#`"),
        ("/* a comment */", "/*", "a comment starts with `#`"),
        ("from x import y", "from", "write `import module`"),
        ("if x is not none {}", "is", "`x == none`"),
        ("assert x > 0", "assert", "write `assert(...)`"),
        ("with no_grad():", "with", "only inside `grad`"),
        ("let mut a = 1", "mut", "write `let x = ...`"),
        ("a: int = 1", ":", "write `let x: int = ...`"),
        ("a |= b", "|=", "write `x = x | y`"),
        ("for i in 0..9 {}", "..", "`range(a, b)`"),
        ("sum(x for x in xs)", "for", "in square brackets"),
        ("[x for xs in a for x in xs]", "for", "has one `for`"),
        ("zeros(*shape)", "*", "does not spread"),
        ("fn f(*args) => 1", "args", "a fixed number of arguments"),
        ("fn f(x, *, y) => 1", "*", "by name only"),
        ("@gpu let a = 1", "@", "unknown annotation"),
        ("a.0", ".0", "write `x[0]`"),
        ("a + \\\n b", "\\", "goes on by itself"),
        ("0 < a <= 1", "<=", "comparisons do not chain"),
        ("a == b not in c", "not", "comparisons do not chain"),
    ]);
}

#[test]
fn literals() {
    assert_errors(&[
        ("9223372036854775808", "9223372036854775808", "too large for an int"),
        ("-9223372036854775808 ** 2", "9223372036854775808", "too large for an int"),
        ("1 - 9223372036854775808", "9223372036854775808", "too large for an int"),
        ("-9223372036854775809", "9223372036854775809", "too large for an int"),
        ("99999999999999999999", "99999999999999999999", "too large for an int"),
        ("1e999", "1e999", "write `inf`"),
        ("1__0", "1__0", "between two digits"),
        ("007", "007", "write `7`"),
        ("0xff", "0xff", "in decimal"),
        ("1.0f", "1.0f", "no suffix"),
        ("2.sqrt()", "2.sqrt", "`(2).sqrt()`"),
        ("print('a)\nb", "'a)", "expected `'` before the end of the line"),
        ("f\"{a}", "f\"{a}", "this string is never closed"),
        (r"'é\d'", r"\d", r"unknown escape `\d`"),
        (r"'\ud800'", r"\u", "4 hexadecimal digits"),
        ("\"\"\"A\nnote\"\"\"", "\"A", "no triple-quoted strings"),
        ("r'a'", "'a'", "the only prefix"),
        ("'a' 'b'", "'b'", "join them with `+`"),
        ("print(“a”)", "“", "straight quotes"),
        ("let\u{a0}a = 1", "\u{a0}", "unexpected character U+00A0"),
        ("a $ b", "$", "unexpected character `$`"),
    ]);
}

#[test]
fn f_strings() {
    assert_errors(&[
        ("f'é {a +}'", "}", "test.tl:1:9"),
        ("f'{}'", "}", "expected an expression"),
        ("f'{a'", "{", "write `{{`"),
        ("f'a}'", "}", "write `}}`"),
        ("f'{a:{w}}'", "{", "a format cannot hold a value"),
        ("f'{a!r}'", "!", "no conversions"),
        ("f'{a=}'", "=", "write `x={x}`"),
        ("f'{r['w']}'", "[", "the other kind of quote"),
        (r"f'{r[\'w\']}'", "\\", "the other kind of quote"),
    ]);
}

#[test]
fn rules_beyond_the_grammar() {
    assert_errors(&[
        ("f(a=1, b)", "b", "a positional argument follows a keyword argument"),
        ("f(a=1, a=2)", "a", "the keyword `a` is given twice"),
        ("fn f(a, a) {}", "a", "the parameter `a` is given twice"),
        ("fn f(a=1, b) {}", "b", "without a default follows one with a default"),
        ("{a, 'a': 1}", "'a'", "the key `a` is given twice"),
        ("{1.5: a}", "1.5", "cannot be a float"),
        ("let a, (b, a) = c", "a", "the name `a` is given twice"),
        ("break", "break", "`break` outside a loop"),
        ("for a in b {}; continue", "continue", "`continue` outside a loop"),
        ("while (if a { break } else { b }) {}", "break", "outside a loop"),
        ("while a { fn f() { break } }", "break", "cannot leave the function"),
        ("while a { [if x { break } for x in b] }", "break", "cannot leave a comprehension"),
        ("while a { return }", "return", "outside a function"),
        ("f(a).b = 1", "f(a)", "cannot assign to this"),
        ("a, 1 = b", "1", "cannot assign to this"),
        ("a, b += c", "a, b", "`+=` updates one variable"),
        ("x[(i, j)]", "(i, j)", "write `[i, j]`"),
        ("x[..., 0, ...] = 1", "...", "only once"),
        ("let a: f32[..., ...] = b", "...", "only once"),
        ("@pinned for a in b {}", "@pinned", "only before `let`"),
    ]);
}

#[test]
fn every_short_run_of_tokens_gets_a_tree_or_an_error_with_a_place() {
    let pieces = r#"é 1. ( ) [ ] { } , : . .. = & // @on f" " ' \ ! # let fn if else for import"#;
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "\n", "\r", "“"]).collect();
    for (a, b) in pieces.iter().flat_map(|a| pieces.iter().map(move |b| (a, b))) {
        for text in pieces.iter().flat_map(|c| [format!("{a}{b}{c}"), format!("f'{a}{b}{c}'")]) {
            if let (sources, Err(error)) = parse(&text) {
                assert!(error.render(&sources).contains("test.tl:"), "for {text:?}");
            }
        }
    }
}
