//! Proves, before a launch, that it stays inside its buffers. Neither back end checks an access while it runs.

use std::cell::RefCell;

use super::interval::{self, Fact, Interval};
use super::{Affine, Attention, Form, Kernel, Load, Node, Operand, Quantization, Routine, Varies};
use crate::{DType, Scalar};

thread_local! {
    /// Kept from one launch to the next, so that a check allocates only when it meets a longer body than any before.
    static FACTS: RefCell<Vec<Fact>> = const { RefCell::new(Vec::new()) };
}

impl Kernel {
    /// Whether a launch with these numbers reads and writes only inside buffers of these sizes. The kernel must be
    /// [well typed](Self::is_well_typed). Then no numbers or sizes make this panic or overflow. Of the numbers,
    /// only the values of the i64s matter.
    ///
    /// It checks:
    /// - that there is a size for each buffer, a number of the declared type for each number, and no negative extent;
    /// - every load and store at every point, and what a row kernel loads and stores once for each empty row;
    /// - the whole of each operand of a contraction or of attention, including keys that a mask hides, and the
    ///   whole groups of quantized weights;
    /// - a routine's inputs, result and work space. With `on_cpu`, a routine that does not
    ///   [sort there](Routine::sorts_on_cpu) needs no work space;
    /// - every shifted load, whatever the inputs hold, by interval analysis of its shift under its guard. The analysis
    ///   follows `+`, `*`, and `floor_div` and `mod` by positive divisors, and takes bounds from a guard that is an
    ///   `and` of `<` and `<=`. That covers what the compiler emits. A load that is in bounds for any other reason is
    ///   refused. A guard bounds only the shift: the strided part of the address counts at every point.
    ///
    /// A launch with no point and no row touches nothing, so any sizes pass. A scatter's positions need no check,
    /// since both back ends skip those outside the output.
    ///
    /// It does not check the promises about aliasing: that no two points store to one element, and that an output
    /// overlaps an input only as [`Self::may_overwrite`] allows. Nor does it limit the number of points, or cover the
    /// back ends' own scratch memory.
    pub fn stays_in_bounds(
        &self,
        numbers: &[Scalar],
        input_bytes: &[usize],
        output_bytes: &[usize],
        on_cpu: bool,
    ) -> bool {
        let has_arguments = numbers.iter().map(|number| number.ty()).eq(self.numbers.iter().copied())
            && input_bytes.len() >= self.inputs.len()
            && output_bytes.len() >= self.outputs.len();
        let check = BoundsCheck { kernel: self, numbers, input_bytes, output_bytes };
        if !has_arguments || check.has_negative_extent() {
            return false;
        }
        self.does_nothing(numbers)
            || match &self.form {
                Form::Map | Form::Rows { .. } => check.body_fits(),
                Form::Contraction(product) => {
                    let extents = || self.axes.iter().chain(&product.depth).map(|extent| extent.resolve(numbers));
                    [&product.lhs, &product.rhs].into_iter().all(|operand| check.operand_fits(operand, extents()))
                        && check.body_fits()
                }
                Form::Attention(attention) => check.attention_fits(attention) && check.body_fits(),
                Form::Routine(routine) => check.routine_fits(*routine, on_cpu),
                Form::Parallel(_) => self.members().all(|member| {
                    let (input_bytes, output_bytes, numbers) = member.share(input_bytes, output_bytes, numbers);
                    member.kernel.stays_in_bounds(numbers, input_bytes, output_bytes, on_cpu)
                }),
            }
    }
}

struct BoundsCheck<'a> {
    kernel: &'a Kernel,
    numbers: &'a [Scalar],
    input_bytes: &'a [usize],
    output_bytes: &'a [usize],
}

impl BoundsCheck<'_> {
    fn has_negative_extent(&self) -> bool {
        self.kernel
            .axes
            .iter()
            .copied()
            .chain(self.kernel.form.summed_extents())
            .any(|extent| extent.resolve(self.numbers) < 0)
    }

    fn operand_fits(&self, operand: &Operand, extents: impl Iterator<Item = i64> + Clone) -> bool {
        if extents.clone().any(|extent| extent == 0) {
            return true;
        }
        let (positions, bytes) = (Interval::of_affine(&operand.at, extents, self.numbers), self.input_bytes);
        let Some((quantization, scales)) = self.kernel.quantization(operand).zip(operand.scales) else {
            return lies_in(positions, self.kernel.inputs[operand.input], bytes[operand.input]);
        };
        let groups =
            (bytes[operand.input] / quantization.group_bytes()).min(bytes[scales] / self.kernel.inputs[scales].bytes());
        lies_in(positions, DType::U8, groups.saturating_mul(Quantization::GROUP))
    }

    fn attention_fits(&self, attention: &Attention) -> bool {
        let batch = &self.kernel.axes[..self.kernel.axes.len() - 2];
        attention.operands().all(|(operand, sides)| {
            self.operand_fits(operand, batch.iter().copied().chain(sides).map(|extent| extent.resolve(self.numbers)))
        })
    }

    fn routine_fits(&self, routine: Routine, on_cpu: bool) -> bool {
        let Some(lengths) = routine.lengths(self.kernel, self.numbers, on_cpu) else { return false };
        let all_fit = |dtypes: &[DType], lengths: &[usize], sizes: &[usize]| {
            dtypes.iter().zip(lengths).zip(sizes).all(|((dtype, length), bytes)| *length <= bytes / dtype.bytes())
        };
        all_fit(&self.kernel.inputs, &lengths.inputs, self.input_bytes)
            && all_fit(&self.kernel.outputs, &lengths.outputs, self.output_bytes)
    }

    /// The launch has a point, or else it has rows and they are empty.
    fn body_fits(&self) -> bool {
        let Self { kernel, numbers, .. } = *self;
        let rows_are_empty = kernel.extents(numbers).any(|extent| extent == 0);
        let mut stores = kernel.stores.iter().filter(|store| store.per_row || !rows_are_empty);
        let stores_fit = stores.all(|store| {
            lies_in(self.positions(&store.at), kernel.outputs[store.output], self.output_bytes[store.output])
        });
        // Most kernels have no gather, and then no node needs to be analyzed.
        let needs_facts =
            |node: &Node| matches!(node, Node::Load(_)) && (rows_are_empty || node.operands().count() > 0);
        let (analyzed, rest) =
            kernel.body.split_at(kernel.body.iter().rposition(needs_facts).map_or(0, |last| last + 1));
        stores_fit
            && loads(rest).all(|(_, load)| self.load_fits(load, Interval::ZERO))
            && (analyzed.is_empty() || FACTS.with_borrow_mut(|facts| self.loads_fit(analyzed, rows_are_empty, facts)))
    }

    fn loads_fit(&self, body: &[Node], rows_are_empty: bool, facts: &mut Vec<Fact>) -> bool {
        interval::analyze(self.kernel, body, self.numbers, facts);
        loads(body).all(|(position, load)| {
            (rows_are_empty && facts[position].varies == Varies::PerPoint)
                || interval::guarded_shift(body, load, facts).is_none_or(|shift| self.load_fits(load, shift))
        })
    }

    fn load_fits(&self, Load { input, at, .. }: &Load, shift: Interval) -> bool {
        let positions = self.positions(at).and_then(|positions| positions.plus(shift));
        lies_in(positions, self.kernel.inputs[*input], self.input_bytes[*input])
    }

    fn positions(&self, at: &Affine) -> Option<Interval> {
        Interval::of_affine(at, self.kernel.extents(self.numbers), self.numbers)
    }
}

/// The loads among `nodes`, each with its position there.
fn loads(nodes: &[Node]) -> impl Iterator<Item = (usize, &Load)> {
    nodes.iter().enumerate().filter_map(|(position, node)| match node {
        Node::Load(load) => Some((position, load)),
        _ => None,
    })
}

/// Whether a buffer of this many `bytes` has all these elements. `None` stands for positions that overflow.
fn lies_in(positions: Option<Interval>, dtype: DType, bytes: usize) -> bool {
    let elements = (bytes >> dtype.bytes().trailing_zeros()) as u64;
    positions.is_some_and(|Interval { low, high }| low >= 0 && high.cast_unsigned() < elements)
}
