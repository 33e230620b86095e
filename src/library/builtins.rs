//! The built-in names: constants, intrinsics, and the functions of the standard library.
//!
//! **To add a function**, write it in a file of `std/`, starting a line with `fn`. A new file goes in [`FILES`], or
//! in [`MODULES`] if it must be imported. A file is parsed when it is first used. Library code alone can:
//! - use names that start with `_`: its helpers, and the intrinsics;
//! - define `_method_f`, which `x.f(...)` calls in place of `f`, and `_str_method_f`, which it calls on a string;
//! - define `_collected_f`, which `f([... for ...])` calls if only the run knows the comprehension's length;
//! - define `_complex_f`, which `f` becomes if an argument is complex;
//! - give a parameter the type `rest` (all further positional arguments, as a list), `sizes` (the same, or one list),
//!   `keywords` (all keyword arguments, as a record), `list`, `dtype` or `device`;
//! - write `*` among the parameters, as in Python, and yet pass those after it by position;
//! - pass `none` for a typed parameter whose default is `none`;
//! - write `@on(none)`, which does nothing, and `@on([a, b])`, which runs a block as one operation on those operands.
//!
//! **To add an intrinsic** `_f`, write `fn f(cx: &mut Context, [a, b]: &[Value; 2]) -> Result<Value>`, and name it in
//! its module's `INTRINSICS`.

use std::collections::HashMap;
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::host::OutputStream;

use super::{Context, Function, Result, Value, complex_name};

pub const IS_MAIN: &str = "is_main";
pub const METHOD_PREFIX: &str = "_method_";
pub const STR_METHOD_PREFIX: &str = "_str_method_";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(LibraryFile { name: $name, text: include_str!(concat!("std/", $name, ".tl")) }),*]
    };
}

const FILES: &[LibraryFile] = files![
    "core",
    "files",
    "strings",
    "make",
    "convert",
    "elementwise",
    "special",
    "activations",
    "complex",
    "reduce",
    "statistics",
    "shape",
    "rearrange",
    "pad",
    "index",
    "comprehensions",
    "order",
    "random",
    "products",
    "quantization",
    "einsum",
    "convolution",
    "pooling",
    "resize",
    "sampling",
    "signals",
    "layers",
    "losses",
    "gradients",
    "transformations"
];

/// The files whose public functions are not built in, but come with `import NAME`.
pub const MODULES: &[LibraryFile] = files!["optim", "linalg", "fft"];

const INTRINSICS: &[&[Intrinsic]] = &[
    super::assert_close::INTRINSICS,
    super::autocast::INTRINSICS,
    super::command_line::INTRINSICS,
    super::complex::INTRINSICS,
    super::custom_gradients::INTRINSICS,
    super::expect::INTRINSICS,
    super::files::INTRINSICS,
    super::gradients::INTRINSICS,
    super::lists_of_strings::INTRINSICS,
    super::optimizers::INTRINSICS,
    super::placement::INTRINSICS,
    super::predicates::INTRINSICS,
    super::process::INTRINSICS,
    super::pullbacks::INTRINSICS,
    super::sequence::INTRINSICS,
    super::sizes::INTRINSICS,
    super::strings::INTRINSICS,
    super::tensor::batches::INTRINSICS,
    super::tensor::elementwise::INTRINSICS,
    super::tensor::make::INTRINSICS,
    super::tensor::numerics::INTRINSICS,
    super::tensor::order::INTRINSICS,
    super::tensor::gather_scatter::INTRINSICS,
    super::tensor::products::INTRINSICS,
    super::tensor::random::INTRINSICS,
    super::tensor::reduce::INTRINSICS,
    super::tensor::views::INTRINSICS,
    super::text::INTRINSICS,
    super::timing::INTRINSICS,
    super::trees::INTRINSICS,
    super::vmap::INTRINSICS,
];

/// A file of the standard library.
pub struct LibraryFile {
    pub name: &'static str,
    pub text: &'static str,
}

/// A function written in Rust. It takes positional arguments only, and only the standard library can name it.
pub struct Intrinsic {
    pub(super) name: &'static str,
    pub run: fn(&mut dyn Caller, &[Value]) -> Result<Value>,
}

/// What an intrinsic needs from the evaluator.
pub trait Caller {
    fn context(&mut self) -> &mut Context;

    fn call_with(&mut self, function: &Value, positional: Vec<Value>, keywords: Vec<(Rc<str>, Value)>)
    -> Result<Value>;

    fn call(&mut self, function: &Value, positional: Vec<Value>) -> Result<Value> {
        self.call_with(function, positional, Vec::new())
    }
}

/// A table of intrinsics. Those after `; calling` take a [`Caller`] in place of the [`Context`].
macro_rules! intrinsics {
    ($($plain:ident),* $(; calling $($calling:ident),*)?) => {
        &[
            $(intrinsics!(@row $plain, caller => caller.context()),)*
            $($(intrinsics!(@row $calling, caller => caller),)*)?
        ]
    };
    (@row $function:ident, $caller:ident => $first:expr) => {
        Intrinsic {
            name: concat!("_", stringify!($function)),
            run: |$caller, arguments| {
                $function($first, arguments.try_into().expect("the library passes an intrinsic all its arguments"))
            },
        }
    };
}
pub(super) use intrinsics;

#[derive(Clone)]
pub enum Builtin {
    Value(Value),
    /// A function with this name in this file.
    Library(&'static str, &'static LibraryFile),
}

pub struct Builtins(HashMap<&'static str, Builtin>);

impl Builtins {
    pub fn new() -> Self {
        let constants = [
            ("cpu", Value::Device(DeviceId::Cpu)),
            ("cuda", Value::Device(DeviceId::Cuda(0))),
            ("pi", Value::Float(std::f64::consts::PI)),
            ("inf", Value::Float(f64::INFINITY)),
            ("nan", Value::Float(f64::NAN)),
            ("stdout", Value::Stream(OutputStream::Stdout)),
            ("stderr", Value::Stream(OutputStream::Stderr)),
            // The evaluator makes it true in the program's own file.
            (IS_MAIN, Value::Bool(false)),
            (complex_name(DType::F32), Value::ComplexDType(DType::F32)),
            (complex_name(DType::F64), Value::ComplexDType(DType::F64)),
        ];
        let dtypes = DType::ALL.map(|dtype| (dtype.name(), Value::DType(dtype)));
        let intrinsics =
            INTRINSICS.iter().copied().flatten().map(|row| (row.name, Value::Function(Function::Intrinsic(row))));
        let values =
            constants.into_iter().chain(dtypes).chain(intrinsics).map(|(name, value)| (name, Builtin::Value(value)));
        let written =
            |file: &'static LibraryFile| file.functions().map(move |name| (name, Builtin::Library(name, file)));
        let helpers_of_modules = MODULES.iter().flat_map(written).filter(|(name, _)| !Self::is_public(name));
        Self(values.chain(FILES.iter().flat_map(written)).chain(helpers_of_modules).collect())
    }

    /// Looks up any built-in, including those that only the library may name.
    pub fn get(&self, name: &str) -> Option<Builtin> {
        self.0.get(name).cloned()
    }

    pub fn public(&self, name: &str) -> Option<Builtin> {
        self.get(name).filter(|_| Self::is_public(name))
    }

    /// What `x.name(...)` calls.
    pub fn method(&self, name: &str, is_of_string: bool) -> Option<Builtin> {
        let prefixed = |prefix| self.get(&format!("{prefix}{name}"));
        let of_string = is_of_string.then(|| prefixed(STR_METHOD_PREFIX)).flatten();
        of_string.or_else(|| prefixed(METHOD_PREFIX)).or_else(|| self.public(name))
    }

    pub fn is_public(name: &str) -> bool {
        !name.starts_with('_')
    }

    /// The rest of each name that starts with `prefix`.
    pub fn names_after(&self, prefix: &str) -> impl Iterator<Item = &'static str> {
        self.0.keys().filter_map(move |name| name.strip_prefix(prefix))
    }

    pub fn public_names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied().filter(|name| Self::is_public(name))
    }
}

impl LibraryFile {
    /// The names of the file's functions, found without parsing the file.
    pub fn functions(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.text.lines().filter_map(|line| Some(line.strip_prefix("fn ")?.split_once('(')?.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Sources;

    #[test]
    fn no_name_is_defined_twice() {
        let intrinsics = INTRINSICS.iter().copied().flatten().map(|intrinsic| intrinsic.name);
        let written = FILES.iter().chain(MODULES).flat_map(LibraryFile::functions);
        let mut names: Vec<&str> = written.chain(intrinsics).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }

    #[test]
    fn every_file_parses() {
        for file in FILES.iter().chain(MODULES) {
            let mut sources = Sources::default();
            let id = sources.add_library(file.name, file.text);
            assert_eq!(crate::syntax::parse(&sources, id).err().map(|error| error.render(&sources)), None);
        }
    }
}
