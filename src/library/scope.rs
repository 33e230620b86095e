//! Variables and lexical scopes. They are defined beside the values because closures capture scopes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;

use super::Value;
use super::usage::Charge;
use crate::source::Span;

/// A logical timestamp. It counts the variables and closures made so far, which tells those made inside a block.
pub type Time = u64;

pub struct Variable {
    pub name: Rc<str>,
    /// The time of the declaration, which also identifies the variable uniquely.
    pub created_at: Time,
    /// For a parameter or a `for` variable, the code that can read it.
    pub read_extent: Option<Span>,
    /// The latest statement that changed how many items it has, at any depth.
    pub resized_by: Cell<Option<Span>>,
    value: RefCell<Value>,
    _charge: Charge,
}

impl Variable {
    pub fn value(&self) -> Value {
        self.value.borrow().clone()
    }

    /// Sets the value, and returns the old one. The change is not logged, so the caller must log it to allow a
    /// rollback.
    pub fn replace(&self, value: Value) -> Value {
        self.value.replace(value)
    }
}

/// The variables of one block. A closure keeps its scope, and so sees them as they are when it is called.
pub struct Scope {
    parent: Option<Rc<Scope>>,
    /// Whether it is the outermost scope of a function or file.
    is_function: bool,
    variables: RefCell<IndexMap<Rc<str>, Rc<Variable>>>,
    _charge: Charge,
}

impl Scope {
    pub fn of_function(parent: Option<Rc<Scope>>) -> Rc<Self> {
        Self::new(parent, true)
    }

    pub fn inner(self: &Rc<Self>) -> Rc<Self> {
        Self::new(Some(self.clone()), false)
    }

    fn new(parent: Option<Rc<Scope>>, is_function: bool) -> Rc<Self> {
        Rc::new(Self { parent, is_function, variables: RefCell::default(), _charge: Charge::of_objects::<Self>(1) })
    }

    /// Adds a variable, in place of any that has its name.
    pub fn declare(&self, name: &Rc<str>, created_at: Time, read_extent: Option<Span>, value: Value) {
        let (value, _charge) = (RefCell::new(value), Charge::of_objects::<Variable>(1));
        let variable = Rc::new(Variable {
            name: name.clone(),
            created_at,
            read_extent,
            resized_by: Cell::new(None),
            value,
            _charge,
        });
        let mut variables = self.variables.borrow_mut();
        let (position, last) = (variables.insert_full(name.clone(), variable).0, variables.len() - 1);
        variables.move_index(position, last);
    }

    /// Drops a closure's scope. It may hold a chain of closures of any length, so a queue replaces recursion.
    pub(super) fn release(self: Rc<Self>) {
        thread_local!(static WAITING: RefCell<Option<Vec<Rc<Scope>>>> = const { RefCell::new(None) });
        let is_first = WAITING.with_borrow_mut(|waiting| {
            let is_first = waiting.is_none();
            waiting.get_or_insert_default().push(self);
            is_first
        });
        if is_first {
            std::iter::from_fn(|| WAITING.with_borrow_mut(|waiting| waiting.as_mut()?.pop())).for_each(drop);
            WAITING.set(None);
        }
    }

    fn outwards(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    fn own(&self, name: &str) -> Option<Rc<Variable>> {
        self.variables.borrow().get(name).cloned()
    }

    /// The variable that `name` reads.
    pub fn find(&self, name: &str) -> Option<Rc<Variable>> {
        self.outwards().find_map(|scope| scope.own(name))
    }

    /// The current function's variable of this name, which it may assign to.
    pub fn find_in_function(&self, name: &str) -> Option<Rc<Variable>> {
        match self.own(name) {
            None if !self.is_function => self.parent.as_ref()?.find_in_function(name),
            found => found,
        }
    }

    /// The variables of this scope alone, in the order of their declarations.
    pub fn own_variables(&self) -> Vec<Rc<Variable>> {
        self.variables.borrow().values().cloned().collect()
    }

    /// Captures the variables and their values for [`Self::restore`].
    pub fn snapshot(&self) -> Vec<(Rc<Variable>, Value)> {
        self.own_variables().into_iter().map(|variable| (variable.clone(), variable.value())).collect()
    }

    pub fn restore(&self, snapshot: Vec<(Rc<Variable>, Value)>) {
        let restored = |(variable, value): (Rc<Variable>, Value)| {
            variable.replace(value);
            (variable.name.clone(), variable)
        };
        self.variables.replace(snapshot.into_iter().map(restored).collect());
    }

    pub fn declared_since(&self, time: Time) -> Vec<Rc<Variable>> {
        self.variables.borrow().values().rev().take_while(|variable| variable.created_at >= time).cloned().collect()
    }

    pub fn visible_names(&self) -> Vec<Rc<str>> {
        self.outwards().flat_map(Scope::own_variables).map(|variable| variable.name.clone()).collect()
    }
}
