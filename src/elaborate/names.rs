//! Name resolution for variables, built-ins and methods, with hints for names that are not found.

use std::collections::HashMap;
use std::rc::Rc;

use tl_runtime::value::Kind;

use super::Evaluator;
use crate::library::{
    Builtin, Builtins, Closure, Error, IS_MAIN, LibraryFile, METHOD_PREFIX, MODULES, Result, STR_METHOD_PREFIX, Scope,
    Value,
};
use crate::source::Span;
use crate::syntax::{self, tree::Name, tree::StatementKind, tree::WILDCARD};

const COLLECTED_PREFIX: &str = "_collected_";
const COMPLEX_PREFIX: &str = "_complex_";

/// What tl lacks of `torch`, its tensors, `torch.nn.functional`, `torch.linalg`, `torch.fft` and `torch.special`.
const PYTORCH_NAMES: &str = include_str!("pytorch_names.txt");

/// Names from Python, and what tl has for them.
const NAME_HINTS: &[(&[&str], &str)] = &[
    (&["True"], "write `true`"),
    (&["False"], "write `false`"),
    (&["None", "null", "nil"], "write `none`"),
    (&["torch", "F", "np", "numpy", "math"], "the functions need no prefix: write `zeros(3)`, `relu(x)`, `pi`, `f32`"),
    (&["nn", "self"], "a model is a record of tensors, and its layers are functions that take it"),
    (&["float16"], "write `f16`"),
    (&["float32"], "write `f32`"),
    (&["float64"], "write `f64`"),
    (&["int32"], "write `i32`"),
    (&["int64"], "write `i64`"),
    (&["uint8"], "write `u8`"),
    (&["complex64", "cfloat"], "write `c64`"),
    (&["complex128", "cdouble"], "write `c128`"),
    (&["real", "imag"], "it is a field: write `z.real` or `z.imag`"),
    (&["pass"], "leave the block empty: `{}`"),
    (&["tuple"], "write `list(...)`: lists and tuples are one type"),
    (&["dict"], "write a record: `{key: value}`"),
    (&["concat", "concatenate"], "write `cat`"),
    (&["array"], "write `tensor`"),
    (&["sgd", "adam", "adamw", "SGD", "Adam", "AdamW"], "write `import optim`, and `optim.sgd`, `.adam` or `.adamw`"),
    (&["clip_grad_norm", "clip_grad_norm_"], "write `import optim`, and `grads = optim.clip_grad_norm(grads, 1.0)`"),
    (&["input", "sys", "stdin"], "write `for line in lines(\"-\")`; `arg`, `exit` and `stderr` are built in too"),
    (
        &["open", "read", "write"],
        "read with `lines(path)` or `load(path)`, and write with `save(path, text, append=true)`",
    ),
    (&["os", "listdir", "pathlib", "Path"], "`glob(\"folder/*\")` lists a folder, and `exists(path)` tests a path"),
    (&["time", "perf_counter"], "write `now()`, which gives seconds"),
    (&["json", "loads", "dumps"], "write `parse_json(text, like={name: str})` or `to_json(value)`"),
    (&["csv", "pd", "pandas"], "write `load(path, like={name: str[_], price: f32[_]})` or `save(path, columns)`"),
    (&["plt", "matplotlib"], "write `plot(\"loss.svg\", {train: losses})`"),
    (&["__name__"], "write `if is_main { ... }`"),
    (&["no_grad", "inference_mode"], "leave it out: only what `grad` calls is differentiated"),
    (&["manual_seed"], "write `seed(n)`"),
    (&["inverse"], "write `import linalg`, and `linalg.inv`"),
    (&["jacrev", "jacfwd"], "write `jacobian`"),
];

const METHOD_HINTS: &[(&[&str], &str)] = &[
    (&["append", "push"], "nothing is changed in place: write `xs += [x]`"),
    (&["extend"], "nothing is changed in place: write `xs += more`"),
    (&["items"], "write `zip(keys(r), values(r))`"),
    (&["backward", "zero_grad", "requires_grad_"], "`grad(f)(params)` gives the gradients of a function"),
    (&["pin_memory"], "leave it out: tl pins what it copies. `@pinned let` keeps a whole tensor pinned"),
    (&["numpy", "tolist"], "a tensor can be printed or saved as it is, and `list(x)` gives its rows"),
    (&["astype", "type"], "write `x.to(dtype)`"),
    (&["bool"], "write `x.to(bool)`"),
    (&["t"], "write `x.T`"),
    (&["dim"], "write `x.ndim`"),
    (&["shape", "ndim", "dtype", "device", "T", "mT", "real", "imag"], "it is a field: leave out the brackets"),
    (&["add", "sub", "mul", "div", "add_", "sub_", "mul_", "div_"], "write the operator: `x + y`, or `x += y`"),
    (&["fill_", "zero_", "copy_"], "write `x[...] = value`"),
    (&["format"], "write an f-string: `f\"loss {loss:.4f}\"`"),
];

const KEYWORD_HINTS: &[(&[&str], &str)] = &[
    (&["non_blocking", "pin_memory"], "leave it out: tl pins and overlaps its copies by itself"),
    (&["requires_grad"], "leave it out: `grad(f)(params)` gives the gradients of a function"),
    (&["inplace", "out"], "assign the result: tl reuses memory by itself"),
    (&["generator"], "leave it out, and call `seed(n)` first"),
    (&["axis"], "write `dim`"),
];

/// What to write for a keyword of PyTorch's or NumPy's that tl's functions do not take.
pub fn keyword_hint(keyword: &str) -> Option<&'static str> {
    find_hint(KEYWORD_HINTS, keyword)
}

/// What to write for a name of Python's, or for one of its modules.
pub fn name_hint(name: &str) -> Option<&'static str> {
    find_hint(NAME_HINTS, name)
}

fn find_hint(hints: &[(&[&str], &'static str)], name: &str) -> Option<&'static str> {
    hints.iter().find(|(names, _)| names.contains(&name)).map(|(_, advice)| *advice)
}

/// Where a name that is no built-in is, in a module of tl's or only in PyTorch. A look-alike would mislead then: `std`
/// compiles in the place of `svd`.
fn whereabouts(name: &str) -> Option<String> {
    let has = |module: &&LibraryFile| Builtins::is_public(name) && module.functions().any(|function| function == name);
    match MODULES.iter().find(has).map(|module| module.name) {
        _ if MODULES.iter().any(|module| module.name == name) => Some(format!("write `import {name}` first")),
        Some(module) => Some(format!("write `import {module}`, and `{module}.{name}(...)`")),
        None => PYTORCH_NAMES.split_whitespace().any(|known| known == name).then(|| {
            format!("PyTorch has `{name}`, and tl does not: write it with the functions in the manual's library page")
        }),
    }
}

/// The built-ins, and the functions of those library files that have been parsed.
pub struct Library {
    builtins: Builtins,
    functions: HashMap<Rc<str>, Value>,
}

impl Library {
    pub fn new() -> Self {
        Self { builtins: Builtins::new(), functions: HashMap::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.builtins.public(name).is_some()
    }

    pub fn has_function(&self, name: &str) -> bool {
        matches!(self.builtins.public(name), Some(Builtin::Library(..)))
    }

    pub fn helper(&self, name: &str) -> Builtin {
        self.builtins.get(name).expect("the library defines its helpers")
    }

    pub fn complex_variant(&self, name: &str) -> Option<Builtin> {
        self.builtins.get(&format!("{COMPLEX_PREFIX}{name}"))
    }

    /// The variant of `stack` or its like that takes a comprehension of run-time length.
    pub fn collected_variant(&self, function: &Value) -> Option<Builtin> {
        let name = Closure::of(function).filter(|closure| closure.is_library_function())?.operation?;
        self.builtins.get(&format!("{COLLECTED_PREFIX}{name}"))
    }
}

impl Evaluator<'_> {
    /// The value of a variable or a built-in.
    pub(super) fn read(&mut self, name: &str, span: Span, scope: &Scope) -> Result<Value> {
        if name == WILDCARD {
            return Err(self.here(span).error("`_` drops a value, and cannot be read").help("give the value a name"));
        }
        match scope.find(name).map(|variable| variable.value()) {
            Some(Value::Conflict(conflict)) => return Err(self.conflict_error(&conflict, &format!("`{name}`"), span)),
            Some(value) => return Ok(value),
            None if name == IS_MAIN => return Ok(Value::Bool(self.cx.main_file == Some(span.file))),
            None => {}
        }
        match self.library.builtins.get(name).filter(|_| self.frame.is_library || Builtins::is_public(name)) {
            Some(builtin) => self.builtin(builtin),
            None => {
                let error = self.here(span).error(format!("there is no `{name}` here"));
                let builtins = self.library.builtins.public_names().map(Rc::from);
                Err(match name_hint(name).map(str::to_owned).or_else(|| whereabouts(name)) {
                    Some(advice) => error.help(advice),
                    // Only a speculation's first error is shown, and each skipped statement may cause another, so skip
                    // the search.
                    None if matches!(self.frame.speculation, Some(Some(_))) => error,
                    None => error.suggest(name, scope.visible_names().into_iter().chain(builtins)),
                })
            }
        }
    }

    /// The built-in that `receiver.name(...)` calls.
    pub(super) fn method(&mut self, receiver: &Value, name: &Name) -> Result<Value> {
        match self.library.builtins.method(&name.text, receiver.kind() == Some(Kind::Str)) {
            None | Some(Builtin::Value(_)) => Err(self.no_method(receiver, name)),
            Some(builtin) => self.builtin(builtin),
        }
    }

    fn no_method(&mut self, receiver: &Value, Name { text: name, span }: &Name) -> Error {
        let described = self.cx.describe(receiver);
        let error =
            self.here(*span).error(format!("{described} has no function `{name}`, and no built-in has that name"));
        let pure = name.strip_suffix('_').filter(|pure| self.library.has(pure));
        // PyTorch has tensors and modules, and not the user's own records.
        let is_known = |leaf: &Value| Closure::of(leaf).is_some_and(Closure::is_library_function);
        let is_pytorchs = matches!(receiver, Value::Tensor(_) | Value::Complex(_)) || receiver.leaves().any(is_known);
        match (find_hint(METHOD_HINTS, name), pure, receiver) {
            (Some(advice), ..) => error.help(advice),
            (_, Some(pure), _) => error.help(format!("nothing is changed in place: write `x = x.{pure}(...)`")),
            _ if let Some(advice) = whereabouts(name).filter(|_| is_pytorchs) => error.help(advice),
            (.., Value::Record(fields)) => error.suggest(name, fields.keys()),
            _ if receiver.kind() == Some(Kind::Str) => {
                let mut methods = Vec::from_iter(self.library.builtins.names_after(STR_METHOD_PREFIX));
                methods.sort_unstable();
                error.note(format!("strings have {}", methods.join(", "))).suggest(name, methods)
            }
            _ if receiver.is_list_of_strings() && &**name == "join" => error.help("write `separator.join(items)`"),
            _ => error.suggest(name, self.library.builtins.public_names()),
        }
    }

    pub(super) fn builtin(&mut self, builtin: Builtin) -> Result<Value> {
        match builtin {
            Builtin::Value(value) => Ok(value),
            Builtin::Library(name, file) => {
                if !self.library.functions.contains_key(name) {
                    self.parse_library_file(file)?;
                }
                Ok(self.library.functions[name].clone())
            }
        }
    }

    fn parse_library_file(&mut self, file: &LibraryFile) -> Result<()> {
        let id = self.sources.add_library(file.name, file.text);
        for statement in syntax::parse(self.sources, id)?.statements {
            if let StatementKind::Function { name, function } = statement.kind {
                let written = &file.text[name.span.range()];
                let prefixes = [METHOD_PREFIX, STR_METHOD_PREFIX, COLLECTED_PREFIX, COMPLEX_PREFIX];
                let operation = prefixes.iter().find_map(|prefix| written.strip_prefix(prefix)).unwrap_or(written);
                let closure = Closure {
                    function,
                    name: Some(operation.into()),
                    scope: None,
                    home: None,
                    operation: Some(operation),
                    created_at: 0,
                };
                self.library.functions.insert(name.text, closure.into_value());
            }
        }
        Ok(())
    }
}
