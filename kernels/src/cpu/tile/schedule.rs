//! Orders a kernel's body into passes, merges multiplications into additions, and assigns registers.

use std::marker::PhantomData;

use super::arithmetic::{self, Subtracts};
use super::memory::{self, Kept, Source};
use super::{Code, Instruction, Pass, Program, Register, reduce};
use crate::cpu::simd::Simd;
use crate::{BinaryOp, Form, Kernel, Node, NodeId, ScalarType, Store, UnaryOp, Varies};

pub fn compile<S: Simd>(kernel: &Kernel, keeps: bool) -> Program {
    let body = Body::new(kernel);
    let passes = body.passes(keeps);
    let nodes = kernel.body.len();
    let mut kept: Vec<NodeId> = passes.iter().flat_map(|pass| pass.recalled.iter().copied()).collect();
    kept.sort_unstable();
    kept.dedup();
    let program = Program { kept: kept.len(), ..Program::default() };
    let registers = vec![Register::default(); nodes];
    let emitter = Emitter::<S> {
        body: &body,
        kept,
        states: registers.clone(),
        registers,
        free: Vec::new(),
        program,
        simd: PhantomData,
    };
    emitter.emit(&passes)
}

/// A kernel's body, and what is known of each node.
struct Body<'a> {
    kernel: &'a Kernel,
    types: Vec<ScalarType>,
    variation: Vec<Varies>,
    /// How many passes must be over before the node can be computed.
    passes_before: Vec<usize>,
    /// For an addition that takes in its multiplication: the two factors and the term.
    merged: Vec<Option<(Subtracts, [NodeId; 3])>>,
}

/// What one pass does at each point.
#[derive(Default)]
struct Work {
    recalled: Vec<NodeId>,
    computed: Vec<NodeId>,
    effects: Vec<Effect>,
}

#[derive(Clone, Copy)]
enum Effect {
    Reduce(NodeId),
    Check(usize),
    Store(usize),
}

impl<'a> Body<'a> {
    fn new(kernel: &'a Kernel) -> Self {
        let outer = if let Form::Rows { outer } = kernel.form { outer } else { 0 };
        let mut passes_before: Vec<usize> = Vec::new();
        for node in &kernel.body {
            let inherited = node.operands().map(|operand| passes_before[operand.0]).max().unwrap_or(0);
            passes_before.push(inherited + usize::from(matches!(node, Node::Reduce(..))));
        }
        let (types, variation) = (kernel.types(), kernel.variation(outer));
        let mut body = Self { kernel, types, variation, passes_before, merged: Vec::new() };
        let mut uses = vec![0; kernel.body.len()];
        let by_effects = body.effects().flat_map(|effect| body.needs(effect));
        kernel.body.iter().flat_map(Node::operands).chain(by_effects).for_each(|node| uses[node.0] += 1);
        body.merged = body.nodes().map(|node| body.merge(node, &uses)).collect();
        body
    }

    fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.kernel.body.len()).map(NodeId)
    }

    fn merge(&self, sum: NodeId, uses: &[usize]) -> Option<(Subtracts, [NodeId; 3])> {
        let Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), left, right) = self.kernel.body[sum.0] else {
            return None;
        };
        let sides = [(left, right, Subtracts::Term), (right, left, Subtracts::Product)];
        sides.into_iter().find_map(|(product, term, subtracts)| match self.kernel.body[product.0] {
            Node::Binary(BinaryOp::Mul, a, b)
                if uses[product.0] == 1 && self.variation[product.0] == self.variation[sum.0] =>
            {
                Some((if op == BinaryOp::Add { Subtracts::Neither } else { subtracts }, [a, b, term]))
            }
            _ => None,
        })
    }

    fn operands(&self, node: NodeId) -> Vec<NodeId> {
        self.merged[node.0].map_or_else(|| self.kernel.body[node.0].operands().collect(), |(_, all)| all.to_vec())
    }

    /// Checks come first, since they may read what a store overwrites.
    fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        (0..self.kernel.checks.len()).map(Effect::Check).chain((0..self.kernel.stores.len()).map(Effect::Store))
    }

    fn needs(&self, effect: Effect) -> Vec<NodeId> {
        match effect {
            Effect::Reduce(node) => self.kernel.body[node.0].operands().collect(),
            Effect::Check(check) => {
                let check = &self.kernel.checks[check];
                vec![check.holds, check.details[0], check.details[1]]
            }
            Effect::Store(store) => vec![self.kernel.stores[store].value],
        }
    }

    fn is_per_row(&self, effect: Effect) -> bool {
        match effect {
            Effect::Store(store) => self.kernel.stores[store].per_row,
            _ => {
                matches!(self.kernel.form, Form::Rows { .. })
                    && self.needs(effect).iter().all(|node| self.variation[node.0] != Varies::PerPoint)
            }
        }
    }

    /// Marks `roots` and all that they are computed from, going no further than a node at which `stops` holds.
    fn reach(&self, roots: impl Iterator<Item = NodeId>, stops: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let mut reached = vec![false; self.kernel.body.len()];
        roots.for_each(|root| reached[root.0] = true);
        for node in self.nodes().rev() {
            if reached[node.0] && !stops(node) {
                self.operands(node).into_iter().for_each(|operand| reached[operand.0] = true);
            }
        }
        self.nodes().filter(|node| reached[node.0]).collect()
    }

    fn live(&self) -> Vec<NodeId> {
        self.reach(self.effects().flat_map(|effect| self.needs(effect)), |_| false)
    }

    fn passes(&self, keeps: bool) -> Vec<Work> {
        let reductions: Vec<NodeId> =
            self.live().into_iter().filter(|node| matches!(self.kernel.body[node.0], Node::Reduce(..))).collect();
        let last = reductions.iter().map(|node| self.passes_before[node.0]).max().unwrap_or(0);
        let mut passes: Vec<Work> = (0..=last).map(|_| Work::default()).collect();
        for node in reductions {
            passes[self.passes_before[node.0] - 1].effects.push(Effect::Reduce(node));
        }
        passes[last].effects.extend(self.effects().filter(|effect| !self.is_per_row(*effect)));
        let mut known = vec![false; self.kernel.body.len()];
        for pass in &mut passes {
            let per_point = |node: NodeId| self.variation[node.0] == Varies::PerPoint;
            let roots = pass.effects.iter().flat_map(|effect| self.needs(*effect));
            let needed = self.reach(roots, |node| known[node.0] || !per_point(node));
            (pass.recalled, pass.computed) =
                needed.into_iter().filter(|node| per_point(*node)).partition(|node| known[node.0]);
            pass.computed.iter().for_each(|node| known[node.0] = keeps);
        }
        passes
    }

    fn may_be_overwritten(&self, node: NodeId, by: &Store) -> bool {
        matches!(&self.kernel.body[node.0], Node::Load(load) if self.kernel.may_overwrite(load.input, by.output))
    }

    /// Whether the elements that `node` loads are intact for as long as it is read.
    fn stays_valid(&self, node: NodeId) -> bool {
        let stores = &self.kernel.stores;
        let last_stored = stores.iter().rposition(|store| store.value == node);
        let earlier =
            if self.variation[node.0] == Varies::PerPoint { &stores[..last_stored.unwrap_or(0)] } else { stores };
        !earlier.iter().any(|store| self.may_be_overwritten(node, store))
    }

    /// The store to whose elements the `step`th node of a pass can be written at once.
    fn direct_store(&self, work: &Work, step: usize) -> Option<&'a Store> {
        let node = work.computed[step];
        let store = self.kernel.stores.iter().find(|store| store.value == node && !store.per_row)?;
        let dtype = self.kernel.outputs[store.output];
        let later = work.computed[step + 1..].iter().flat_map(|node| self.operands(*node));
        let mut still_read = later.chain(work.effects.iter().flat_map(|effect| self.needs(*effect)));
        let is_exact = !dtype.is_narrow() && dtype.computed_as() != ScalarType::Bool;
        (is_exact && !still_read.any(|node| self.may_be_overwritten(node, store))).then_some(store)
    }

    /// Roughly what a full tile of the node costs.
    fn cycles(&self, node: NodeId) -> usize {
        use UnaryOp::{Abs, Neg, Not};
        match self.kernel.body[node.0] {
            Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Atan2, ..) => 4000,
            Node::Unary(Abs | Neg | Not, _) => CHEAP_CYCLES,
            Node::Unary(..) | Node::Binary(BinaryOp::Div, ..) => 200,
            _ => CHEAP_CYCLES,
        }
    }
}

const CHEAP_CYCLES: usize = 50;

struct Emitter<'a, S> {
    body: &'a Body<'a>,
    kept: Vec<NodeId>,
    /// Where each node's value is.
    registers: Vec<Register>,
    /// Where each reduction's running state is.
    states: Vec<Register>,
    free: Vec<Register>,
    program: Program,
    simd: PhantomData<S>,
}

impl<S: Simd> Emitter<'_, S> {
    fn emit(mut self, passes: &[Work]) -> Program {
        let (body, live) = (self.body, self.body.live());
        let those = |varies: Varies, pass: usize| {
            live.iter()
                .copied()
                .filter(move |node| body.variation[node.0] == varies && body.passes_before[node.0] == pass)
        };
        self.program.prologue = self.lasting(those(Varies::Never, 0));
        for (index, work) in passes.iter().enumerate() {
            let mut pass = Pass { before: self.lasting(those(Varies::PerRow, index)), ..Pass::default() };
            self.each_point(work, index + 1 == passes.len(), &mut pass);
            self.program.passes.push(pass);
        }
        let mut after_row = Pass::default();
        body.effects().filter(|effect| body.is_per_row(*effect)).for_each(|effect| self.effect(effect, &mut after_row));
        Program { after_row: after_row.each_tile, ..self.program }
    }

    fn new_registers(&mut self, count: usize) -> Register {
        self.program.registers += count;
        Register(self.program.registers - count)
    }

    /// Computes values that outlive a tile, each in a register of its own.
    fn lasting(&mut self, nodes: impl Iterator<Item = NodeId>) -> Code {
        let compute = |node: NodeId| {
            self.registers[node.0] = self.new_registers(1);
            self.instruction(node)
        };
        Code(nodes.map(compute).collect())
    }

    /// A result never shares a register with its operands, which may be narrower or held as one chunk.
    fn assign(&mut self, node: NodeId) -> Register {
        self.registers[node.0] = self.free.pop().unwrap_or_else(|| self.new_registers(1));
        self.registers[node.0]
    }

    fn kept(&self, node: NodeId) -> Option<Kept> {
        self.kept.binary_search(&node).ok().map(|index| Kept { index, count: self.kept.len() })
    }

    fn each_point(&mut self, work: &Work, is_last: bool, pass: &mut Pass) {
        let body = self.body;
        let mut last_step = vec![0; body.kernel.body.len()];
        for (step, node) in work.computed.iter().enumerate() {
            body.operands(*node).into_iter().for_each(|operand| last_step[operand.0] = step);
        }
        work.effects.iter().flat_map(|effect| body.needs(*effect)).for_each(|node| last_step[node.0] = usize::MAX);
        for &node in &work.recalled {
            let register = self.assign(node);
            pass.each_tile.0.extend(self.kept(node).map(|kept| kept.recall(register)));
        }
        for (step, &node) in work.computed.iter().enumerate() {
            let (register, compute) = (self.assign(node), self.instruction(node));
            if is_last && let Some(store) = body.direct_store(work, step) {
                pass.each_tile.0.push(memory::aim_at_output(body.types[node.0], store));
            }
            pass.each_tile.0.push(match self.kept(node) {
                Some(kept) => kept.keep(register, compute),
                None => compute,
            });
            self.note_cost(node);
            for operand in body.operands(node) {
                if body.variation[operand.0] == Varies::PerPoint && last_step[operand.0] == step {
                    last_step[operand.0] = usize::MAX;
                    self.free.push(self.registers[operand.0]);
                }
            }
        }
        work.effects.iter().for_each(|effect| self.effect(*effect, pass));
        self.program.cycles_per_tile += work.effects.len() * CHEAP_CYCLES;
    }

    fn note_cost(&mut self, node: NodeId) {
        self.program.cycles_per_tile += self.body.cycles(node);
        if let Node::Load(load) = &self.body.kernel.body[node.0] {
            self.program.accesses.push(load.at.clone());
            self.program.gathers |= load.shift.is_some() || load.guard.is_some();
        }
    }

    fn effect(&mut self, effect: Effect, pass: &mut Pass) {
        let kernel = self.body.kernel;
        let needs: Vec<Register> = self.body.needs(effect).iter().map(|node| self.registers[node.0]).collect();
        let instruction = match effect {
            Effect::Check(check) => memory::check::<S>(check, needs[0], [needs[1], needs[2]]),
            Effect::Store(store) => {
                let store = &kernel.stores[store];
                self.program.accesses.extend((!store.per_row).then(|| store.at.clone()));
                memory::store::<S>(kernel.outputs[store.output], store, needs[0])
            }
            Effect::Reduce(node) => {
                let Node::Reduce(op, operand) = kernel.body[node.0] else { unreachable!("only a reduction reduces") };
                self.states[node.0] = self.new_registers(2);
                self.program.finds_positions |= op.gives_position();
                let (reduction, accumulate) =
                    reduce::start::<S>(op, self.body.types[operand.0], self.states[node.0], needs[0]);
                pass.reductions.push(reduction);
                accumulate
            }
        };
        pass.each_tile.0.push(instruction);
    }

    fn instruction(&self, node: NodeId) -> Instruction {
        let Body { kernel, types, merged, .. } = self.body;
        let of = |node: NodeId| self.registers[node.0];
        let (to, ty) = (of(node), types[node.0]);
        if let Some((subtracts, operands)) = merged[node.0] {
            return arithmetic::mul_add::<S>(ty, subtracts, to, operands.map(of));
        }
        match kernel.body[node.0] {
            Node::Const(value) => arithmetic::constant::<S>(to, value),
            Node::Number(position) => arithmetic::number::<S>(ty, to, position),
            Node::Index(ref at) => memory::index::<S>(to, at.clone()),
            Node::Load(ref load) => {
                let (shift, guard, stays_valid) = (load.shift.map(of), load.guard.map(of), self.body.stays_valid(node));
                let source = Source { input: load.input, at: load.at.clone(), shift, guard, stays_valid };
                memory::load::<S>(kernel.inputs[load.input], to, source)
            }
            Node::Unary(op, a) => arithmetic::unary::<S>(op, ty, to, of(a)),
            Node::Binary(op, a, b) => arithmetic::binary::<S>(op, types[a.0], to, [a, b].map(of)),
            Node::Select(condition, a, b) => arithmetic::select::<S>(ty, to, [condition, a, b].map(of)),
            Node::Cast(_, a) => arithmetic::cast::<S>([types[a.0], ty], to, of(a)),
            Node::Narrow(dtype, a) => arithmetic::narrow::<S>(dtype, to, of(a)),
            Node::Reduce(op, a) => reduce::finish::<S>(op, types[a.0], to, self.states[node.0]),
            Node::Product => memory::product::<S>(ty, to),
        }
    }
}
