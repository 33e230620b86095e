//! Products that a BLAS library can do: large ones, whose operands are strided matrices of one float dtype.
//!
//! With no epilogue, the library writes the output. Otherwise it writes a piece of the product at a time to scratch
//! memory, and the kernel's own entry point finishes each piece.

use super::contraction::{ContractionForm, Side, finishing_config};
use crate::cuda::arguments::Arguments;
use crate::cuda::indexing::Group;
use crate::cuda::strategy::ANY;
use crate::cuda::{Bindings, Launch};
use crate::{Affine, DType, Form, Kernel, Node, NodeId};

/// The least rows, columns and depth. Thinner products are memory-bound, and gain more from a fused epilogue.
const MIN_SIZES: [u64; 3] = [8, 8, 32];
/// The least number of multiplications in the whole product.
const MIN_WORK: u64 = 1 << 18;
/// When a matrix is cut into pieces, their rows are a multiple of this.
const ROW_MULTIPLE: u64 = 128;

/// `c = a b` for each of a batch of matrices, in BLAS's terms.
#[derive(Debug)]
pub struct Gemm {
    /// BLAS's m, n and k.
    pub sizes: [i32; 3],
    pub batch: i32,
    pub a: Matrices,
    pub b: Matrices,
    /// The result, which is never transposed.
    pub c: Matrices,
}

/// Column-major matrices. Distances are in elements.
#[derive(Clone, Copy, Debug)]
pub struct Matrices {
    pub address: u64,
    pub dtype: DType,
    pub transposed: bool,
    pub leading: i32,
    pub stride: i64,
}

/// One call of the library, and the launches that follow it on the same stream.
pub struct Piece {
    pub gemm: Gemm,
    /// The launches that run the epilogue.
    pub then: Vec<Launch>,
    /// Slower launches that compute the whole piece. They are used if the library fails after earlier pieces have been
    /// stored.
    pub instead: Vec<Launch>,
}

/// One run of a contraction, by a library.
pub struct Gemms<'a> {
    kernel: &'a Kernel,
    /// Batches, rows, columns and depth.
    sizes: [u64; 4],
    lhs: Matrices,
    rhs: Matrices,
    /// Where the library writes the result directly. It is set only if there is no epilogue.
    output: Option<Matrices>,
    /// The batches and rows in a piece.
    piece: [u64; 2],
}

/// Whether a library should do a run with these batches, rows, columns and depth. `None` stands for a size that is
/// known only at run time.
pub(super) fn suits(form: &ContractionForm<'_>, sizes: [Option<u64>; 4]) -> bool {
    let (sizes, product) = (sizes.map(|size| size.unwrap_or(ANY)), form.product);
    let [lhs, rhs] = [&product.lhs, &product.rhs].map(|operand| form.kernel.inputs[operand.input]);
    (lhs == rhs && lhs.is_float() && lhs.computed_as() == product.ty)
        && sizes[1..].iter().zip(MIN_SIZES).all(|(size, least)| *size >= least)
        && sizes.into_iter().fold(1, u64::saturating_mul) >= MIN_WORK
        && !Arguments::of(form.kernel).are_staged()
}

impl<'a> Gemms<'a> {
    /// Plans a run, or gives `None` if a library cannot or should not do it. `room` is the most scratch memory that it
    /// may use.
    pub fn plan(kernel: &'a Kernel, bindings: &Bindings<'_>, room: usize) -> Option<Self> {
        let Form::Contraction(product) = &kernel.form else { return None };
        let form = ContractionForm { kernel, product };
        let groups = [form.batches(), form.lines(Side::Lhs), form.lines(Side::Rhs), form.depth()];
        let sizes @ [batches, rows, columns, _] = groups.each_ref().map(|axes| axes.count(bindings.numbers));
        if !suits(&form, sizes.map(Some)) || sizes.iter().any(|size| i32::try_from(*size).is_err()) {
            return None;
        }
        let view = |address, dtype, at, axes: [usize; 3]| {
            Matrices::of(address, dtype, at, axes.map(|group| &groups[group]), bindings)
        };
        let [lhs, rhs] = [(&product.lhs, [0, 1, 3]), (&product.rhs, [0, 3, 2])]
            .map(|(side, axes)| view(bindings.inputs[side.input], kernel.inputs[side.input], &side.at, axes));
        let (lhs, rhs) = (lhs?, rhs?);
        let output =
            kernel.stores.first().filter(|_| only_stores_product(kernel, lhs.dtype)).and_then(|store| {
                view(bindings.outputs[store.output], kernel.outputs[store.output], &store.at, [0, 1, 2])
            });
        let fitting_rows = room as u64 / product.ty.dtype().bytes() as u64 / columns;
        let piece = match output {
            Some(_) => [batches, rows],
            None if fitting_rows >= rows => [batches.min(fitting_rows / rows), rows],
            None => [1, fitting_rows / ROW_MULTIPLE * ROW_MULTIPLE],
        };
        (piece[1] > 0).then_some(Self { kernel, sizes, lhs, rhs, output, piece })
    }

    /// How many bytes it needs at [`Bindings::scratch`].
    pub fn scratch_bytes(&self) -> usize {
        let outputs = if self.output.is_some() { 0 } else { self.piece[0] * self.piece[1] * self.sizes[2] };
        outputs as usize * self.sum_dtype().bytes()
    }

    fn sum_dtype(&self) -> DType {
        self.lhs.dtype.computed_as().dtype()
    }

    pub fn pieces(&self, bindings: &Bindings<'_>) -> impl Iterator<Item = Piece> {
        let [batches, rows] = [0, 1].map(|axis| (0..self.sizes[axis]).step_by(self.piece[axis] as usize));
        batches.flat_map(move |batch| rows.clone().map(move |row| self.piece_at(batch, row, bindings)))
    }

    fn piece_at(&self, batch: u64, row: u64, bindings: &Bindings<'_>) -> Piece {
        let [all_batches, all_rows, columns, depth] = self.sizes;
        let (batches, rows) = (self.piece[0].min(all_batches - batch), self.piece[1].min(all_rows - row));
        let (lhs, rhs) = (self.lhs.starting_at(batch, row), self.rhs.starting_at(batch, 0));
        let c = self.output.unwrap_or(Matrices {
            address: bindings.scratch,
            dtype: self.sum_dtype(),
            transposed: true,
            leading: columns as i32,
            stride: (rows * columns).cast_signed(),
        });
        let (sizes, a, b, c) = match c.transposed {
            false => ([rows, columns, depth], lhs, rhs, c),
            true => ([columns, rows, depth], rhs.transpose(), lhs.transpose(), c.transpose()),
        };
        let finish = |parts| {
            let config = finishing_config((batch * all_rows + row) * columns, batches * rows * columns, parts);
            let configs = Vec::from_iter(self.output.is_none().then_some(config));
            Arguments::of(self.kernel).bind(bindings, &configs).expect("a piece is no larger than its scratch memory")
        };
        let gemm = Gemm { sizes: sizes.map(|size| size as i32), batch: batches as i32, a, b, c };
        Piece { gemm, then: finish(1), instead: finish(0) }
    }
}

/// Whether the kernel does nothing but store the product, in a dtype that BLAS offers for these operands.
fn only_stores_product(kernel: &Kernel, operands: DType) -> bool {
    let ([store], []) = (&kernel.stores[..], &kernel.checks[..]) else { return false };
    let stored = kernel.outputs[store.output];
    let is_product = |node: NodeId| kernel.body[node.0] == Node::Product;
    let is_plain = match kernel.body[store.value.0] {
        Node::Narrow(dtype, product) => dtype == stored && is_product(product),
        _ => is_product(store.value),
    };
    is_plain && [operands, operands.computed_as().dtype()].contains(&stored)
}

impl Matrices {
    /// Describes the view `at` over its batches, rows and columns. `None` if they overlap, run backwards or have no
    /// dense side.
    fn of(address: u64, dtype: DType, at: &Affine, axes: [&Group; 3], bindings: &Bindings<'_>) -> Option<Self> {
        let [stride, down, across] = axes.map(|axes| axes.stride(at, bindings.numbers).filter(|stride| *stride >= 0));
        let (transposed, leading, dense) = match (down?, across?) {
            (1, across) => (false, across, axes[1]),
            (down, 1) => (true, down, axes[2]),
            _ => return None,
        };
        let leading =
            i32::try_from(leading).ok().filter(|_| leading.unsigned_abs() >= dense.count(bindings.numbers))?;
        let address = address.wrapping_add_signed(at.offset.resolve(bindings.numbers) * dtype.bytes() as i64);
        Some(Self { address, dtype, transposed, leading, stride: stride? })
    }

    fn starting_at(self, batch: u64, row: u64) -> Self {
        let down = if self.transposed { self.leading.unsigned_abs().into() } else { 1 };
        let elements = batch * self.stride.unsigned_abs() + row * down;
        Self { address: self.address + elements * self.dtype.bytes() as u64, ..self }
    }

    fn transpose(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}
