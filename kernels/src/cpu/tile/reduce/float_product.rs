//! The product of a row of floats. Its partial products are [`Extended`], so their order cannot make them overflow.

use super::{Reduction, State, begin, converted, fold};
use crate::cpu::copy::{CHUNK, Chunk, chunk_indices, lanes};
use crate::cpu::element::Number;
use crate::cpu::simd::Simd;
use crate::cpu::tile::frame::Value;
use crate::cpu::tile::{Frame, Instruction, Orientation, Register};
use crate::extended::Extended;

/// A chunk of running products.
#[derive(Clone, Copy)]
struct Products {
    mantissas: Chunk<f64>,
    exponents: Chunk<i64>,
}

impl Products {
    fn lane(&self, lane: usize) -> Extended {
        Extended { mantissa: self.mantissas[lane], exponent: self.exponents[lane] }
    }

    #[inline(always)]
    fn multiply(&mut self, factors: Chunk<f64>) {
        let mantissas = self.mantissas;
        if (0..CHUNK).fold(true, |all, lane| all & Extended::stays_in_range(mantissas[lane], factors[lane])) {
            self.mantissas = lanes(
                #[inline(always)]
                |lane| mantissas[lane] * factors[lane],
            );
        } else {
            *self = self.multiplied_by_lanes(factors);
        }
    }

    #[cold]
    fn multiplied_by_lanes(self, factors: Chunk<f64>) -> Self {
        let products = lanes(|lane| self.lane(lane).times(factors[lane].into()));
        Self { mantissas: products.map(|it| it.mantissa), exponents: products.map(|it| it.exponent) }
    }
}

impl State {
    /// # Safety
    /// It is the state of a product, and has this row.
    unsafe fn product(self, row: usize) -> Extended {
        // SAFETY: as the caller promises.
        unsafe { Extended { mantissa: *self.totals.cast::<f64>().add(row), exponent: *self.positions.add(row) } }
    }

    /// # Safety
    /// As for [`Self::product`].
    unsafe fn multiply(self, row: usize, factor: Extended) {
        // SAFETY: as the caller promises.
        unsafe {
            let Extended { mantissa, exponent } = self.product(row).times(factor);
            (*self.totals.cast::<f64>().add(row), *self.positions.add(row)) = (mantissa, exponent);
        }
    }
}

pub fn start<S: Simd, T: Number>(state: Register, operand: Register) -> (Reduction, Instruction) {
    let accumulate = Instruction::simd::<S, _>(
        #[inline(always)]
        move |frame: &mut Frame| {
            let (state, operand, points) = (State::of(frame, state), frame.value(operand), frame.tile.points());
            let [rows, length] = match frame.orientation {
                // SAFETY: the operand has type `T`, and the state has a lane for each point of the tile.
                Orientation::Across => return unsafe { across::<T>(state, operand, points) },
                Orientation::Along => [1, points],
                Orientation::Stacked => frame.tile.size,
            };
            for row in 0..rows {
                // SAFETY: the operand has type `T`, and the row is inside the tile.
                unsafe { state.multiply(row, product_of::<T>(operand.skip::<T>(row * length), length)) };
            }
        },
    );
    (Reduction { state, begin: begin::<S, f64>(state, 1.0, true), merge }, accumulate)
}

/// Calls `take` with the start and the factors of each chunk of a run. Every point is passed exactly once, and unused
/// lanes hold 1.
///
/// # Safety
/// The run has type `T` and this many points.
#[inline(always)]
unsafe fn for_each_chunk<T: Number>(run: Value, points: usize, mut take: impl FnMut(usize, Chunk<f64>)) {
    for at in chunk_indices(0..points / CHUNK).map(|index| index * CHUNK) {
        // SAFETY: the chunk is inside the run.
        take(at, converted(unsafe { run.chunk::<T>(at) }));
    }
    if !points.is_multiple_of(CHUNK) {
        // SAFETY: the chunk ends with the run, or is its first.
        let (at, last) = fold::tail(points, T::from_i64(1), |at| unsafe { run.chunk(at) });
        take(at, converted(last));
    }
}

/// # Safety
/// The run has type `T` and this many points.
#[inline(always)]
unsafe fn product_of<T: Number>(run: Value, points: usize) -> Extended {
    let mut products = Products { mantissas: [1.0; CHUNK], exponents: [0; CHUNK] };
    // SAFETY: as the caller promises.
    unsafe {
        for_each_chunk::<T>(
            run,
            points,
            #[inline(always)]
            |_, factors| products.multiply(factors),
        );
    }
    (1..CHUNK).fold(products.lane(0), |product, lane| product.times(products.lane(lane)))
}

/// # Safety
/// The operand has type `T`. Both it and the state have this many rows, and at least a chunk.
#[inline(always)]
unsafe fn across<T: Number>(state: State, operand: Value, rows: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        for_each_chunk::<T>(
            operand,
            rows,
            #[inline(always)]
            |at, factors| {
                let mantissas = state.totals.add(at).cast::<Chunk<f64>>();
                let exponents = state.positions.add(at).cast::<Chunk<i64>>();
                let mut products = Products { mantissas: *mantissas, exponents: *exponents };
                products.multiply(factors);
                (*mantissas, *exponents) = (products.mantissas, products.exponents);
            },
        );
    }
}

/// # Safety
/// Both are states of a product, with this many rows.
unsafe fn merge(rows: usize, state: State, later: State) {
    // SAFETY: as the caller promises.
    (0..rows).for_each(|row| unsafe { state.multiply(row, later.product(row)) });
}

pub fn finish<T: Number>(to: Register, state: Register) -> Instruction {
    Instruction::scalar(move |frame| {
        let (state, rows) = (State::of(frame, state), frame.tile.points());
        // SAFETY: the state has a lane for each row, and at least a chunk.
        let result = |row| T::from_f64(unsafe { state.product(row) }.to_f64());
        match rows {
            1 => frame.splat(to, result(0)),
            _ => frame.fill(to, 1, |at| lanes(|lane| result(at + lane))),
        }
    })
}
