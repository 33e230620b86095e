//! Chat templates: the Jinja programs that models come with, run by `minijinja` as transformers runs them.
//!
//! A template is data. It has no loader and no function that reaches a file, and its steps and its output are limited.

use std::fmt::Write;
use std::io;
use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value};
use tl_runtime::files::{ChatTemplate, Files, Json, RenderChat};
use tl_runtime::value::{BoundedText, HostError, HostValue, Tree, to_json};

use super::{Disk, Source, json};

const CONFIG: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
/// Without an extension, so that nothing is escaped as HTML.
const NAME: &str = "chat";
const MAX_TEMPLATE_BYTES: usize = 1 << 20;
/// A usual template takes about 50 for each message.
const MAX_STEPS: u64 = 20_000_000;
const MAX_JSON_DEPTH: usize = 100;

struct Jinja {
    environment: Environment<'static>,
    /// Such as `bos_token`, from the tokenizer's configuration.
    special_tokens: Vec<(Arc<str>, Value)>,
    path: Arc<str>,
}

/// A template file comes before the one in the configuration. The hub is asked for that file only if there is no other.
pub(super) fn open(disk: &Disk, tokenizer: &str) -> Result<ChatTemplate, HostError> {
    let folder = tokenizer.trim_end_matches(|c| !std::path::is_separator(c));
    let [config_path, template_path] = [CONFIG, TEMPLATE].map(|name| format!("{folder}{name}"));
    let (has_file, is_local) = (disk.exists(&template_path)?, !folder.contains("://"));
    let config = match has_file && is_local && !disk.exists(&config_path)? {
        true => None,
        false => Some(disk.find(&config_path).and_then(|source| Ok((json::parse(&source)?, source)))?),
    };
    let (text, source) = match config.as_ref().and_then(|(json, source)| Some((template_in(json)?, source))) {
        Some((text, source)) if !has_file => (text.to_owned(), source.clone()),
        _ => disk.find(&template_path).and_then(|source| Ok((source.read_text()?, source))).map_err(|error| {
            let help = format!("`chat` needs a `chat_template` in {CONFIG}, or a {TEMPLATE}; a base model has neither");
            if has_file { error } else { error.with_help(help) }
        })?,
    };
    let special_tokens = config.map(|(json, _)| special_tokens(&json)).unwrap_or_default();
    let jinja = Jinja { environment: compile(&text, &source)?, special_tokens, path: source.written.clone() };
    Ok(ChatTemplate::new(source.file_name(), Arc::new(jinja)))
}

/// A configuration has one template, or a list of named ones.
fn template_in(config: &Json) -> Option<&str> {
    let is_default = |named: &&Json| named.part("name").and_then(Json::as_str) == Some("default");
    match config.part("chat_template")? {
        Json::List(named) => named.iter().find(is_default)?.part("template")?.as_str(),
        only => only.as_str(),
    }
}

fn special_tokens(config: &Json) -> Vec<(Arc<str>, Value)> {
    let Json::Record(fields) = config else { return Vec::new() };
    let token = |(name, token): &(Arc<str>, Json)| {
        Some((name.clone(), token.part("content").unwrap_or(token).as_str()?.into()))
    };
    fields.iter().filter(|(name, _)| name.ends_with("_token")).filter_map(token).collect()
}

fn compile(text: &str, source: &Source) -> Result<Environment<'static>, HostError> {
    if text.len() > MAX_TEMPLATE_BYTES {
        return Err(source.error(&format!("its chat template is longer than {} MiB", MAX_TEMPLATE_BYTES >> 20)));
    }
    let invalid = |error: Error| source.error(&format!("its chat template is not valid: {error}"));
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(MAX_STEPS));
    environment.add_filter("tojson", tojson);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
    environment.add_function("strftime_now", strftime_now);
    environment.add_template_owned(NAME, without_generation_tags(&text.replace("\r\n", "\n"))).map_err(invalid)?;
    Ok(environment)
}

/// transformers has a tag of its own, which marks the assistant's text and changes nothing in it.
fn without_generation_tags(template: &str) -> String {
    let rewrite = |piece: &str| match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' '])) {
        Some("generation") => piece.replacen("generation", "if true", 1),
        Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
        _ => piece.to_owned(),
    };
    template.split_inclusive("{%").map(rewrite).collect()
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format)).map_err(|_| failure("this is not a format for a date"))?;
    Ok(text)
}

/// Python's `json.dumps`, where the crate's own filter would escape for HTML.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(failure("`tojson` cannot escape all but ASCII"));
    }
    options.assert_all_used()?;
    to_json(&from_value(value, 0)?).map_err(|error| failure(error.message))
}

fn from_value(value: &Value, depth: usize) -> Result<Tree<HostValue>, Error> {
    let field = |key: Value| Ok((key.to_string().into(), from_value(&value.get_item(&key)?, depth + 1)?));
    Ok(match value.kind() {
        _ if depth > MAX_JSON_DEPTH => return Err(failure("a value nests too deeply for `tojson`")),
        ValueKind::None | ValueKind::Undefined => Tree::None,
        ValueKind::Bool => Tree::Leaf(HostValue::Bool(value.is_true())),
        ValueKind::Number if value.is_integer() => Tree::Leaf(HostValue::Int(value.clone().try_into()?)),
        ValueKind::Number => Tree::Leaf(HostValue::Float(value.clone().try_into()?)),
        ValueKind::Map => Tree::Record(value.try_iter()?.map(field).collect::<Result<_, Error>>()?),
        ValueKind::Seq | ValueKind::Iterable => {
            Tree::List(value.try_iter()?.map(|item| from_value(&item, depth + 1)).collect::<Result<_, _>>()?)
        }
        _ => Tree::Leaf(HostValue::Str(value.to_string().into())),
    })
}

fn to_value(tree: &Tree<HostValue>) -> Value {
    match tree {
        Tree::None => ().into(),
        Tree::List(items) => items.iter().map(to_value).collect(),
        Tree::Record(fields) => Value::from_pairs(fields.iter().map(|(key, field)| (key.clone(), to_value(field)))),
        Tree::Leaf(HostValue::Bool(value)) => (*value).into(),
        Tree::Leaf(HostValue::Int(value)) => (*value).into(),
        Tree::Leaf(HostValue::Float(value)) => (*value).into(),
        Tree::Leaf(HostValue::Strings(items)) => items.iter().cloned().collect(),
        Tree::Leaf(text) => text.to_string().into(),
    }
}

/// A record of columns becomes a list of records.
fn message_list(messages: &Tree<HostValue>) -> Value {
    let Tree::Record(fields) = messages else { return to_value(messages) };
    let columns = Vec::from_iter(fields.iter().map(|(key, column)| (key, to_value(column))));
    let cell = |column: &Value, row| column.get_item_by_index(row).unwrap_or_default();
    let message = |row| Value::from_pairs(columns.iter().map(|(key, column)| (*key, cell(column, row))));
    (0..columns.first().and_then(|(_, column)| column.len()).unwrap_or(0)).map(message).collect()
}

impl RenderChat for Jinja {
    fn render(&self, messages: &Tree<HostValue>, adds_generation_prompt: bool) -> Result<String, HostError> {
        let given = [
            ("messages", message_list(messages)),
            ("add_generation_prompt", adds_generation_prompt.into()),
            ("tools", ().into()),
            ("documents", ().into()),
        ];
        let variables = self.special_tokens.iter().cloned().chain(given.map(|(name, value)| (name.into(), value)));
        BoundedText::written_by(|text| {
            let template = self.environment.get_template(NAME).map_err(io::Error::other)?;
            template.render_captured_to(Value::from_pairs(variables), text).map(drop).map_err(|error| {
                let reason = match error.kind() {
                    ErrorKind::OutOfFuel => format!("it takes more than {MAX_STEPS} steps"),
                    _ => error.to_string(),
                };
                io::Error::other(format!("the chat template in `{}` fails: {reason}", self.path))
            })
        })
    }
}
