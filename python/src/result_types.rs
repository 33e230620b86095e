//! Types in place of values, for `torch.compile`. The classes are those of `tl_lang/_types.py`.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tl::{CallForm, Extent, Layout, Parameter, ResultType, Structure, TensorParameter};
use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::Kind;

use crate::{error, values};

const TYPES: &str = "tl_lang._types";

pub fn take_parameters<'py>(
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<(CallForm, Vec<Parameter>)> {
    let (py, mut parameters, mut symbols) = (args.py(), Vec::new(), 0..);
    let int_type = py.import(TYPES)?.getattr("IntType")?;
    let form = values::take_call(args, kwargs, &mut |leaf| {
        parameters.push(match values::constant(leaf)? {
            Some(constant) => Parameter::Constant(constant),
            None if leaf.is_instance(&int_type)? => Parameter::Plain(Kind::Int),
            None => {
                let name: String = leaf.getattr(intern!(py, "dtype"))?.extract()?;
                let dtype = DType::ALL.into_iter().find(|dtype| dtype.name() == name);
                let dtype = dtype.ok_or_else(|| error(format!("tl has no dtype for `{name}`")))?;
                let sizes: Vec<Bound<'py, PyAny>> = leaf.getattr(intern!(py, "shape"))?.extract()?;
                let mut symbolic = || Extent::Symbolic(symbols.next().unwrap_or_default());
                let shape =
                    sizes.iter().map(|size| size.extract().map_or_else(|_| symbolic(), Extent::Fixed)).collect();
                let device =
                    leaf.getattr(intern!(py, "gpu"))?.extract::<Option<u32>>()?.map_or(DeviceId::Cpu, DeviceId::Cuda);
                Parameter::Tensor(TensorParameter { dtype, shape, device, layout: Layout::Dense })
            }
        });
        Ok(())
    })?;
    Ok((form, parameters))
}

pub fn assemble<'py>(py: Python<'py>, structure: &Structure, types: Vec<ResultType>) -> PyResult<Bound<'py, PyAny>> {
    let classes = py.import(TYPES)?;
    let int = |polynomial| classes.call_method1("IntType", (polynomial,));
    let mut leaves = types.into_iter().map(|ty| match ty {
        ResultType::Constant(constant) => values::from_constant(py, constant),
        ResultType::Int(polynomial) => int(Some(polynomial)),
        ResultType::Tensor(dtype, shape, device) => {
            let gpu = if let DeviceId::Cuda(ordinal) = device { Some(ordinal) } else { None };
            let shape = shape.into_iter().map(int).collect::<PyResult<Vec<_>>>()?;
            classes.call_method1("TensorType", (dtype.name(), shape, gpu))
        }
        ResultType::Unknown => int(None),
    });
    values::fill(py, structure, &mut Vec::new(), &mut leaves, &|_| unreachable!("a call gives no function"))
}
