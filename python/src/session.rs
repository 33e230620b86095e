//! The class `Session`: a program's variables.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tl::GenericFunction;

use crate::function::{self, Function};
use crate::library::Library;
use crate::shared::{Handle, State};
use crate::{flags, values};

#[pyclass(frozen, module = "tl_lang._native")]
pub struct Session(Arc<Handle>);

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, flags: Vec<(String, String)>, named_values: Vec<(String, String)>) -> PyResult<Self> {
        Ok(Self(Arc::new(Handle::new(py, flags::parse(&flags)?, named_values)?)))
    }

    fn run(&self, py: Python<'_>, name: &str, source: &str) -> PyResult<Vec<String>> {
        self.0.with(py, |state| state.session.run(name, source).inspect(|_| forget_compiled(state)))
    }

    fn run_file(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
        self.0.with(py, |state| state.session.run_file(&path).inspect(|_| forget_compiled(state)))
    }

    fn names(&self, py: Python<'_>) -> PyResult<Vec<(String, bool)>> {
        self.0.with(py, |state| Ok(state.session.names()))
    }

    fn function(&self, name: String) -> Function {
        Function::new(self.0.clone(), (name, Vec::new()))
    }

    fn read<'py>(&self, name: String, wrap_function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, place) = (wrap_function.py(), Arc::new((name, Vec::new())));
        let numpy = Library::numpy(py)?;
        let holds = numpy.get().holds;
        let result = self.0.with(py, |state| function::call(state, (&self.0, &place), None, &[], holds))?;
        values::assemble(result, &numpy, |path| {
            wrap_function.call1((Function::new(self.0.clone(), (place.0.clone(), path.to_vec())),))
        })
    }

    fn release_unused(&self, py: Python<'_>) -> PyResult<()> {
        self.0.with(py, |state| {
            state.session.machine.release_unused();
            Ok(())
        })
    }

    /// Stands in for a bug, which no input is known to cause.
    fn panic(&self, py: Python<'_>, message: &str) -> PyResult<()> {
        self.0.with(py, |_| panic!("{message}"))
    }
}

/// Functions were compiled with the variables as they were.
fn forget_compiled(state: &mut State) {
    state.functions.values_mut().for_each(GenericFunction::forget);
    state.session.machine.release_unused();
}
