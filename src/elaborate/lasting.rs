//! What outlives one of the REPL's entries: the variables that later ones can read, and the tensors in those.
//!
//! Once the entry has run, its run-time numbers and sizes are known and become constants. So the only ids left are
//! those of tensors, which become the ids that the next entry will recall them under.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use tl_runtime::Kept;
use tl_runtime::value::Constant;

use super::calls::Closure;
use super::scope::{Scope, Variable};
use super::stored::{Recipe, Stored};
use crate::ir::{self, Builder, Instruction, Op, Program, Size, Transfer};
use crate::library::{Tensor, TensorValue, Value};
use crate::source::{Sources, Span};
use crate::syntax::partial;

pub struct Lasting {
    variables: Vec<Rc<Variable>>,
    /// For each tensor in them and in the answer, with the value that holds its elements.
    recipes: BTreeMap<ir::Value, (Recipe, ir::Value)>,
    /// The values that the program recalls, and those that it keeps, in order.
    held: Vec<ir::Value>,
    span: Span,
}

impl Lasting {
    /// Ends `program` with a `keep` of what it adds.
    pub fn keep(top: &Scope, answer: &Value, program: &mut Program, sources: &Sources, span: Span) -> Self {
        let (variables, ids) = reachable(top, answer, sources);
        let Program { values, body, .. } = program;
        let makers = body.instructions.iter().flat_map(|maker| maker.results.iter().map(move |&made| (made, maker)));
        let makers: HashMap<ir::Value, &Instruction> = makers.collect();
        let (mut recipes, mut needed, mut copies) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        // A closure may name a variable whose value never left a branch or a loop, as long as it does not read it.
        for id in ids.into_iter().filter(|id| makers.contains_key(id)) {
            if !values.is_tensor(id) {
                needed.insert(id);
                continue;
            }
            let (mut recipe, mut holder) = Recipe::of(id, &makers, values);
            if *values.tensor(holder) != recipe.beneath {
                let copy = values.twin(holder, recipe.beneath.placement);
                copies.push(Instruction::new(
                    Op::Transfer(Transfer::Place),
                    vec![holder],
                    vec![copy],
                    makers[&id].span,
                ));
                holder = copy;
            }
            needed.extend(recipe.sizes().iter().flat_map(|size| size.symbols()).chain([holder]));
            recipes.insert(id, (recipe, holder));
        }
        let recalls = body.instructions.iter().filter(|instruction| matches!(instruction.op, Op::Recall(_)));
        let mut held: Vec<ir::Value> = recalls.map(|recall| recall.results[0]).collect();
        held.iter().for_each(|recalled| _ = needed.remove(recalled));
        held.extend(&needed);
        body.instructions.extend(copies);
        body.instructions.push(Instruction::new(Op::Keep, needed.into_iter().collect(), Vec::new(), span));
        Self { variables, recipes, held, span }
    }

    /// Rewrites the variables, and `stored`, with the values that the run has `kept`. Gives the answer likewise.
    pub fn settle(self, kept: Vec<Kept>, stored: &mut Vec<Stored>, answer: &Value) -> Value {
        let Self { variables, recipes, held, span } = self;
        let known = held.into_iter().zip(stored.drain(..).map(|old| Kept::Tensor(old.elements)).chain(kept)).collect();
        let (next, settled, stored_anew) = Default::default();
        let mut settler = Settler { known, recipes, span, next, settled, stored: stored_anew };
        for variable in variables {
            variable.set(variable.value().map_held(&mut |held| settler.value(held)));
        }
        *stored = std::mem::take(&mut settler.stored);
        answer.map_held(&mut |held| settler.value(held))
    }
}

/// The variables that can be read from `top` or `answer`, and the ids in all their values.
fn reachable(top: &Scope, answer: &Value, sources: &Sources) -> (Vec<Rc<Variable>>, BTreeSet<ir::Value>) {
    let mut variables = top.own_variables();
    let mut seen: HashSet<_> = variables.iter().map(|variable| variable.born).collect();
    let (mut ids, mut visited, mut value) = (BTreeSet::new(), 0, answer.clone());
    loop {
        value.map_held(&mut |held| {
            ids.extend(held.id());
            variables.extend(captured(held, sources).into_iter().filter(|variable| seen.insert(variable.born)));
            held.clone()
        });
        let Some(next) = variables.get(visited) else { return (variables, ids) };
        (value, visited) = (next.value(), visited + 1);
    }
}

/// The variables that a function may read. Going by the names in its text spares the other locals of the call that
/// made it, which may be large, or may never have been computed.
fn captured(value: &Value, sources: &Sources) -> Vec<Rc<Variable>> {
    let Some(Closure { function, scope: Some(scope), .. }) = Closure::of(value) else { return Vec::new() };
    partial::names(sources.text(function.span)).filter_map(|name| scope.find(name)).collect()
}

struct Settler {
    known: HashMap<ir::Value, Kept>,
    recipes: BTreeMap<ir::Value, (Recipe, ir::Value)>,
    span: Span,
    /// The start of the next entry's program, built only for its ids.
    next: Builder,
    settled: HashMap<ir::Value, Tensor>,
    stored: Vec<Stored>,
}

impl Settler {
    fn value(&mut self, value: &Value) -> Value {
        match (value, value.id().map(|id| self.known.get(&id))) {
            (Value::Tensor(tensor), _) => self.tensor(tensor).map_or(Value::None, Value::Tensor),
            (_, Some(Some(Kept::Plain(constant)))) => Value::from_constant(constant.clone()),
            (_, Some(_)) => Value::None,
            (_, None) => value.clone(),
        }
    }

    fn tensor(&mut self, old: &Tensor) -> Option<Tensor> {
        let Some((mut recipe, holder)) = self.recipes.remove(&old.id) else {
            return self.settled.get(&old.id).cloned();
        };
        let Kept::Tensor(elements) = &self.known[&holder] else { unreachable!("a tensor's elements are kept") };
        recipe.sizes().into_iter().for_each(|size| *size = self.constant(size));
        let id = recipe.recall(self.stored.len(), &mut self.next, self.span);
        self.stored.push(Stored { elements: elements.clone(), recipe });
        let shape = self.next.values.tensor(id).shape.clone();
        let tensor = Rc::new(TensorValue { id, shape, dtype: old.dtype, home: old.home });
        Some(self.settled.entry(old.id).or_insert(tensor).clone())
    }

    fn constant(&self, size: &Size) -> Size {
        let times = |product: i128, symbol: &ir::Value| match self.known[symbol] {
            Kept::Plain(Constant::Int(factor)) => product.wrapping_mul(factor.into()),
            _ => unreachable!("a size is made of ints"),
        };
        let terms = size.terms().map(|(factors, coefficient)| factors.iter().fold(coefficient, times));
        Size::from(terms.fold(0, i128::wrapping_add) as i64)
    }
}
