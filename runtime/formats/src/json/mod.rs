//! JSON as Python writes it, with `NaN` and `Infinity`. No object may repeat a key.

mod lines;
mod typed;

use std::collections::HashSet;
use std::sync::Arc;

use jiter::{Jiter, JiterError, LinePosition, Peek};
use tl_runtime::files::Json;
use tl_runtime::value::{Constant, HostError, MAX_ITEMS};

pub(super) use self::lines::read_lines;
pub(super) use self::typed::item;
use super::Source;

/// It bounds the recursion of the parser, and of whatever walks its result.
const MAX_DEPTH: usize = 100;

pub(super) fn parse(source: &Source) -> Result<Json, HostError> {
    let text = source.read_text()?;
    parse_bytes(text.as_bytes()).map_err(|error| HostError { help: error.help, ..source.error(&error.message) })
}

/// The error gives the line and column, but does not name a file.
pub(super) fn parse_bytes(bytes: &[u8]) -> Result<Json, HostError> {
    let mut parser = Parser::new(bytes);
    let json = parser.value(0).and_then(|json| parser.finish().map(|()| json));
    json.map_err(|fault| {
        let (reason, index, help) = parser.explain(fault, bytes);
        HostError { help, ..HostError::new(format!("{reason} at {}", LinePosition::find(bytes, index))) }
    })
}

/// The fix for a habit from another language, given the text at the fault.
fn remedy(rest: &[u8]) -> Option<&'static str> {
    let starts = |words: &[&str]| words.iter().any(|word| rest.starts_with(word.as_bytes()));
    match rest {
        _ if starts(&["//", "/*", "#"]) => Some("JSON has no comments"),
        _ if starts(&["'", "“", "”", "„"]) => Some("JSON's strings are in straight double quotes"),
        // `None` is taken for the start of `NaN`, so its fault is at the second letter.
        _ if starts(&["True", "False", "one"]) => Some("JSON has `true`, `false` and `null`"),
        _ if starts(&["\u{a0}"]) => Some("there is a no-break space here: type a plain one"),
        _ => None,
    }
}

/// Builds a [`Json`] from the tokens that `jiter` reads, and stops at a limit before the memory is spent.
struct Parser<'a> {
    tokens: Jiter<'a>,
    item_count: usize,
}

enum Fault {
    Syntax(JiterError),
    /// It is JSON, but is past a limit or repeats a key.
    Refused(String),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl<'a> Parser<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { tokens: Jiter::new(bytes).with_allow_inf_nan(), item_count: 0 }
    }

    fn finish(&mut self) -> Result<(), Fault> {
        Ok(self.tokens.finish()?)
    }

    /// What is wrong, at which of the parser's `bytes`, and how to mend it.
    fn explain(&self, fault: Fault, bytes: &[u8]) -> (String, usize, Option<String>) {
        match fault {
            Fault::Syntax(JiterError { error_type, index }) => {
                let help = remedy(bytes.get(index..).unwrap_or_default()).map(str::to_owned);
                (format!("it is not valid JSON: {error_type}"), index, help)
            }
            Fault::Refused(reason) => (reason, self.tokens.current_index(), None),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Json, Fault> {
        if self.item_count > MAX_ITEMS {
            return Err(Fault::Refused(format!("it has more than {MAX_ITEMS} items")));
        }
        if depth > MAX_DEPTH {
            return Err(Fault::Refused(format!("its arrays and objects nest more than {MAX_DEPTH} deep")));
        }
        self.item_count += 1;
        Ok(match self.tokens.peek()? {
            Peek::Null => self.tokens.known_null().map(|()| Json::None)?,
            Peek::Array => self.array(depth + 1)?,
            Peek::Object => self.object(depth + 1)?,
            Peek::String => Json::Leaf(Constant::Str(self.tokens.known_str()?.into())),
            next @ (Peek::True | Peek::False) => Json::Leaf(Constant::Bool(self.tokens.known_bool(next)?)),
            next => {
                // The crate's own conversion refuses integers beyond i64, which published configs have.
                let text = String::from_utf8_lossy(self.tokens.known_number_bytes(next)?);
                let number = text.parse().map(Constant::Int).or_else(|_| text.parse().map(Constant::Float));
                Json::Leaf(number.map_err(|_| Fault::Refused(format!("`{text}` is not a number")))?)
            }
        })
    }

    fn array(&mut self, depth: usize) -> Result<Json, Fault> {
        let (mut items, mut next) = (Vec::new(), self.tokens.known_array()?);
        while next.is_some() {
            items.push(self.value(depth)?);
            next = self.tokens.array_step()?;
        }
        Ok(Json::List(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, Fault> {
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        let mut next = self.tokens.known_object()?.map(Arc::<str>::from);
        while let Some(key) = next {
            if !seen.insert(key.clone()) {
                return Err(Fault::Refused(format!("the name `{key}` is repeated")));
            }
            fields.push((key, self.value(depth)?));
            next = self.tokens.next_key()?.map(Arc::from);
        }
        Ok(Json::Record(fields))
    }
}
