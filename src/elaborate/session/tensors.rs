//! The tensors that a session's variables hold between entries.
//!
//! Each is an IR value that every later entry may use, and becomes a parameter of those that do. So an entry pays
//! nothing for the others. A closure and its scope keep each other alive, so reference counts on the values could not
//! tell when a tensor is unreachable: each top-level variable lists the tensors that it reaches instead.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use tl_runtime::Tensor;

use super::recipe::Recipe;
use crate::ir::{self, Block, Type, Values};
use crate::source::Span;

#[derive(Default)]
pub struct SessionTensors {
    /// Starts with one for each slot. An entry's values follow those while it is compiled.
    pub values: Values,
    slots: Vec<Option<Slot>>,
    empty_slots: Vec<ir::Value>,
    /// By the name of each top-level variable.
    reached: HashMap<Rc<str>, BTreeSet<ir::Value>>,
}

struct Slot {
    elements: Tensor,
    recipe: Recipe,
    /// How many variables reach it.
    holders: usize,
}

impl SessionTensors {
    /// Whether `value` is one of the session's, and not an entry's own.
    pub fn contains(&self, value: ir::Value) -> bool {
        value.index() < self.slots.len()
    }

    pub fn forget_entry_values(&mut self) {
        self.values.truncate(self.slots.len());
    }

    /// Adds a parameter to `body` for each tensor that it uses, and gives the arguments for those.
    pub fn bind(&mut self, body: &mut Block, span: Span) -> Vec<tl_runtime::Value> {
        let mut used = BTreeSet::<ir::Value>::new();
        body.walk(&mut |user| used.extend(user.operands.iter().filter(|&&operand| self.contains(operand))));
        let (mut views, mut arguments) = (Vec::new(), Vec::new());
        for tensor in used {
            let slot = self.slots[tensor.index()].as_ref().expect("a variable reaches each tensor that can be used");
            body.parameters.push(slot.recipe.emit(tensor, &mut self.values, &mut views, span));
            arguments.push(tl_runtime::Value::Tensor(slot.elements.clone()));
        }
        body.instructions.splice(..0, views);
        arguments
    }

    /// Stores a tensor that no variable reaches yet. The entry's values must have been forgotten.
    pub fn insert(&mut self, elements: Tensor, recipe: Recipe) -> ir::Value {
        let ty = Type::Tensor(recipe.ty().clone());
        let id = self.empty_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.values.add(ty.clone())
        });
        (self.values[id].ty, self.values[id].name) = (ty, None);
        self.slots[id.index()] = Some(Slot { elements, recipe, holders: 0 });
        id
    }

    /// Records what a variable reaches from now on, and gives what it reached before.
    pub fn set_reached(&mut self, variable: &Rc<str>, tensors: BTreeSet<ir::Value>) -> BTreeSet<ir::Value> {
        tensors.iter().for_each(|&tensor| self.slot(tensor).holders += 1);
        let before = self.reached.insert(variable.clone(), tensors).unwrap_or_default();
        before.iter().for_each(|&tensor| self.slot(tensor).holders -= 1);
        before
    }

    pub fn free_if_unreached(&mut self, tensor: ir::Value) {
        if self.slots[tensor.index()].take_if(|slot| slot.holders == 0).is_some() {
            self.empty_slots.push(tensor);
        }
    }

    fn slot(&mut self, tensor: ir::Value) -> &mut Slot {
        self.slots[tensor.index()].as_mut().expect("a tensor is stored while a variable reaches it")
    }
}
