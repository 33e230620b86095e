//! Generates matrix products. [`access`] says how an operand can be read, [`layout`] how the work is divided among
//! threads, and [`blas`] when a library should do it instead, by the model in [`cost`].
//!
//! When the outputs are too few to fill a GPU, the depth is split into parts that different blocks sum (split-K). The
//! parts are added in order before the epilogue: for tiles by a second launch, and otherwise by the last part to
//! arrive.

mod access;
mod blas;
mod cost;
mod layout;
mod matrices;
mod parallel;

pub use blas::{Gemm, Gemms, Piece};
pub use matrices::Matrices;
pub use parallel::ParallelForm;

use self::layout::{Layout, THREADS};
use super::epilogue::Epilogue;
use super::templates;
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::{Group, body_fits_32_bits, fit_32_bits, is_dense};
use crate::cuda::strategy::{Entry, Generator, LaunchConfig};
use crate::cuda::{Bindings, Route, Target};
use crate::{Affine, Contraction, DType, Kernel, Operand, Quantization, Scalar, ScalarType};

const FINISH_ENTRY: &str = "finish_product";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Lhs,
    Rhs,
}

const SIDES: [Side; 2] = [Side::Lhs, Side::Rhs];

/// A product whose result is stored by columns is generated as its transpose, so that stores always run along rows.
pub struct ContractionForm<'a> {
    kernel: &'a Kernel,
    target: Target,
    ty: ScalarType,
    operands: [&'a Operand; 2],
    depth: Group,
    epilogue: Epilogue<'a>,
}

impl<'a> ContractionForm<'a> {
    pub fn new(kernel: &'a Kernel, product: &'a Contraction, target: Target) -> Self {
        let (first_row, first_column) = (product.batch, product.batch + product.rows);
        let [batches, mut rows, mut columns] = [0..first_row, first_row..first_column, first_column..kernel.axes.len()]
            .map(|axes| Group::new(axes.start, &kernel.axes[axes]));
        let mut operands = [&product.lhs, &product.rhs];
        let is_stored_along = |axes: &Group| {
            kernel.stores.first().zip(axes.0.last()).is_some_and(|(store, (axis, _))| is_dense(store.at.strides[*axis]))
        };
        if is_stored_along(&rows) && !is_stored_along(&columns) {
            std::mem::swap(&mut rows, &mut columns);
            operands.reverse();
        }
        let (depth, epilogue) =
            (Group::new(kernel.axes.len(), &product.depth), Epilogue::new(kernel, [batches, rows, columns]));
        Self { kernel, target, ty: product.ty, operands, depth, epilogue }
    }

    fn lines(&self, side: Side) -> &Group {
        if side == Side::Lhs { &self.epilogue.rows } else { &self.epilogue.columns }
    }

    /// The batches, the rows, the columns and the depth.
    fn groups(&self) -> [&Group; 4] {
        [&self.epilogue.batches, &self.epilogue.rows, &self.epilogue.columns, &self.depth]
    }

    fn sizes(&self, numbers: &[Scalar]) -> [u64; 4] {
        self.groups().map(|axes| axes.count(numbers))
    }

    /// `None` stands for a size that is known only at run time.
    fn constant_sizes(&self) -> [Option<u64>; 4] {
        self.groups().map(Group::constant)
    }

    fn operand(&self, side: Side) -> &Operand {
        self.operands[side as usize]
    }

    fn is_quantized(&self, side: Side) -> bool {
        self.operand(side).scales.is_some()
    }

    /// Quantized weights are read as f32.
    fn dtype(&self, side: Side) -> DType {
        if self.is_quantized(side) { DType::F32 } else { self.kernel.inputs[self.operand(side).input] }
    }

    /// The C++ that must come before `contraction.cuh`.
    fn decoder(&self) -> Option<&'static str> {
        SIDES.into_iter().any(|side| self.is_quantized(side)).then_some(include_str!("quantized.cuh"))
    }

    /// The dtype of both operands, if they have one that the sums' type holds exactly. Otherwise it is that type.
    fn common_dtype(&self) -> DType {
        let [lhs, rhs] = SIDES.map(|side| self.dtype(side));
        if lhs == rhs && lhs.computed_as() == self.ty { lhs } else { self.ty.dtype() }
    }

    fn write_operand(&self, code: &mut Code, side: Side) {
        let (operand @ Operand { input, at, scales }, batches) = (self.operand(side), &self.epilogue.batches);
        let has_nibbles = self.kernel.quantization(operand) == Some(Quantization::Nibbles);
        let base = scales.map_or(format!("in{input}"), |it| format!("quantized<{has_nibbles}>(in{input}, in{it})"));
        code.method(&format!("auto start({side:?}, Index batch)"), |code| {
            batches.write_positions(code, "batch");
            emit!(code, "return {base} + ({});", Affine { offset: at.offset, ..batches.part_of(at) });
        });
        for (name, axes) in [("line", self.lines(side)), ("step", &self.depth)] {
            code.method(&format!("Index {name}({side:?}, Index {name})"), |code| {
                axes.write_positions(code, name);
                emit!(code, "return {};", axes.part_of(at));
            });
        }
    }

    fn may_split(&self, layout: &Layout) -> bool {
        match self.constant_sizes() {
            [Some(batches), Some(rows), Some(columns), Some(depth)] => {
                layout.split([batches, rows, columns, depth]).parts > 1
            }
            [.., depth] => layout.may_split(depth),
        }
    }
}

impl Generator for ContractionForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        let operand_fits = |side: Side| {
            let (axes, at) = ([&self.epilogue.batches, self.lines(side), &self.depth], &self.operand(side).at);
            let (strides, extents): (_, Vec<_>) =
                axes.iter().flat_map(|axes| &axes.0).map(|(axis, extent)| (at.strides[*axis], *extent)).unzip();
            fit_32_bits(&extents, [&Affine { offset: at.offset, strides }], numbers)
        };
        body_fits_32_bits(self.kernel, numbers) && SIDES.into_iter().all(operand_fits)
    }

    fn templates(&self) -> String {
        let own = self.layouts().into_iter().flat_map(|layout| layout.files());
        let for_blas = self.may_suit_blas().then_some(include_str!("blas.cuh"));
        let shared = self.decoder().into_iter().chain([include_str!("contraction.cuh")]);
        templates(self.ty, shared.chain(own.copied()).chain(for_blas))
    }

    fn write_members(&self, code: &mut Code) {
        for (getter, axes) in ["batches()", "lines(Lhs)", "lines(Rhs)", "depth()"].into_iter().zip(self.groups()) {
            code.getter(&format!("Index {getter}"), &axes.count_text());
        }
        SIDES.into_iter().for_each(|side| self.write_operand(code, side));
        self.epilogue.write_members(code);
    }

    fn entries(&self) -> Vec<Entry> {
        let layouts = self.layouts();
        let finishes = layouts.iter().any(|layout| layout.finishes_separately() && self.may_split(layout));
        let finish = Entry::new(FINISH_ENTRY, THREADS, format!("finish_parts<{THREADS}>(kernel, split)"));
        layouts
            .iter()
            .map(|layout| layout.entry("kernel, split"))
            .chain(finishes.then_some(finish))
            .chain(self.blas_entries())
            .collect()
    }

    fn partial_bytes(&self) -> usize {
        let layouts = self.layouts().into_iter().filter(|layout| self.may_split(layout));
        layouts.map(|layout| layout.partial_bytes(self.constant_sizes())).max().unwrap_or(0) as usize
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let sizes @ [batches, rows, columns, _] = self.sizes(bindings.numbers);
        let outputs = batches.saturating_mul(rows).saturating_mul(columns);
        if outputs == 0 {
            return Vec::new();
        }
        let layout = self.layout_for(sizes, bindings);
        let sums = layout.config(sizes);
        let finish =
            LaunchConfig { split: sums.split, ..LaunchConfig::whole(FINISH_ENTRY, outputs.div_ceil(THREADS), THREADS) };
        [sums].into_iter().chain((sums.split.parts > 1 && layout.finishes_separately()).then_some(finish)).collect()
    }

    fn routes(&self) -> Vec<Route> {
        self.layouts().iter().map(Layout::route).collect()
    }
}
