//! An array library, such as NumPy, as `tl_lang/_libraries.py` describes it.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

#[pyclass(frozen, module = "tl_lang._native")]
pub struct Library {
    pub from_dlpack: Py<PyAny>,
    pub to_capsule: Option<Py<PyAny>>,
    pub holds: Holds,
    pub needs_operator: Option<Py<PyAny>>,
    pub exportable: Option<Py<PyAny>>,
}

/// What a library's tensors can be.
#[derive(Clone, Copy)]
pub struct Holds {
    pub gpu: bool,
    pub bf16: bool,
}

#[pymethods]
impl Library {
    #[new]
    #[pyo3(signature = (from_dlpack, *, holds_gpu, holds_bf16, to_capsule=None, needs_operator=None, exportable=None))]
    fn new(
        from_dlpack: Py<PyAny>,
        holds_gpu: bool,
        holds_bf16: bool,
        to_capsule: Option<Py<PyAny>>,
        needs_operator: Option<Py<PyAny>>,
        exportable: Option<Py<PyAny>>,
    ) -> Self {
        Self { from_dlpack, to_capsule, holds: Holds { gpu: holds_gpu, bf16: holds_bf16 }, needs_operator, exportable }
    }
}

impl Library {
    /// `None` if the object is no tensor.
    pub fn of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, Self>>> {
        static LIBRARY_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let library =
            LIBRARY_OF.import(object.py(), "tl_lang._libraries", "library_of")?.call1((object.get_type(),))?;
        Ok(library.cast_into().ok())
    }

    pub fn numpy(py: Python<'_>) -> PyResult<Bound<'_, Self>> {
        static NUMPY: PyOnceLock<Py<Library>> = PyOnceLock::new();
        NUMPY.import(py, "tl_lang._libraries", "NUMPY").cloned()
    }
}
