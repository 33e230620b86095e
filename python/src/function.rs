//! The class `Function`: one of a session's functions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tl::{CallForm, Diagnostic, GenericFunction, Vjp};
use tl_runtime::Value;
use tl_runtime::cuda::OtherStreams;
use tl_runtime::host::RngState;

use crate::dlpack::Export;
use crate::library::{Holds, Library};
use crate::result_types;
use crate::shared::{Handle, Lent, Loan, Place, State};
use crate::values::{self, Argument, Arguments, Leaf, Parts};

#[pyclass(frozen, module = "tl_lang._native")]
pub struct Function {
    session: Arc<Handle>,
    place: Arc<Place>,
}

/// Keeps what a forward pass has read from files, for its backward pass.
#[pyclass(frozen, module = "tl_lang._native")]
pub struct Reads(Loan);

impl Function {
    pub fn new(session: Arc<Handle>, place: Place) -> Self {
        Self { session, place: Arc::new(place) }
    }
}

#[pymethods]
impl Function {
    #[getter]
    fn variable(&self) -> &str {
        &self.place.0
    }

    #[getter]
    fn compilations(&self, py: Python<'_>) -> PyResult<usize> {
        self.session.with(py, |state| Ok(generic(&mut state.functions, &self.place).compilations))
    }

    fn call<'py>(&self, args: &Bound<'py, PyTuple>, kwargs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let py = args.py();
        let Arguments { form, leaves, library, needs_operator } = Arguments::take(args, kwargs, true)?;
        if needs_operator {
            return Ok(py.NotImplemented().into_bound(py));
        }
        let library = library.map_or_else(|| Library::numpy(py), Ok)?;
        let (callee, holds) = ((&*self.session, &self.place), library.get().holds);
        let result = self.session.with(py, |state| call(state, callee, Some(&form), &leaves, holds))?;
        values::assemble(result, &library, |_| unreachable!("a call gives no function"))
    }

    fn call_as_operator<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
        vjps: Vec<(Vec<usize>, Vec<usize>)>,
        cotangents: Vec<Bound<'py, PyAny>>,
        rng: Option<[i64; 2]>,
        reads: Option<Bound<'py, Reads>>,
    ) -> PyResult<(Bound<'py, PyAny>, [i64; 2], Option<Reads>)> {
        let (py, mut arguments) = (args.py(), Arguments::take(args, kwargs, false)?);
        cotangents.iter().try_for_each(|cotangent| arguments.take_leaf(cotangent, false))?;
        let Arguments { mut form, leaves, library, .. } = arguments;
        form.vjps = vjps.into_iter().map(|(inputs, outputs)| Vjp { inputs, outputs }).collect();
        let library = library.map_or_else(|| Library::numpy(py), Ok)?;
        let (callee, holds) = ((&*self.session, &self.place), library.get().holds);
        let reads = reads.as_ref().map(Bound::get);
        let (result, RngState { seed, calls }, new_reads) = self.session.with(py, |state| {
            let before = state.session.machine.rng();
            rng.inspect(|&[seed, calls]| state.session.machine.restore_rng(RngState { seed, calls }));
            let recorded = rng.is_none().then(|| state.disk.record());
            reads.and_then(|Reads(loan)| state.loans.snapshot(loan)).into_iter().for_each(|it| state.disk.replay(it));
            let result = call(state, callee, Some(&form), &leaves, holds);
            // A backward pass repeats draws, and so must not move the generator.
            rng.inspect(|_| state.session.machine.restore_rng(before));
            let lend = |snapshot| Reads(self.session.lend(&mut state.loans, Lent::Snapshot(snapshot)));
            Ok((result?, before, recorded.filter(|snapshot| !snapshot.is_empty()).map(lend)))
        })?;
        Ok((
            values::assemble(result, &library, |_| unreachable!("a call gives no function"))?,
            [seed, calls],
            new_reads,
        ))
    }

    fn explain(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<String> {
        let Arguments { form, leaves, .. } = Arguments::take(args, kwargs, false)?;
        self.session.with(args.py(), |State { session, functions, streams, .. }| {
            generic(functions, &self.place).explain(session, &form, &values_of(&leaves, streams)?)
        })
    }

    fn infer<'py>(&self, args: &Bound<'py, PyTuple>, kwargs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let (form, parameters) = result_types::take_parameters(args, kwargs)?;
        let (structure, types) = self.session.with(args.py(), |State { session, functions, .. }| {
            generic(functions, &self.place).infer(session, &form, &parameters)
        })?;
        result_types::assemble(args.py(), &structure, types)
    }
}

fn generic<'a>(functions: &'a mut HashMap<Arc<Place>, GenericFunction>, place: &Arc<Place>) -> &'a mut GenericFunction {
    functions.entry(place.clone()).or_insert_with(|| GenericFunction::new(place.0.clone(), place.1.clone()))
}

fn values_of(arguments: &[Argument], streams: &mut OtherStreams) -> Result<Vec<Value>, Diagnostic> {
    let mut awaited = BTreeSet::new();
    let value = |argument: &Argument| match argument {
        Leaf::Plain(constant) => Ok(Value::Plain(constant.clone())),
        Leaf::Tensor(import) => {
            import.ready(streams, &mut awaited).map(Value::Tensor).map_err(|error| Diagnostic::error(error.message))
        }
    };
    arguments.iter().map(value).collect()
}

/// Calls the function at a place in a session, or without a `form` reads what is there. `state` is that session's.
pub fn call(
    state: &mut State,
    (handle, place): (&Handle, &Arc<Place>),
    form: Option<&CallForm>,
    arguments: &[Argument],
    holds: Holds,
) -> Result<Parts, Diagnostic> {
    let State { session, functions, loans, streams, .. } = state;
    let outcome = generic(functions, place).call(session, form, &values_of(arguments, streams)?);
    // The next call reads its files again.
    session.machine.environment().files.close_unused();
    let (structure, results) = outcome?;
    let leaf = |result| match result {
        Value::Plain(constant) => Ok(Leaf::Plain(constant)),
        Value::Tensor(tensor) => {
            Export::new(&mut session.machine, tensor, holds, |tensor| handle.lend(loans, Lent::Result(tensor)))
                .map(Leaf::Tensor)
        }
    };
    let leaves = results.into_iter().map(leaf).collect::<Result<_, _>>();
    let leaves = leaves.map_err(|failure| Diagnostic::error(failure.error.message))?;
    Ok(Parts { structure: structure.clone(), leaves })
}
