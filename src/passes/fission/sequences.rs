//! Finds the tensors of a loop's body whose every iteration can be seen from outside, as one view with a further axis.

use std::collections::HashMap;

use tl_runtime::host::HostOp;

use crate::ir::{Block, Coordinate, Emitter, Instruction, Op, Size, TensorType, Term, Value, Values, Window};

/// How many definitions are followed from a tensor or an int.
const MAX_DEPTH: usize = 16;

pub struct Sequences<'a> {
    pub iterations: i64,
    body: &'a Block,
    definitions: HashMap<Value, &'a Instruction>,
    constants: &'a HashMap<Value, i64>,
}

/// An int as its value on the first iteration, and what each iteration adds to that.
type Induction = [i64; 2];

impl<'a> Sequences<'a> {
    pub fn new(body: &'a Block, iterations: i64, constants: &'a HashMap<Value, i64>) -> Self {
        let definitions = body.instructions.iter().flat_map(|it| it.results.iter().map(move |&result| (result, it)));
        Self { iterations, body, definitions: definitions.collect(), constants }
    }

    /// The instruction of the body that defines a value.
    pub fn definition(&self, value: Value) -> Option<&'a Instruction> {
        self.definitions.get(&value).copied()
    }

    /// Whether a tensor changes with the iteration. `None` unless it is a chain of views of one from outside, which
    /// stays in bounds on every iteration. The loop may have checks for that, but those come too late.
    pub fn changes(&self, mut tensor: Value, values: &Values) -> Option<bool> {
        let mut changes = false;
        for _ in 0..MAX_DEPTH {
            let mut view = self.constant_type(values.tensor(tensor))?;
            let Some(Instruction { op, operands, .. }) = self.definition(tensor) else {
                return (!self.body.parameters.contains(&tensor)).then_some(changes);
            };
            tensor = Some(operands).filter(|_| op.is_view())?[0];
            if let Some(window) = op.view_window() {
                let window = self.over_iterations(window)?;
                view.shape.insert(0, self.iterations.into());
                window.maps(&view, &self.constant_type(values.tensor(tensor))?).then_some(())?;
                changes |= window.follows(0);
            }
        }
        None
    }

    /// The reshapes that lead to a tensor. Strides may not describe one, and then all its iterations are copied.
    pub fn reshapes(&self, tensor: Value) -> impl Iterator<Item = Value> {
        let view = |tensor: Value| self.definition(tensor).filter(|it| it.op.is_view());
        let chain = std::iter::successors(view(tensor), move |last| view(last.operands[0])).take(MAX_DEPTH);
        chain.filter(|view| view.op.view_window().is_none()).map(|reshape| reshape.results[0])
    }

    /// Emits a tensor with a row for each iteration, for one that [`Self::changes`] knows.
    pub fn all<'e, 'b>(&self, emitter: &'e Emitter<'b>, tensor: Value) -> Term<'e, 'b> {
        let ty = self.constant_type(&emitter.term(tensor).ty()).expect("its sizes are constant");
        let shape = [&[self.iterations.into()], &ty.shape[..]].concat();
        let Some(Instruction { op, operands, .. }) = self.definition(tensor) else {
            return emitter.term(tensor).spread(&[0], &shape);
        };
        let source = self.all(emitter, operands[0]);
        let Some(window) = op.view_window() else { return source.reshape(&shape) };
        let Window(coordinates) = self.over_iterations(window).expect("its offsets are inductions");
        source.view(Window([vec![Coordinate::along(0)], coordinates].concat()), &shape)
    }

    fn constant_type(&self, ty: &TensorType) -> Option<TensorType> {
        let constant = |size: &Size| size.evaluate(|int| self.constants.get(&int).copied()).map(Size::from);
        Some(TensorType { shape: ty.shape.iter().map(constant).collect::<Option<_>>()?, ..ty.clone() })
    }

    /// The window whose first axis is the iteration.
    fn over_iterations(&self, window: &Window) -> Option<Window> {
        let coordinate = |Coordinate { offset, steps }: &Coordinate| {
            let [first, step] = self.size(offset, MAX_DEPTH)?;
            let own = steps.iter().map(|(axis, step)| Some((axis + 1, step.as_constant()?.into())));
            let steps = (step != 0).then(|| Some((0, step.into()))).into_iter().chain(own).collect::<Option<_>>()?;
            Some(Coordinate { offset: first.into(), steps })
        };
        window.0.iter().map(coordinate).collect::<Option<_>>().map(Window)
    }

    fn size(&self, size: &Size, depth: usize) -> Option<Induction> {
        size.terms().try_fold([0_i64; 2], |sum, (factors, coefficient)| {
            let term = factors.iter().try_fold([i64::try_from(coefficient).ok()?, 0], |[a, by_a], &factor| {
                let [b, by_b] = self.int(factor, depth.checked_sub(1)?).filter(|&[_, by_b]| by_a == 0 || by_b == 0)?;
                Some([a.checked_mul(b)?, a.checked_mul(by_b)? + by_a.checked_mul(b)?])
            })?;
            Some([sum[0].checked_add(term[0])?, sum[1].checked_add(term[1])?])
        })
    }

    fn int(&self, int: Value, depth: usize) -> Option<Induction> {
        if int == self.body.parameters[0] {
            return Some([0, 1]);
        } else if let Some(&constant) = self.constants.get(&int) {
            return Some([constant, 0]);
        }
        let Instruction { op, operands, .. } = self.definition(int)?;
        match op {
            Op::Evaluate(size) => self.size(size, depth),
            // An index that stays in range neither wraps nor fails.
            Op::Host(HostOp::Index) => {
                let ([first, step], size) =
                    (self.int(operands[0], depth.checked_sub(1)?)?, *self.constants.get(&operands[1])?);
                let last = step.checked_mul(self.iterations - 1)?.checked_add(first)?;
                [first, last].iter().all(|end| (0..size).contains(end)).then_some([first, step])
            }
            _ => None,
        }
    }
}
