//! Takes Python's values apart into a structure and its leaves, and puts them together again.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tl::{CallForm, Structure};
use tl_runtime::value::Constant;

use crate::dlpack::{Export, Import};
use crate::error;
use crate::library::Library;

/// It bounds the recursion, also for a list that holds itself.
const MAX_DEPTH: usize = 200;

pub enum Leaf<T> {
    Plain(Constant),
    Tensor(T),
}

pub type Argument = Leaf<Arc<Import>>;

/// A result that is not yet Python's.
pub struct Parts {
    pub structure: Structure,
    pub leaves: Vec<Leaf<Export>>,
}

#[derive(Default)]
pub struct Arguments<'py> {
    pub form: CallForm,
    pub leaves: Vec<Argument>,
    /// That of the first tensor.
    pub library: Option<Bound<'py, Library>>,
    /// Whether the call has to go through PyTorch's dispatcher. The leaves are then incomplete.
    pub needs_operator: bool,
}

impl<'py> Arguments<'py> {
    pub fn take(args: &Bound<'py, PyTuple>, kwargs: &Bound<'py, PyDict>, may_dispatch: bool) -> PyResult<Self> {
        let mut arguments = Self::default();
        let form = take_call(args, kwargs, &mut |leaf| arguments.take_leaf(leaf, may_dispatch))?;
        Ok(Self { form, ..arguments })
    }

    pub fn take_leaf(&mut self, object: &Bound<'py, PyAny>, may_dispatch: bool) -> PyResult<()> {
        if let Some(constant) = constant(object)? {
            self.leaves.push(Leaf::Plain(constant));
            return Ok(());
        }
        let Some(library) = Library::of(object)? else {
            self.leaves.push(Leaf::Plain(numpy_scalar(object)?));
            return Ok(());
        };
        if let Some(needs_operator) = library.get().needs_operator.as_ref().filter(|_| may_dispatch) {
            self.needs_operator =
                self.needs_operator || needs_operator.bind(object.py()).call1((object,))?.is_truthy()?;
        }
        if !self.needs_operator {
            self.leaves.push(Leaf::Tensor(Arc::new(Import::new(object, library.get())?)));
        }
        self.library.get_or_insert(library);
        Ok(())
    }
}

type Visit<'a, 'py> = &'a mut dyn FnMut(&Bound<'py, PyAny>) -> PyResult<()>;

/// Visits the leaves in order.
pub fn take_call<'py>(
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
    visit: Visit<'_, 'py>,
) -> PyResult<CallForm> {
    let positional = args.iter().map(|argument| take(&argument, 0, visit)).collect::<PyResult<_>>()?;
    Ok(CallForm { positional, keywords: take_fields(kwargs, 0, visit)?, vjps: Vec::new() })
}

fn take<'py>(object: &Bound<'py, PyAny>, depth: usize, visit: Visit<'_, 'py>) -> PyResult<Structure> {
    if depth > MAX_DEPTH {
        return Err(error(format!("an argument's lists and dicts nest more than {MAX_DEPTH} deep")));
    }
    if object.is_none() {
        Ok(Structure::None)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| take(&item?, depth + 1, visit)).collect::<PyResult<_>>().map(Structure::List)
    } else if let Ok(fields) = object.cast::<PyDict>() {
        take_fields(fields, depth + 1, visit).map(Structure::Record)
    } else {
        visit(object).map(|()| Structure::Leaf)
    }
}

fn take_fields<'py>(
    fields: &Bound<'py, PyDict>,
    depth: usize,
    visit: Visit<'_, 'py>,
) -> PyResult<Vec<(Arc<str>, Structure)>> {
    if fields.is_empty() {
        return Ok(Vec::new());
    }
    // This is a copy, which another thread cannot change. A subclass such as `OrderedDict` has an order of its own.
    let items = fields.as_mapping().items()?;
    let field = |item: Bound<'py, PyAny>| {
        let (key, value): (Bound<'py, PyAny>, Bound<'py, PyAny>) = item.extract()?;
        let Ok(key) = key.cast::<PyString>() else {
            return Err(error(format!("a dict that is passed to tl needs strings for keys, not {}", key.repr()?)));
        };
        Ok((text(key)?, take(&value, depth, visit)?))
    };
    items.iter().map(field).collect()
}

/// `None` unless it is one of Python's own numbers or strings.
pub fn constant(object: &Bound<'_, PyAny>) -> PyResult<Option<Constant>> {
    Ok(Some(if let Ok(bool) = object.cast::<PyBool>() {
        Constant::Bool(bool.is_true())
    } else if object.is_instance_of::<PyInt>() {
        Constant::Int(object.extract().map_err(|_| error("an int that is passed to tl must fit in 64 bits"))?)
    } else if let Ok(string) = object.cast::<PyString>() {
        Constant::Str(text(string)?)
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Constant::Float(float.value())
    } else {
        return Ok(None);
    }))
}

fn text(string: &Bound<'_, PyString>) -> PyResult<Arc<str>> {
    string.to_str().map(Arc::from).map_err(|_| error("a string that is passed to tl cannot hold a lone surrogate"))
}

/// One such as `numpy.float32(1)` is a number. Anything else that comes here is refused.
fn numpy_scalar(object: &Bound<'_, PyAny>) -> PyResult<Constant> {
    static SCALAR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if object.is_instance(SCALAR.import(object.py(), "numpy", "generic")?)?
        && let Some(constant) = constant(&object.call_method0("item")?)?
    {
        return Ok(constant);
    }
    let name = object.get_type().fully_qualified_name()?;
    Err(error(format!("a `{name}` cannot be passed to tl: it takes tensors, numbers, strings, None, lists and dicts")))
}

pub fn from_constant(py: Python<'_>, constant: Constant) -> PyResult<Bound<'_, PyAny>> {
    match constant {
        Constant::Bool(bool) => bool.into_bound_py_any(py),
        Constant::Int(int) => int.into_bound_py_any(py),
        Constant::Float(float) => float.into_bound_py_any(py),
        Constant::Str(text) => text.into_bound_py_any(py),
        Constant::Strings(items) => PyList::new(py, items.iter().map(|item| &**item)).map(Bound::into_any),
    }
}

type Made<'py> = PyResult<Bound<'py, PyAny>>;

/// Tensors become the library's. `function` makes the one that a path leads to.
pub fn assemble<'py>(
    parts: Parts,
    library: &Bound<'py, Library>,
    function: impl Fn(&[usize]) -> Made<'py>,
) -> Made<'py> {
    let py = library.py();
    let mut leaves = parts.leaves.into_iter().map(|leaf| match leaf {
        Leaf::Plain(constant) => from_constant(py, constant),
        Leaf::Tensor(export) => library.get().from_dlpack.bind(py).call1((export,)),
    });
    fill(py, &parts.structure, &mut Vec::new(), &mut leaves, &function)
}

pub fn fill<'py>(
    py: Python<'py>,
    structure: &Structure,
    path: &mut Vec<usize>,
    leaves: &mut dyn Iterator<Item = Made<'py>>,
    function: &dyn Fn(&[usize]) -> Made<'py>,
) -> Made<'py> {
    let mut part = |position, structure| {
        path.push(position);
        fill(py, structure, path, leaves, function).inspect(|_| path.truncate(path.len() - 1))
    };
    match structure {
        Structure::None => Ok(py.None().into_bound(py)),
        Structure::Leaf => leaves.next().expect("there is a result for each leaf"),
        Structure::Function => function(path),
        Structure::List(items) => {
            let items = items.iter().enumerate().map(|(position, item)| part(position, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Structure::Record(fields) => {
            let dict = PyDict::new(py);
            for (position, (key, field)) in fields.iter().enumerate() {
                dict.set_item(&**key, part(position, field)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
