//! `tl_lang._native`, the native part of the Python package. `tl_lang/_native.pyi` describes it.
//!
//! A call has three steps. With the GIL, `values` takes the arguments apart. Without it, and with the session locked
//! by `shared`, the function is compiled and run. With the GIL again, `values` puts the result together.

mod console;
mod ctrl_c;
mod dlpack;
mod flags;
mod fork;
mod function;
mod library;
mod result_types;
mod session;
mod shared;
mod values;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

pyo3::create_exception!(
    tl_lang,
    Error,
    PyException,
    "An error in a tl program or in a call of it, with its whole message."
);

/// An error that has no place in a program, worded as those that do.
fn error(message: impl std::fmt::Display) -> PyErr {
    Error::new_err(format!("error: {message}"))
}

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| tl::cli::main(arguments));
    // No Rust `main` will end and do this. A reader that has gone is no error.
    let _ = std::io::stdout().flush();
    (0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(1)
}

#[pyfunction]
fn did_you_mean(name: &str, candidates: Vec<String>) -> Option<String> {
    tl::did_you_mean(name, candidates)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    // This library has its own copy of Rust's runtime, so the hook affects no other extension.
    tl::cli::hold_back_panics();
    if let Ok(register_at_fork) = py.import("os")?.getattr("register_at_fork") {
        let hooks = PyDict::new(py);
        hooks.set_item("before", wrap_pyfunction!(fork::hold_calls, module)?)?;
        hooks.set_item("after_in_parent", wrap_pyfunction!(fork::admit_calls, module)?)?;
        hooks.set_item("after_in_child", wrap_pyfunction!(fork::admit_calls_in_child, module)?)?;
        register_at_fork.call((), Some(&hooks))?;
    }
    // The extras install NVIDIA's libraries beside this package, in an environment that need not be active.
    let packages = py.import("sys")?.getattr("path")?.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok());
    tl_runtime::cuda::look_for_wheels_in(packages.collect());
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", py.get_type::<Error>())?;
    module.add_class::<dlpack::Export>()?;
    module.add_class::<function::Function>()?;
    module.add_class::<function::Reads>()?;
    module.add_class::<library::Library>()?;
    module.add_class::<session::Session>()?;
    module.add_function(wrap_pyfunction!(did_you_mean, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
