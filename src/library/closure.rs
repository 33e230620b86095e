//! Closures: functions written in tl, with the scopes that they capture.

use std::rc::Rc;

use super::{Function, Home, Scope, Time, Value};
use crate::syntax::tree;

pub struct Closure {
    pub function: Rc<tree::Function>,
    pub name: Option<Rc<str>>,
    /// The captured scope. It is `None` for a top-level library function, which sees only the built-ins.
    pub scope: Option<Rc<Scope>>,
    /// The placement that the function's annotation asks for.
    pub home: Option<Home>,
    /// For a library function, the operation name that errors inside it report.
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

    /// The function's name, worded as the subject of an error message.
    pub fn title(&self) -> String {
        self.name.as_ref().map_or("this function".to_owned(), |name| format!("`{name}`"))
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        self.scope.take().into_iter().for_each(Scope::release);
    }
}
