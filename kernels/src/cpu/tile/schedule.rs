//! Turns the passes of a kernel into instructions, and assigns their registers.

use super::body::{Body, CHEAP_CYCLES, Effect, Fold, Work};
use super::chain::{self, Chain, Op, Step};
use super::memory::{self, CacheSlot, Source};
use super::pairwise::microkernel::Microkernel;
use super::pairwise::{Leaf, Pairwise, PerRow, Total};
use super::sequence::Group;
use super::store::{self, DirectStore};
use super::{Code, Instruction, Pass, Program, Register, TILE, arithmetic, random, reduce};
use crate::cpu::simd::{Level, with_simd};
use crate::{Form, Kernel, Load, Node, NodeId, Varies};

/// How much of the L1 cache the registers of one pass may take.
const REGISTER_BYTES: usize = 32 << 10;

pub fn compile(kernel: &Kernel, level: Level, caches: bool) -> Program {
    let body = Body::new(kernel);
    let passes = body.passes(caches);
    let cached = distinct(passes.iter().flat_map(|pass| pass.reloaded.iter().copied()).collect());
    let program = Program { cached: cached.len(), tile: TILE, ..Program::default() };
    Emitter { cached, program, ..Emitter::new(&body, level) }.emit(&passes)
}

/// The nodes in order, each once.
fn distinct(mut nodes: Vec<NodeId>) -> Vec<NodeId> {
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

struct Emitter<'a> {
    body: &'a Body<'a>,
    cached: Vec<NodeId>,
    /// The per-point values that must have a register to themselves.
    reserved: Vec<NodeId>,
    /// Where each node's value is.
    registers: Vec<Register>,
    /// Where each reduction's running state is.
    states: Vec<Register>,
    free: Vec<Register>,
    /// For each store that a chain computes directly, the register that it saves to.
    direct: Vec<Option<Register>>,
    /// The bytes per point of each register that the current pass uses.
    bytes: Vec<usize>,
    program: Program,
    level: Level,
}

impl<'a> Emitter<'a> {
    fn new(body: &'a Body<'a>, level: Level) -> Self {
        let (registers, direct) =
            (vec![Register::default(); body.kernel.body.len()], vec![None; body.kernel.stores.len()]);
        let (cached, reserved, free, bytes, program) = Default::default();
        Self { body, cached, reserved, states: registers.clone(), registers, free, direct, bytes, program, level }
    }

    fn emit(mut self, passes: &[Work]) -> Program {
        let (body, mut computed) = (self.body, Vec::new());
        for node in body.live() {
            if let Node::Const(value) = body.kernel.body[node.0] {
                self.registers[node.0] = self.new_registers(1);
                self.program.constants.push(arithmetic::constant(value));
            } else {
                computed.push(node);
            }
        }
        let those = |varies: Varies, pass: usize| -> Vec<NodeId> {
            let is_one = |node: &NodeId| body.variation[node.0] == varies && body.passes_before[node.0] == pass;
            computed.iter().copied().filter(is_one).collect()
        };
        self.program.prologue = self.loop_invariant_code(&those(Varies::Never, 0));
        for (index, work) in passes.iter().enumerate() {
            let mut pass = Pass { before: self.loop_invariant_code(&those(Varies::PerRow, index)), ..Pass::default() };
            self.broadcast(work, &mut pass);
            self.each_point(work, &mut pass);
            self.program.passes.push(pass);
        }
        let mut after_row = Pass::default();
        body.effects().filter(|effect| body.is_per_row(*effect)).for_each(|effect| self.effect(effect, &mut after_row));
        Program { after_row: after_row.each_tile, pairwise: self.pairwise(passes), ..self.program }
    }

    fn new_registers(&mut self, count: usize) -> Register {
        self.program.registers += count;
        Register(self.program.registers - count)
    }

    /// Allocates a register for a node. It is never one of the node's operands, which may be narrower or uniform. Only
    /// the registers of per-point values are reused, since other values outlive a tile.
    fn register_for(&mut self, node: NodeId) -> Register {
        if self.body.variation[node.0] != Varies::PerPoint || self.reserved.contains(&node) {
            return self.new_registers(1);
        }
        let register = self.free.pop().unwrap_or_else(|| self.new_registers(1));
        self.bytes.resize(self.program.registers, 0);
        self.bytes[register.0] = self.bytes[register.0].max(self.body.lane_bytes(node));
        register
    }

    fn loop_invariant_code(&mut self, nodes: &[NodeId]) -> Code {
        Code(self.body.sequence(nodes).iter().map(|group| self.group(group, None).0).collect())
    }

    fn cached(&self, node: NodeId) -> Option<CacheSlot> {
        self.cached.binary_search(&node).ok().map(|index| CacheSlot { index, count: self.cached.len() })
    }

    fn broadcast(&mut self, work: &Work, pass: &mut Pass) {
        let body = self.body;
        let needed = work.effects.iter().flat_map(|effect| body.needs(*effect));
        let read = work.computed.iter().flat_map(|node| body.operands(*node)).chain(needed);
        for node in distinct(read.filter(|node| body.variation[node.0] == Varies::PerRow).collect()) {
            let spare = self.new_registers(1);
            let (bytes, register) = (body.lane_bytes(node), self.registers[node.0]);
            let [broadcast, restore] = with_simd!(self.level, S => memory::broadcast::<S>(bytes, register, spare));
            pass.broadcast[0].0.push(broadcast);
            pass.broadcast[1].0.push(restore);
        }
    }

    fn each_point(&mut self, work: &Work, pass: &mut Pass) {
        let body = self.body;
        let groups = body.sequence(&work.computed);
        let mut last_group = vec![None; body.kernel.body.len()];
        for (index, group) in groups.iter().enumerate() {
            for read in group.nodes().iter().flat_map(|node| body.operands(*node)) {
                last_group[read.0] = Some(index);
            }
        }
        for node in work.effects.iter().flat_map(|effect| body.needs(*effect)) {
            last_group[node.0] = None;
        }
        let mut live = work.reloaded.clone();
        for &node in &work.reloaded {
            self.registers[node.0] = self.register_for(node);
            pass.each_tile.0.extend(self.cached(node).map(|cached| cached.reload(self.registers[node.0])));
        }
        let order: Vec<NodeId> = groups.iter().flat_map(Group::nodes).copied().collect();
        for (index, group) in groups.iter().enumerate() {
            let (compute, defined) = self.group(group, Some((&order, &work.effects)));
            let cached = defined.iter().filter_map(|node| Some((self.cached(*node)?, self.registers[node.0])));
            pass.each_tile.0.push(cached.fold(compute, |compute, (cached, register)| cached.save(register, compute)));
            live.extend(defined);
            let dead = live.extract_if(.., |node| last_group[node.0] == Some(index));
            self.free.extend(dead.map(|node| self.registers[node.0]));
        }
        work.computed.iter().for_each(|node| self.note_cost(*node));
        work.effects.iter().for_each(|effect| self.effect(*effect, pass));
        self.program.cycles_per_tile += work.effects.len() * CHEAP_CYCLES;
        let bytes: usize = std::mem::take(&mut self.bytes).into_iter().sum();
        while self.program.tile > TILE / 4 && self.program.tile * bytes > REGISTER_BYTES {
            self.program.tile /= 2;
        }
    }

    fn note_cost(&mut self, node: NodeId) {
        self.program.cycles_per_tile += self.body.cycles(node);
        if let Node::Load(load) = &self.body.kernel.body[node.0] {
            self.program.accesses.push(load.at.clone());
            self.program.lookups.extend(load.shift.or(load.guard).map(|_| self.body.lookup(node)));
        }
    }

    /// Returns the group's instruction, and the nodes that it leaves in registers. For a group of per-point nodes,
    /// `pass` gives the order of all the pass's nodes, and its effects.
    fn group(&mut self, group: &Group, pass: Option<(&[NodeId], &[Effect])>) -> (Instruction, Vec<NodeId>) {
        let (order, effects) = pass.unwrap_or_default();
        match *group {
            Group::Chain(ref nodes) => self.chain(nodes, order, effects),
            Group::Single(node) => {
                self.registers[node.0] = self.register_for(node);
                let (kernel, mut compute) = (self.body.kernel, self.single(node));
                if let Some(&(index, _)) = self.body.direct_stores(node, order, effects).first() {
                    let store = &kernel.stores[index];
                    compute =
                        store::redirect_to_output(kernel.outputs[store.output], store, self.registers[node.0], compute);
                }
                (compute, vec![node])
            }
        }
    }

    fn chain(&mut self, nodes: &[NodeId], order: &[NodeId], effects: &[Effect]) -> (Instruction, Vec<NodeId>) {
        let (body, mut chain, mut defined) = (self.body, Chain::default(), Vec::new());
        let previous = [None].into_iter().chain(nodes.iter().copied().map(Some));
        let lowered: Vec<_> =
            nodes.iter().zip(previous).filter_map(|(node, previous)| body.chain_steps(*node, previous)).collect();
        let read = distinct(lowered.iter().flatten().flat_map(|(_, operands)| operands).copied().collect());
        let operands: Vec<NodeId> = nodes.iter().flat_map(|node| body.operands(*node)).collect();
        chain.inputs.extend(read.iter().filter(|node| !nodes.contains(node)).map(|node| self.registers[node.0]));
        let save = |register| Step { op: Op::Save, operands: [register; 2] };
        for (&node, steps) in nodes.iter().zip(lowered) {
            for (op, read) in steps {
                let register = |index: usize| read.get(index).map_or(Register(0), |node| self.registers[node.0]);
                chain.steps.push(Step { op, operands: [register(0), register(1)] });
            }
            let direct = body.direct_stores(node, order, effects);
            let uses_here = operands.iter().filter(|operand| **operand == node).count() + direct.len();
            if read.contains(&node) || body.uses[node.0] > uses_here {
                self.registers[node.0] = self.register_for(node);
                chain.steps.push(save(self.registers[node.0]));
                chain.saved.push(self.registers[node.0]);
                defined.push(node);
            }
            for (index, still_read) in direct {
                let (register, store) = (self.new_registers(1), &body.kernel.stores[index]);
                self.direct[index] = Some(register);
                chain.steps.push(save(register));
                chain.direct.push(DirectStore { register, output: store.output, at: store.at.clone(), still_read });
            }
        }
        self.program.steps += if effects.is_empty() { 0 } else { chain.steps.len() };
        (with_simd!(self.level, S => chain.instruction::<S>(body.types[nodes[0].0])), defined)
    }

    fn effect(&mut self, effect: Effect, pass: &mut Pass) {
        let kernel = self.body.kernel;
        let needs: Vec<Register> = self.body.needs(effect).iter().map(|node| self.registers[node.0]).collect();
        let instruction = match effect {
            Effect::Check(check) => {
                with_simd!(self.level, S => memory::check::<S>(check, needs[0], [needs[1], needs[2]]))
            }
            Effect::Store(index) => {
                let (store, from) = (&kernel.stores[index], self.direct[index].unwrap_or(needs[0]));
                self.program.accesses.extend((!store.per_row).then(|| store.at.clone()));
                with_simd!(self.level, S => store::store::<S>(kernel.outputs[store.output], store, from))
            }
            Effect::Reduce(node) => {
                self.states[node.0] = self.new_registers(2);
                let (reduction, accumulate) = self.reduction(node, needs[0]);
                pass.reductions.push(reduction);
                accumulate
            }
        };
        pass.each_tile.0.push(instruction);
    }

    fn reduction(&mut self, node: NodeId, from: Register) -> (reduce::Reduction, Instruction) {
        let Node::Reduce(op, operand) = self.body.kernel.body[node.0] else { unreachable!("only a reduction reduces") };
        self.program.finds_positions |= op.gives_position();
        with_simd!(self.level, S => reduce::start::<S>(op, self.body.types[operand.0], self.states[node.0], from))
    }

    /// The alternative code for a kernel that reduces one axis in one pass, and stores only its rows' results.
    fn pairwise(&mut self, passes: &[Work]) -> Option<Pairwise> {
        let (body, [work, last]) = (self.body, passes) else { return None };
        let (kernel, mut code) = (body.kernel, Pairwise::default());
        let is_deep = matches!(kernel.form, Form::Rows { outer } if outer >= 2 && outer + 1 == kernel.axes.len());
        let is_gather =
            |node: &NodeId| matches!(kernel.body[node.0], Node::Load(_)) && !body.operands(*node).is_empty();
        if !is_deep || !last.effects.is_empty() || work.computed.iter().any(is_gather) {
            return None;
        }
        let (folding, folds) = body.folding(&work.effects)?;
        let folding = Body::new(&folding);
        let (leaves, mut computed): (Vec<_>, Vec<_>) =
            work.computed.iter().partition(|node| matches!(kernel.body[node.0], Node::Load(_) | Node::Index(_)));
        let mut registers = self.registers.clone();
        registers.resize_with(folding.kernel.body.len(), || self.new_registers(1));
        for node in leaves {
            let (register, lane_bytes) = (self.new_registers(1), body.lane_bytes(node));
            let (at, load) = match kernel.body[node.0] {
                Node::Load(Load { input, ref at, .. }) => {
                    let (shift, guard, lookup) = Default::default();
                    let source = Source { input, at: at.clone(), shift, guard, lookup, stays_valid: true };
                    (at, with_simd!(self.level, S => memory::load::<S>(kernel.inputs[input], register, source)))
                }
                Node::Index(ref at) => (at, with_simd!(self.level, S => memory::index::<S>(register, at.clone()))),
                _ => unreachable!("a leaf is a load or an index"),
            };
            code.leaves.push(Leaf { at: at.clone(), register, lane_bytes, load });
            registers[node.0] = register;
        }
        computed.extend(folds.iter().map(|fold| fold.after));
        // A multiplication may now share the step of the addition that folds it.
        let live = folding.live();
        computed.retain(|node| live.binary_search(node).is_ok());
        let read = distinct(computed.iter().flat_map(|node| folding.operands(*node)).collect());
        let per_row = read.into_iter().filter(|node| body.variation.get(node.0) == Some(&Varies::PerRow));
        code.per_row.extend(per_row.map(|node| PerRow {
            register: registers[node.0],
            spare: self.new_registers(1),
            lane_bytes: body.lane_bytes(node),
        }));
        let composed =
            |fold: &Fold| with_simd!(self.level, S => Microkernel::of::<S>(body, fold.reduction, &registers));
        let microkernels = folds.iter().map(composed).collect::<Option<Vec<_>>>();
        code.microkernels =
            microkernels.filter(|all| all.iter().all(|it| it.width == all[0].width)).unwrap_or_default();

        let program = Program { registers: self.program.registers, ..Program::default() };
        let reserved = folds.iter().map(|fold| fold.after).collect();
        let mut terms = Emitter { registers, reserved, program, ..Emitter::new(&folding, self.level) };
        let mut pass = Pass::default();
        terms.each_point(&Work { computed, ..Work::default() }, &mut pass);
        self.program.registers = terms.program.registers;
        for Fold { reduction, before, after, identity } in folds {
            let ([before, after], partial) = ([before, after].map(|it| terms.registers[it.0]), self.new_registers(1));
            let lane_bytes = body.lane_bytes(reduction);
            let identity = identity.bits().to_le_bytes()[..lane_bytes].repeat(TILE);
            code.totals.push(Total { before, after, partial, identity, lane_bytes });
            code.accumulate.0.push(self.reduction(reduction, partial).1);
        }
        Some(Pairwise { terms: pass.each_tile, group: with_simd!(self.level, S => chain::group::<S>()), ..code })
    }

    fn single(&self, node: NodeId) -> Instruction {
        let Body { kernel, types, .. } = self.body;
        let of = |node: NodeId| self.registers[node.0];
        let (to, ty) = (of(node), types[node.0]);
        match kernel.body[node.0] {
            Node::Const(_) => unreachable!("a constant needs no instruction"),
            Node::Number(position) => with_simd!(self.level, S => arithmetic::number::<S>(ty, to, position)),
            Node::Index(ref at) => with_simd!(self.level, S => memory::index::<S>(to, at.clone())),
            Node::Load(ref load) => {
                let (shift, guard, stays_valid) = (load.shift.map(of), load.guard.map(of), self.body.stays_valid(node));
                let lookup = self.body.lookup(node);
                let source = Source { input: load.input, at: load.at.clone(), shift, guard, lookup, stays_valid };
                with_simd!(self.level, S => memory::load::<S>(kernel.inputs[load.input], to, source))
            }
            Node::Unary(op, a) => with_simd!(self.level, S => arithmetic::unary::<S>(op, ty, to, of(a))),
            Node::Binary(op, a, b) => {
                with_simd!(self.level, S => arithmetic::binary::<S>(op, types[a.0], to, [a, b].map(of)))
            }
            Node::Select(condition, a, b) => {
                with_simd!(self.level, S => arithmetic::select::<S>(ty, to, [condition, a, b].map(of)))
            }
            Node::RandomWord(position, key, call) => {
                with_simd!(self.level, S => random::word::<S>(to, [position, key, call].map(of)))
            }
            Node::Cast(_, a) => with_simd!(self.level, S => arithmetic::cast::<S>([types[a.0], ty], to, of(a))),
            Node::Narrow(dtype, a) => with_simd!(self.level, S => arithmetic::narrow::<S>(dtype, to, of(a))),
            Node::Reduce(op, a) => {
                with_simd!(self.level, S => reduce::finish::<S>(op, types[a.0], to, self.states[node.0]))
            }
            Node::Product => with_simd!(self.level, S => memory::product::<S>(ty, to)),
        }
    }
}
