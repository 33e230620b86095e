//! How each primitive is computed inside a group, at the position where the group reads its result.

use tl_kernels::{BinaryOp, Quantization, ReduceOp};

use super::group::{Form, Group, Input, Source, Usage};
use super::partition::{Demand, Partition};
use super::space::{AxisId, Computed, Index, Position, ReadId, Role};
use crate::ir::{Elementwise, Gather, Instruction, Iota, Op, Pick, Primitive, Reduce, Size, Value, View, Window};

/// A row kernel gives each row to a few threads, so it suits long rows only if there are many.
const LONG_ROW: i64 = 1 << 15;
const MANY_ROWS: i64 = 64;
const MAX_UNROLLED: i64 = 4;

/// Whether a kernel that reads the primitive's result could compute it instead. The others start kernels of their own.
pub fn may_be_inlined(primitive: &Primitive) -> bool {
    use Primitive::{Attention, Contract, Dequantize, Fill, Gather, Iota, Map, Reduce, Reshape, Routine, Update, View};
    match primitive {
        Fill | Iota(_) | Map(_) | Reduce(_) | Contract | Dequantize | View(_) | Reshape | Gather(_) => true,
        Update(_) | Attention(_) | Routine(_) => false,
    }
}

impl Partition<'_> {
    /// Makes the group compute the read from the instruction's operands, if it can.
    pub fn inline(&mut self, demand: Demand, instruction: &Instruction) -> bool {
        let Some(source) = self.source(demand, instruction) else { return false };
        let group = &mut self.groups[demand.group];
        group.reads[demand.read.0].source = source;
        if !instruction.op.is_view() && !group.spans.contains(&instruction.span) {
            group.spans.push(instruction.span);
        }
        if instruction.op == Op::Primitive(Primitive::Contract) {
            group.main_span = instruction.span;
        }
        true
    }

    fn source(&mut self, demand: Demand, instruction: &Instruction) -> Option<Source> {
        let Instruction { op, operands, results, span, .. } = instruction;
        let dtype = |tensor: Value| self.values.tensor(tensor).dtype;
        let (op, usage) = (op.as_primitive()?, self.get(demand).usage);
        match (op, usage) {
            (Primitive::Reshape, _) => Some(Source::Same(self.read_alike(demand, operands[0]))),
            (Primitive::View(View(window)), _) => self.view(demand, window, operands[0]),
            (Primitive::Map(Elementwise::Cast), Usage::Operand(ty)) => {
                let converts_alike = dtype(operands[0]).is_float() && dtype(results[0]) == ty.dtype();
                converts_alike.then(|| Source::Same(self.read_alike(demand, operands[0])))
            }
            (Primitive::Dequantize, Usage::Operand(_)) => self.quantized(demand, [operands[0], operands[1]]),
            (_, Usage::Operand(_) | Usage::Stored) => None,
            (Primitive::Dequantize, _) => self.dequantize(demand, [operands[0], operands[1]]),
            (Primitive::Fill, _) => Some(Source::Fill(operands[0])),
            (Primitive::Iota(Iota(axis)), _) => Some(Source::Iota(self.coordinates(demand).swap_remove(*axis))),
            (Primitive::Map(op), _) => {
                let input = |&operand: &Value| match self.values.is_tensor(operand) {
                    true => Input::Read(self.read_alike(demand, operand)),
                    false => Input::Number(operand),
                };
                Some(Source::Map(*op, operands.iter().map(input).collect(), *span))
            }
            (Primitive::Gather(Gather { picks, wraps }), _) => Some(self.gather(demand, picks, *wraps, instruction)),
            (Primitive::Reduce(Reduce { op, dimensions }), _) => self.reduce(demand, *op, dimensions, operands[0]),
            (Primitive::Contract, _) => self.contract(demand, [operands[0], operands[1]]),
            (Primitive::Update(_) | Primitive::Attention(_) | Primitive::Routine(_), _) => None,
        }
    }

    pub fn shape(&self, tensor: Value) -> Vec<Size> {
        self.values.tensor(tensor).shape.clone()
    }

    /// A read's position in its tensor's own shape.
    fn coordinates(&mut self, demand: Demand) -> Vec<Index> {
        let group = &mut self.groups[demand.group];
        let read = &group.reads[demand.read.0];
        group.space.coordinates(&read.position, &self.values.tensor(read.tensor).shape)
    }

    /// Reads another tensor at the same position, with the same usage.
    fn read_alike(&mut self, demand: Demand, tensor: Value) -> ReadId {
        let read = self.get(demand);
        self.read(demand.group, tensor, read.position.clone(), read.usage, read.overlaps)
    }

    pub fn read_at(&mut self, group: usize, tensor: Value, coordinates: Vec<Index>, usage: Usage) -> ReadId {
        self.read(group, tensor, Position { shape: self.shape(tensor), coordinates }, usage, false)
    }

    fn view(&mut self, demand: Demand, window: &Window, source: Value) -> Option<Source> {
        let position = Position::through(window, &self.coordinates(demand), &self.shape(source));
        let read = self.get(demand);
        if matches!(read.usage, Usage::Operand(_)) {
            self.groups[demand.group].space.flat(&position).axes()?;
        }
        let overlaps = read.overlaps || window.may_overlap(&self.values.tensor(read.tensor).shape);
        Some(Source::Same(self.read(demand.group, source, position, read.usage, overlaps)))
    }

    fn gather(&mut self, demand: Demand, picks: &[Pick], wraps: bool, instruction: &Instruction) -> Source {
        let (own, source) = (self.coordinates(demand), instruction.operands[0]);
        let shape = self.shape(source);
        let coordinates = picks.iter().zip(&shape).map(|(pick, size)| match *pick {
            Pick::Axis(axis) => own[axis].clone(),
            Pick::Operand(operand) => {
                let read = self.read_alike(demand, instruction.operands[operand]);
                let lookup = Computed::Lookup { read, limit: size.clone(), wraps, span: instruction.span };
                self.groups[demand.group].space.compute(lookup)
            }
        });
        let coordinates = coordinates.collect();
        Source::Same(self.read(demand.group, source, Position { shape, coordinates }, Usage::Element, true))
    }

    /// Leaves the decoding to the group's product, unless that is attention.
    fn quantized(&mut self, demand: Demand, tensors: [Value; 2]) -> Option<Source> {
        let &Group { form: Form::Contraction { .. }, step, .. } = &self.groups[demand.group] else { return None };
        tensors.iter().for_each(|&tensor| self.need_in_memory(tensor, step));
        Some(Source::Quantized(tensors))
    }

    fn dequantize(&mut self, demand: Demand, [codes, scales]: [Value; 2]) -> Option<Source> {
        let (groups, bytes) = (
            self.values.tensor(scales).element_count(),
            Quantization::of(self.values.tensor(codes).dtype)?.group_bytes(),
        );
        let [halves, bytes] = [Quantization::GROUP / bytes, bytes].map(|count| Size::from(count as i64));
        let (position, overlaps) = (self.get(demand).position.clone(), self.get(demand).overlaps);
        let shape = [groups.clone(), halves.clone(), bytes.clone()];
        let [group, half, byte] = self.groups[demand.group].space.coordinates(&position, &shape).try_into().ok()?;
        let mut read = |tensor, shape, coordinates| {
            self.read(demand.group, tensor, Position { shape, coordinates }, Usage::Element, overlaps)
        };
        let code = read(codes, vec![groups.clone(), bytes], vec![group.clone(), byte]);
        Some(Source::Dequantize {
            code,
            scale: read(scales, vec![groups], vec![group]),
            half: (!halves.is(1)).then_some(half),
        })
    }

    fn reduce(&mut self, demand: Demand, op: ReduceOp, dimensions: &[usize], operand: Value) -> Option<Source> {
        let shape = self.shape(operand);
        let reduced: Vec<Size> = dimensions.iter().map(|&dimension| shape[dimension].clone()).collect();
        let mut coordinates = self.coordinates(demand);
        let Some(along_row) = self.row_for(demand, &reduced) else {
            return self.unroll(demand, op, dimensions, operand);
        };
        let within_row = self.groups[demand.group].space.coordinates(&along_row, &reduced);
        for (&dimension, coordinate) in dimensions.iter().zip(within_row) {
            coordinates.insert(dimension, coordinate);
        }
        Some(Source::Reduce(op, self.read_at(demand.group, operand, coordinates, Usage::Element)))
    }

    /// Writes out a reduction over one short axis, such as the length of a point in space, in a group that cannot make
    /// that axis its rows. It pays only if no operand is stored for it, and the group seldom comes back to one result.
    fn unroll(&mut self, demand: Demand, op: ReduceOp, dimensions: &[usize], operand: Value) -> Option<Source> {
        let (&[dimension], ty, space) = (dimensions, self.values.tensor(operand), &self.groups[demand.group].space)
        else {
            return None;
        };
        let op = match op {
            ReduceOp::Sum => BinaryOp::Add,
            ReduceOp::Min => BinaryOp::Min,
            ReduceOp::Max => BinaryOp::Max,
            _ => return None,
        };
        let terms = ty.shape[dimension].as_constant().filter(|terms| (1..=MAX_UNROLLED).contains(terms))?;
        let used = self.groups[demand.group].flat(demand.read).axes()?;
        let unused: Vec<AxisId> = space.axes().iter().copied().filter(|axis| !used.contains(axis)).collect();
        let is_seldom_repeated = space.volume(&unused).as_constant().is_some_and(|visits| visits <= MAX_UNROLLED);
        if !(is_seldom_repeated && ty.dtype.is_float() && self.analysis.is_expansion(operand)) {
            return None;
        }
        let own = self.coordinates(demand);
        let read = |term: i64| {
            let mut coordinates = own.clone();
            coordinates.insert(dimension, Index { offset: term.into(), ..Index::default() });
            self.read_at(demand.group, operand, coordinates, Usage::Element)
        };
        Some(Source::Unrolled(op, (0..terms).map(read).collect()))
    }

    /// Makes the group a row kernel that reads one element of a reduction for each row, and gives the position along
    /// its rows, which have as many elements as `reduced`.
    fn row_for(&mut self, demand: Demand, reduced: &[Size]) -> Option<Position> {
        let group = &mut self.groups[demand.group];
        let used = group.flat(demand.read).axes()?;
        let (outer, rest): (Vec<AxisId>, Vec<AxisId>) = group.space.axes().iter().partition(|axis| used.contains(axis));
        let length: Size = reduced.iter().product();
        let row = match group.form {
            Form::Map if rest.is_empty() => {
                group.stores.iter_mut().for_each(|store| store.per_row = true);
                group.space.visit(reduced, Role::Inner)
            }
            // The group broadcasts the reduction back over what was reduced, as softmax does.
            Form::Map if group.space.volume(&rest) == length && suits_rows(&group.space.volume(&outer), &length) => {
                rest.iter().for_each(|&axis| group.space.set_role(axis, Role::Inner));
                group.space.along(&rest)
            }
            Form::Rows if rest == group.space.axes_for(Role::Inner) && group.space.volume(&rest) == length => {
                group.space.along(&rest)
            }
            _ => return None,
        };
        group.form = Form::Rows;
        Some(row)
    }

    /// Makes the group the epilogue of the product, if it reads each element of it once.
    fn contract(&mut self, demand: Demand, [lhs, rhs]: [Value; 2]) -> Option<Source> {
        let (coordinates, result) = (self.coordinates(demand), self.values.tensor(self.get(demand).tensor));
        let group = &mut self.groups[demand.group];
        let covers = group.space.covers(&group.flat(demand.read), &result.element_count(), group.space.axes());
        let axes: Vec<_> = coordinates.iter().map(Index::axes).collect::<Option<_>>()?;
        let ([batch @ .., row, column], [.., row_axes, column_axes]) = (&coordinates[..], &axes[..]) else {
            return None;
        };
        if group.form != Form::Map || !covers {
            return None;
        }
        row_axes.iter().for_each(|&axis| group.space.set_role(axis, Role::Row));
        column_axes.iter().for_each(|&axis| group.space.set_role(axis, Role::Column));
        let depth = group.space.add_axis(self.values.tensor(lhs).shape.last()?, Role::Inner);
        let ty = result.dtype.computed_as();
        let operands = [(lhs, [row, &depth]), (rhs, [&depth, column])].map(|(operand, matrix)| {
            self.read_at(demand.group, operand, batch.iter().chain(matrix).cloned().collect(), Usage::Operand(ty))
        });
        self.groups[demand.group].form = Form::Contraction { operands, ty };
        Some(Source::Product)
    }
}

fn suits_rows(rows: &Size, length: &Size) -> bool {
    match (rows.as_constant(), length.as_constant()) {
        (Some(rows), Some(length)) => length <= LONG_ROW || rows >= MANY_ROWS,
        (Some(rows), None) => rows > 1,
        (None, _) => true,
    }
}
