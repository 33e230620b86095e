//! Functions that are written in tl, with the variables that they can read.

use std::rc::Rc;

use super::{Function, Home, Scope, Time, Value};
use crate::syntax::tree;

pub struct Closure {
    pub function: Rc<tree::Function>,
    pub name: Option<Rc<str>>,
    /// `None` for a function at the top of a library file, which sees only the built-ins.
    pub scope: Option<Rc<Scope>>,
    /// Its annotation.
    pub home: Option<Home>,
    /// For a function of the library, what errors inside it call it.
    pub operation: Option<&'static str>,
    pub created_at: Time,
}

impl Closure {
    pub fn of(value: &Value) -> Option<&Self> {
        match value {
            Value::Function(Function::Closure(closure)) => Some(closure),
            _ => None,
        }
    }

    pub fn into_value(self) -> Value {
        Value::Function(Function::Closure(Rc::new(self)))
    }

    pub fn is_library_function(&self) -> bool {
        self.scope.is_none()
    }

    /// As the subject of an error.
    pub fn title(&self) -> String {
        self.name.as_ref().map_or("this function".to_owned(), |name| format!("`{name}`"))
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        self.scope.take().into_iter().for_each(Scope::release);
    }
}
