//! A function that takes any arguments, and is specialized for them as calls come.
//!
//! Each *slot* of a call, which is a size, a number or a string, is either a constant of the specialization or a
//! run-time value. A float starts as a run-time value. Any other slot becomes one once it has changed, if the function
//! allows that. The *exact* specialization, in which every slot is a constant, defines what a call gives, so a call
//! does not depend on the ones before it.

use std::collections::{BTreeSet, HashMap};

use tl_runtime::value::{Constant, Kind};
use tl_runtime::{Value, check_interrupt};

use super::session::Traced;
use super::{CompiledFunction, ResultType, Session};
use crate::elaborate::{CallForm, Extent, Layout, Parameter, Signature, Structure, TensorParameter};
use crate::source::Diagnostic;

/// Beyond this many, the least recently used is dropped. A function may need a constant for every int that it gets.
const MAX_SPECIALIZATIONS: usize = 128;
/// How many elaborations may go into finding the slots that have to stay constants.
const MAX_ATTEMPTS: usize = 32;

pub struct GenericFunction {
    variable: String,
    path: Vec<usize>,
    /// Fallbacks first, and then from the oldest, since that has the most constants.
    specializations: Vec<Specialization>,
    calls: u64,
    /// How many specializations have been compiled.
    pub compilations: usize,
}

struct Specialization {
    form: Option<CallForm>,
    /// What its arguments have in common with others that only differ in their slots.
    outline: Vec<Parameter>,
    /// One for each slot. A fallback has none: it is exact, and stands in for a specialization that failed.
    bindings: Vec<Binding>,
    compiled: CompiledFunction,
    last_call: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Binding {
    /// It has had no other value yet.
    Unchanged(Constant),
    /// The function needs a constant.
    Constant,
    /// Sizes that have always been equal share this number, which is the position of the first.
    RunTime(usize),
}

struct Slot {
    value: Constant,
    is_size: bool,
}

impl GenericFunction {
    /// The part of a session's variable that these positions in its lists and records lead to.
    pub fn new(variable: String, path: Vec<usize>) -> Self {
        Self { variable, path, specializations: Vec::new(), calls: 0, compilations: 0 }
    }

    /// Drops the specializations, which hold the session's variables as they were.
    pub fn forget(&mut self) {
        self.specializations.clear();
    }

    /// Calls the function with these leaves, or without a `form` reads it. Gives the result's structure and leaves.
    pub fn call(
        &mut self,
        session: &mut Session,
        form: Option<&CallForm>,
        arguments: &[Value],
    ) -> Result<(&Structure, Vec<Value>), Diagnostic> {
        let fits = |known: &Specialization| known.form.as_ref() == form && known.accepts(arguments);
        let found = self.specializations.iter().position(fits);
        let mut position = match found {
            Some(position) if self.specializations[position].compiled.is_current(&session.machine) => position,
            _ => self.specialize(session, form, arguments, found)?,
        };
        let results = match self.specializations[position].compiled.call(&mut session.machine, arguments) {
            Ok(results) => results,
            Err(failure) => {
                let results = self.fall_back(session, position, arguments, failure)?;
                position = 0;
                results
            }
        };
        self.calls += 1;
        self.specializations[position].last_call = self.calls;
        Ok((&self.specializations[position].compiled.structure, results))
    }

    /// What a first call with these arguments would do, as `tl explain` shows it.
    pub fn explain(&self, session: &mut Session, form: &CallForm, arguments: &[Value]) -> Result<String, Diagnostic> {
        let traced = self.generalize(session, Some(form), arguments, &mut next_bindings(&slots(arguments), None))?;
        session.explain(traced, &self.variable, &self.path)
    }

    /// The structure of a call's result and the types of its leaves. Nothing runs.
    pub fn infer(
        &self,
        session: &mut Session,
        form: &CallForm,
        parameters: &[Parameter],
    ) -> Result<(Structure, Vec<ResultType>), Diagnostic> {
        let traced = session.trace(&self.variable, Signature { path: &self.path, form: Some(form), parameters })?;
        session.result_types(traced)
    }

    /// Adds a specialization in place of the `outdated` one, and gives its position.
    fn specialize(
        &mut self,
        session: &mut Session,
        form: Option<&CallForm>,
        arguments: &[Value],
        outdated: Option<usize>,
    ) -> Result<usize, Diagnostic> {
        let outline = parameters(arguments, |_| Some(0));
        let is_kin = |known: &&Specialization| {
            known.form.as_ref() == form && known.outline == outline && !known.bindings.is_empty()
        };
        let latest = self.specializations.iter().rfind(is_kin).map(|latest| &latest.bindings[..]);
        let mut bindings = next_bindings(&slots(arguments), latest);
        let traced = self.generalize(session, form, arguments, &mut bindings)?;
        let compiled = session.load(traced)?;
        self.compilations += 1;
        outdated.map(|position| self.specializations.remove(position));
        self.make_room();
        self.specializations.push(Specialization { form: form.cloned(), outline, bindings, compiled, last_call: 0 });
        Ok(self.specializations.len() - 1)
    }

    /// Elaborates with as many of the run-time `bindings` as the function allows, and makes constants of the others.
    fn generalize(
        &self,
        session: &mut Session,
        form: Option<&CallForm>,
        arguments: &[Value],
        bindings: &mut [Binding],
    ) -> Result<Traced, Diagnostic> {
        let trace = |session: &mut Session, symbols: &BTreeSet<usize>| {
            let parameters = parameters(arguments, |slot| bindings[slot].symbol().filter(|it| symbols.contains(it)));
            session.trace(&self.variable, Signature { path: &self.path, form, parameters: &parameters })
        };
        let (mut best, mut accepted) = (trace(session, &BTreeSet::new())?, BTreeSet::new());
        let exact_widenings = std::mem::take(&mut best.widenings);
        let wanted = Vec::from_iter(BTreeSet::from_iter(bindings.iter().filter_map(Binding::symbol)));
        // Bisection finds the symbols that the function refuses.
        let mut waiting = vec![&wanted[..]];
        for _ in 0..MAX_ATTEMPTS {
            let Some(batch) = waiting.pop().filter(|batch| !batch.is_empty()) else { break };
            let symbols = accepted.iter().chain(batch).copied().collect();
            match trace(session, &symbols) {
                // A branch that a constant decides does not turn an int into a float, as a run-time one may.
                Ok(traced) if traced.widenings.is_subset(&exact_widenings) => (best, accepted) = (traced, symbols),
                _ if batch.len() > 1 => waiting.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
                _ => {}
            }
            check_interrupt(session.interrupt()).map_err(|stop| Diagnostic::error(stop.message))?;
        }
        let is_refused = |binding: &&mut Binding| binding.symbol().is_some_and(|symbol| !accepted.contains(&symbol));
        bindings.iter_mut().filter(is_refused).for_each(|binding| *binding = Binding::Constant);
        Ok(best)
    }

    /// Gives a failed call the outcome of its exact specialization, which may be another error or none: only a constant
    /// 1 broadcasts. If that succeeds, it becomes the first specialization.
    fn fall_back(
        &mut self,
        session: &mut Session,
        failed: usize,
        arguments: &[Value],
        failure: Diagnostic,
    ) -> Result<Vec<Value>, Diagnostic> {
        let Specialization { form, outline, bindings, .. } = &self.specializations[failed];
        let run_time = slots(arguments).into_iter().zip(bindings).filter(|(_, binding)| binding.symbol().is_some());
        let kinds = BTreeSet::from_iter(run_time.map(|(slot, _)| slot.value.kind()));
        if kinds.is_empty() || session.interrupt().is_raised() {
            return Err(failure);
        }
        let (effects, parameters) = (session.machine.last_effects(), parameters(arguments, |_| None));
        let signature = Signature { path: &self.path, form: form.as_ref(), parameters: &parameters };
        let traced = session.trace(&self.variable, signature)?;
        // A first call has run-time floats too, and a second run would see what the first has saved.
        if kinds.iter().all(|kind| *kind == Kind::Float) || effects.is_irreversible {
            return Err(failure);
        }
        let compiled = session.load(traced)?;
        session.machine.skip_prints(effects.prints);
        let results = compiled.call(&mut session.machine, arguments)?;
        let (form, outline) = (form.clone(), outline.clone());
        self.compilations += 1;
        self.make_room();
        self.specializations.insert(0, Specialization { form, outline, bindings: Vec::new(), compiled, last_call: 0 });
        Ok(results)
    }

    fn make_room(&mut self) {
        let all = &mut self.specializations;
        if all.len() >= MAX_SPECIALIZATIONS {
            (0..all.len()).min_by_key(|&position| all[position].last_call).map(|oldest| all.remove(oldest));
        }
    }
}

impl Specialization {
    fn accepts(&self, arguments: &[Value]) -> bool {
        let mut symbols = Vec::new();
        let mut pairs = self.compiled.parameters.iter().zip(arguments);
        pairs.len() == arguments.len()
            && pairs.all(|(parameter, argument)| parameter.accepts(argument, &mut symbols))
            && symbols.iter().all(|&(_, size)| size != 1)
    }
}

impl Binding {
    fn symbol(&self) -> Option<usize> {
        if let Self::RunTime(symbol) = self { Some(*symbol) } else { None }
    }
}

/// A size of 1 and a bool are no slots, since they are always constants.
fn slots(arguments: &[Value]) -> Vec<Slot> {
    let mut slots = Vec::new();
    for argument in arguments {
        match argument {
            Value::Plain(Constant::Bool(_)) => {}
            Value::Plain(value) => slots.push(Slot { value: value.clone(), is_size: false }),
            Value::Tensor(tensor) => {
                let sizes = tensor.shape().iter().filter(|&&size| size != 1);
                slots.extend(sizes.map(|&size| Slot { value: Constant::Int(size as i64), is_size: true }));
            }
        }
    }
    slots
}

/// The parameters for these arguments. `symbol` gives one for the position of each slot that is a run-time value.
fn parameters(arguments: &[Value], symbol: impl Fn(usize) -> Option<usize>) -> Vec<Parameter> {
    let mut symbols = (0..).map(symbol);
    let mut next = move || symbols.next().flatten();
    let parameter = |argument: &Value| match argument {
        Value::Plain(value) if value.kind() != Kind::Bool && next().is_some() => Parameter::Plain(value.kind()),
        Value::Plain(value) => Parameter::Constant(value.clone()),
        Value::Tensor(tensor) => {
            let extent = |&size| (size != 1).then(&mut next).flatten().map_or(Extent::Fixed(size), Extent::Symbolic);
            let shape = tensor.shape().iter().map(extent).collect();
            let layout = if tensor.is_dense() { Layout::Dense } else { Layout::Strided };
            Parameter::Tensor(TensorParameter { dtype: tensor.dtype(), shape, device: tensor.device(), layout })
        }
    };
    arguments.iter().map(parameter).collect()
}

/// The bindings to try for these slots, after those of the `latest` specialization with the same outline.
fn next_bindings(slots: &[Slot], latest: Option<&[Binding]>) -> Vec<Binding> {
    let mut symbols = HashMap::new();
    let binding = |(position, Slot { value, is_size }): (usize, &Slot)| match latest.map(|all| &all[position]) {
        None if value.kind() != Kind::Float => Binding::Unchanged(value.clone()),
        Some(Binding::Unchanged(earlier)) if earlier == value => Binding::Unchanged(value.clone()),
        Some(Binding::Constant) => Binding::Constant,
        Some(earlier) if *is_size => Binding::RunTime(*symbols.entry((earlier, value.clone())).or_insert(position)),
        _ => Binding::RunTime(position),
    };
    slots.iter().enumerate().map(binding).collect()
}
