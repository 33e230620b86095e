//! An entry's live-outs: the tensors and run-time numbers that it makes, and that later entries can read.
//!
//! They are the results of the entry's function. Once that has run, numbers and sizes become constants, and tensors
//! become the session's. Only the variables that the entry changed are looked at.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use tl_runtime::value::Constant;

use super::recipe::Recipe;
use super::tensors::SessionTensors;
use crate::ir::{self, Block, Control, Instruction, Op, Size, Transfer};
use crate::library::{Closure, Scope, Tensor, TensorValue, Value, Variable};
use crate::source::{Sources, Span};
use crate::syntax::partial;

pub struct LiveOuts {
    /// The top-level variables that the entry changed.
    roots: Vec<Root>,
    /// For each new tensor in them and in the answer, with the value that holds its elements.
    recipes: BTreeMap<ir::Value, (Recipe, ir::Value)>,
    results: Vec<ir::Value>,
}

struct Root {
    variable: Rc<Variable>,
    /// The variables below the top level that the closures in it can read.
    captured: Vec<Rc<Variable>>,
}

impl LiveOuts {
    /// Ends `body` with a yield of the live-outs.
    pub fn yield_from(
        body: &mut Block,
        (top, changed, answer): (&Scope, Vec<Rc<Variable>>, &Value),
        tensors: &mut SessionTensors,
        sources: &Sources,
        span: Span,
    ) -> Self {
        let root = |variable: Rc<Variable>| Root { captured: captured(&variable.value(), top, sources), variable };
        let roots: Vec<Root> = changed.into_iter().map(root).collect();
        let mut ids = ids_in(roots.iter().flat_map(Root::values).chain([answer.clone()]));
        let makers = body.instructions.iter().flat_map(|maker| maker.results.iter().map(move |&made| (made, maker)));
        let makers: HashMap<ir::Value, &Instruction> = makers.collect();
        // A closure may name a variable whose value never left a branch or a loop, as long as it does not read it.
        ids.retain(|id| makers.contains_key(id) && !tensors.contains(*id));

        let (mut recipes, mut results, mut copies) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        let values = &mut tensors.values;
        for id in ids {
            if !values.is_tensor(id) {
                results.insert(id);
                continue;
            }
            let (mut recipe, mut holder) = Recipe::of(id, &makers, values);
            if *values.tensor(holder) != recipe.beneath {
                let (place, copy) =
                    (Op::Transfer(Transfer::Place), values.add_replica(holder, recipe.beneath.placement));
                copies.push(Instruction::new(place, vec![holder], vec![copy], makers[&id].span));
                holder = copy;
            }
            results.extend(recipe.sizes().iter().flat_map(|size| size.symbols()).chain([holder]));
            recipes.insert(id, (recipe, holder));
        }
        let results = Vec::from_iter(results);
        body.instructions.extend(copies);
        body.instructions.push(Instruction::new(Op::Control(Control::Yield), results.clone(), Vec::new(), span));
        Self { roots, recipes, results }
    }

    /// Rewrites the variables with the `results` of the entry's call, and gives the answer likewise.
    pub fn settle(self, results: Vec<tl_runtime::Value>, tensors: &mut SessionTensors, answer: &Value) -> Value {
        let (known, first_own) = (self.results.into_iter().zip(results).collect(), tensors.values.len());
        let mut settler = Settler { known, first_own, recipes: self.recipes, tensors, settled: HashMap::new() };
        let mut seen = HashSet::new();
        for variable in self.roots.iter().flat_map(Root::variables).filter(|variable| seen.insert(variable.created_at))
        {
            variable.replace(variable.value().deep_map(&mut |leaf| settler.value(leaf)));
        }
        let answer = answer.deep_map(&mut |leaf| settler.value(leaf));

        let mut suspects: Vec<ir::Value> = settler.settled.values().map(|tensor| tensor.id).collect();
        for root @ Root { variable, .. } in &self.roots {
            variable.value().give_name(&mut tensors.values, &|| variable.name.to_string());
            suspects.extend(tensors.set_reached(&variable.name, ids_in(root.values())));
        }
        suspects.into_iter().for_each(|tensor| tensors.free_if_unreached(tensor));
        answer
    }
}

impl Root {
    fn variables(&self) -> impl Iterator<Item = &Rc<Variable>> {
        self.captured.iter().chain([&self.variable])
    }

    fn values(&self) -> impl Iterator<Item = Value> {
        self.variables().map(|variable| variable.value())
    }
}

fn for_each_leaf(value: &Value, mut visit: impl FnMut(&Value)) {
    value.deep_map(&mut |leaf| {
        visit(leaf);
        leaf.clone()
    });
}

fn ids_in(values: impl Iterator<Item = Value>) -> BTreeSet<ir::Value> {
    let mut ids = BTreeSet::new();
    values.for_each(|value| for_each_leaf(&value, |leaf| ids.extend(leaf.id())));
    ids
}

/// The variables below the top level that the closures in `value` may read, also through each other. Going by the
/// names in a closure's text spares the other locals of the call that made it, which may be large.
fn captured(value: &Value, top: &Scope, sources: &Sources) -> Vec<Rc<Variable>> {
    let is_local =
        |variable: &Rc<Variable>| top.find(&variable.name).is_none_or(|other| other.created_at != variable.created_at);
    let (mut variables, mut seen) = (Vec::<Rc<Variable>>::new(), HashSet::new());
    let (mut value, mut visited) = (value.clone(), 0);
    loop {
        for_each_leaf(&value, |leaf| {
            if let Some(Closure { function, scope: Some(scope), .. }) = Closure::of(leaf) {
                let named = partial::names(sources.text(function.span)).filter_map(|name| scope.find(name));
                variables.extend(named.filter(|variable| is_local(variable) && seen.insert(variable.created_at)));
            }
        });
        let Some(next) = variables.get(visited) else { return variables };
        (value, visited) = (next.value(), visited + 1);
    }
}

struct Settler<'a> {
    known: HashMap<ir::Value, tl_runtime::Value>,
    /// The index of the entry's first value. Those before it were the session's already.
    first_own: usize,
    recipes: BTreeMap<ir::Value, (Recipe, ir::Value)>,
    tensors: &'a mut SessionTensors,
    /// By the entry's ids.
    settled: HashMap<ir::Value, Tensor>,
}

impl Settler<'_> {
    /// What the entry never computed on its way out becomes `none`, since nothing can read it.
    fn value(&mut self, value: &Value) -> Value {
        let Some(id) = value.id().filter(|id| id.index() >= self.first_own) else { return value.clone() };
        match (value, self.known.get(&id)) {
            (Value::Tensor(tensor), _) => self.tensor(tensor).map_or(Value::None, Value::Tensor),
            (_, Some(tl_runtime::Value::Plain(constant))) => Value::from_constant(constant.clone()),
            _ => Value::None,
        }
    }

    fn tensor(&mut self, old: &Tensor) -> Option<Tensor> {
        let Some((mut recipe, holder)) = self.recipes.remove(&old.id) else {
            return self.settled.get(&old.id).cloned();
        };
        let tl_runtime::Value::Tensor(elements) = &self.known[&holder] else { unreachable!("a holder is a tensor") };
        recipe.sizes().into_iter().for_each(|size| *size = self.constant(size));
        let (shape, id) = (recipe.ty().shape.clone(), self.tensors.insert(elements.clone(), recipe));
        let tensor = Rc::new(TensorValue { id, shape, dtype: old.dtype, home: old.home });
        Some(self.settled.entry(old.id).or_insert(tensor).clone())
    }

    fn constant(&self, size: &Size) -> Size {
        let times = |product: i128, symbol: &ir::Value| match self.known[symbol] {
            tl_runtime::Value::Plain(Constant::Int(factor)) => product.wrapping_mul(factor.into()),
            _ => unreachable!("a size is made of ints"),
        };
        let terms = size.terms().map(|(factors, coefficient)| factors.iter().fold(coefficient, times));
        Size::from(terms.fold(0, i128::wrapping_add) as i64)
    }
}
