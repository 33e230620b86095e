//! Turns the passes of a kernel into instructions, and assigns their registers.

use std::marker::PhantomData;

use super::body::{Body, CHEAP_CYCLES, Effect, Work};
use super::memory::{self, Kept, Source};
use super::{Code, Instruction, Pass, Program, Register, arithmetic, reduce};
use crate::cpu::simd::Simd;
use crate::{Kernel, Node, NodeId, Varies};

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
        if let Some((pair, operands)) = merged[node.0] {
            return arithmetic::pair::<S>(pair, ty, to, operands.map(of));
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
