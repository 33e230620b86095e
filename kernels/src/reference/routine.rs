//! The reference form of each routine. It does not touch the work space.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::{Evaluator, ILL_TYPED, float, running_totals, widened};
use crate::{BinaryOp, DType, ReduceOp, Routine, Scalar, Scan, Scatter, Sort};

impl Evaluator<'_> {
    pub(super) fn run_routine(&self, routine: Routine, output: &mut [u8]) {
        let dtype = self.kernel.outputs[0];
        let extents: Vec<i64> = self.kernel.axes.iter().map(|axis| axis.resolve(self.numbers)).collect();
        let results = match (routine, &extents[..]) {
            (Routine::TruePositions(_), &[length, count]) => {
                let positions = (0..length).filter(|&position| self.load(0, position) == Scalar::Bool(true));
                (0..count).zip(positions.map(Scalar::I64)).collect()
            }
            (Routine::Scan(Scan(op)), &[outer, length, inner]) => self.scan(op, outer, length, inner),
            (Routine::Sort(Sort { descending }), &[rows, length]) => {
                (0..).zip((0..rows).flat_map(|row| self.order(row * length, length, descending))).collect()
            }
            (Routine::Scatter(Scatter { adds }), &[targets, count, width]) => {
                self.scatter(adds.then_some((dtype, output)), targets, count, width)
            }
            (Routine::Bitcast(_), _) => return output.copy_from_slice(self.inputs[0]),
            _ => (0..).zip(self.numerics(routine, &extents).into_iter().map(Scalar::F64)).collect(),
        };
        results
            .into_iter()
            .for_each(|(place, value)| dtype.write(value, &mut output[place as usize * dtype.bytes()..]));
    }

    fn scan(&self, op: ReduceOp, outer: i64, length: i64, inner: i64) -> Vec<(i64, Scalar)> {
        let wide = widened(self.kernel.outputs[0].computed_as());
        let scan_line = |line: i64| {
            let places = (0..length).map(move |step| (line / inner * length + step) * inner + line % inner);
            let elements: Vec<Scalar> = places.clone().map(|place| self.load(0, place).cast(wide)).collect();
            places.zip(running_totals(op, wide, &elements))
        };
        (0..outer * inner).flat_map(scan_line).collect()
    }

    fn order(&self, first: i64, length: i64, descending: bool) -> impl Iterator<Item = Scalar> {
        let mut row: Vec<(i64, Scalar)> = (0..length).map(|place| (place, self.load(0, first + place))).collect();
        row.sort_by(|(_, a), (_, b)| if descending { compare(*b, *a) } else { compare(*a, *b) });
        row.into_iter().map(|(place, _)| Scalar::I64(place))
    }

    /// `added_to` is the output's dtype and contents for a scatter that adds, and `None` for one that replaces.
    fn scatter(&self, added_to: Option<(DType, &[u8])>, targets: i64, count: i64, width: i64) -> Vec<(i64, Scalar)> {
        let mut written = BTreeMap::new();
        let positions = (0..count).map(|source| (source, self.load(0, source).bits().cast_signed()));
        for (source, target) in positions.filter(|(_, target)| (0..targets).contains(target)) {
            for column in 0..width {
                let (place, mut value) = (target * width + column, self.load(1, source * width + column));
                if let Some((dtype, output)) = added_to {
                    let wide = widened(dtype.computed_as());
                    let old =
                        written.get(&place).copied().unwrap_or(dtype.read(&output[place as usize * dtype.bytes()..]));
                    let add = if dtype == DType::Bool { BinaryOp::Or } else { BinaryOp::Add };
                    value = add.apply(old.cast(wide), value.cast(wide)).expect(ILL_TYPED);
                }
                written.insert(place, value);
            }
        }
        written.into_iter().collect()
    }
}

fn compare(a: Scalar, b: Scalar) -> Ordering {
    match (a, b, float(a), float(b)) {
        (Scalar::I64(a), Scalar::I64(b), ..) => a.cmp(&b),
        (.., a, b) => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
    }
}
