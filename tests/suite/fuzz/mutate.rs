//! Small changes to bytes, and to a program's words.

use fastrand::Rng;

/// Each lies at an edge, or far past it: a large size in between would only be slow.
const NUMBERS: &str = "0 1 2 3 33 -1 -2 -33 2147483648 4294967297 1099511627776 4611686018427387904 \
                       9223372036854775807 -9223372036854775807 -9223372036854775808 0.0 0.5 1e308";
const VALUES: &str = "none true nan inf '' 'a' [] [0] [-1,0] [[]] [none] {} {a:1} f16 u8 bool i64 cuda(1) cpu \
                      range(0) range(3) print (fn(x)=>x) tensor(1) tensor(true) tensor([-1]) zeros(0) zeros(0,3) \
                      zeros(2,0,1) ones(1,1,1,1) eye(2) arange(3) rand(3)[rand(3)>2] int(rand(1)) \
                      (int(rand(1))-1) (int(rand(1))+4611686018427387904) (rand(1)[0].item()>2)";
const SUFFIXES: &str = "[0] [-1] [:0] [::-1] [none] [...] .T .shape .sum() .long() .half() .cuda() .item() .flatten()";
const OPERATORS: &str = "+ - * / // % ** @ & | ^ << >> == != < >=";
/// A statement goes in place of the `$`.
const WRAPPERS: [&str; 7] = [
    "for _ in range(2) { $ }",
    "for _ in list(range(20)) { $; if rand(1)[0] > 2 { break } }",
    "while rand(1)[0] > 2 { $ }",
    "if rand(1)[0] < 2 { $ }",
    "@cuda { $ }",
    "_ = timeit(fn() { assert(true); $ }, 1)",
    "_ = grad(fn(tracked) { $; tracked })(1.0)",
];

fn any<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split_whitespace().collect::<Vec<_>>()).unwrap()
}

/// One to three changes. `marks` are bytes that mean something in the format.
pub fn bytes(rng: &mut Rng, original: &[u8], marks: &[&[u8]]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..=3) {
        // Headers come first, so the start gets more than its share.
        let reach = if rng.bool() { bytes.len().min(200) } else { bytes.len() };
        let start = rng.usize(..=reach);
        let end = bytes.len().min(start + rng.usize(..12));
        let digits = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (end, new) = match rng.u8(..9) {
            _ if digits > 0 && rng.bool() => (start + digits, any(rng, NUMBERS).into()),
            0 => (bytes.len(), Vec::new()),
            1 => (end, Vec::new()),
            2 => (end, bytes[start..end].repeat(rng.choice([2, 3, 300]).unwrap())),
            3 => (end, vec![rng.choice([0, 0x7f, 0x80, 0xff]).unwrap(); end - start]),
            4 | 5 => (bytes.len().min(start + 1), vec![rng.u8(..)]),
            _ => (if rng.bool() { start } else { end }, rng.choice(marks).unwrap().to_vec()),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Names, numbers, strings, runs of an operator's signs, and single other characters.
fn words(text: &str) -> Vec<&str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_sign = |c: char| "+-*/%&|^<>=!".contains(c);
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '0'..='9' => rest.find(|c| !is_name(c) && c != '.'),
            '"' => rest[1..].find('"').map(|inside| inside + 2),
            _ if is_name(first) => rest.find(|c| !is_name(c)),
            _ if is_sign(first) => rest.find(|c| !is_sign(c)),
            _ => Some(first.len_utf8()),
        };
        let (word, after) = rest.split_at(length.unwrap_or(rest.len()));
        words.push(word);
        rest = after;
    }
    words
}

/// Changes a statement in ways that mostly keep its syntax, so that the later stages see it. `file` lends its names.
pub fn statement(rng: &mut Rng, original: &str, file: &str) -> String {
    let is_call = |pair: &&[&str]| pair[1] == "(" && pair[0].starts_with(char::is_alphabetic);
    let in_file = words(file);
    let functions: Vec<&str> = in_file.windows(2).filter(is_call).map(|pair| pair[0]).collect();
    let mut words: Vec<String> = words(original).into_iter().map(str::to_owned).collect();
    let mut changes = rng.choice([1, 1, 1, 2, 3]).unwrap();
    for _ in 0..words.len() * 4 {
        let at = rng.usize(..words.len());
        let (word, next) = (words[at].as_str(), words.get(at + 1).map_or("", String::as_str));
        let is_operand =
            at > 0 && matches!(words[at - 1].as_str(), "(" | "[" | " " | "=") && matches!(next, "," | ")" | "]");
        words[at] = match word.chars().next().unwrap() {
            '0'..='9' if rng.u8(..4) > 0 => any(rng, NUMBERS).to_owned(),
            first if first.is_ascii_digit() || (first.is_alphabetic() || first == '"') && is_operand => {
                any(rng, VALUES).to_owned()
            }
            _ if at > 0 && next == "(" && functions.contains(&word) => (*rng.choice(&functions).unwrap()).to_owned(),
            _ if OPERATORS.split(' ').any(|operator| operator == word) => any(rng, OPERATORS).to_owned(),
            ')' | ']' if matches!(next, "," | ")") && rng.bool() => format!("{word}{}", any(rng, SUFFIXES)),
            _ => continue,
        };
        changes -= 1;
        if changes == 0 {
            break;
        }
    }
    let changed = words.concat();
    if rng.u8(..4) == 0 { rng.choice(WRAPPERS).unwrap().replace('$', &changed) } else { changed }
}
