//! Products that a BLAS library does, where the model of cost says that it is faster.
//!
//! An operand that is not a strided matrix of the right dtype is first copied to scratch memory. The library writes its
//! sums to an output if one will do, and otherwise to scratch memory. A launch then runs the epilogue, if there is one.
//! A product that needs more scratch memory than there is goes a piece at a time.

use super::layout::{MAX_VECTORS, THREADS};
use super::{ContractionForm, Matrices, SIDES, Side, cost};
use crate::cuda::arguments::{Arguments, MAX_BLOCKS};
use crate::cuda::body::element_type;
use crate::cuda::strategy::{ANY, Entry, LaunchConfig};
use crate::cuda::{Bindings, Launch, Target};
use crate::{Affine, DType, Dim, Form, Kernel, Node, NodeId, Store};

/// The least rows, columns and depth. Thinner products are memory-bound, and gain more from a fused epilogue.
const MIN_SIZES: [u64; 3] = [MAX_VECTORS + 1, MAX_VECTORS + 1, 32];
/// With fewer multiplications, a product is not worth the time that the library takes to start.
const MIN_WORK: u64 = 1 << 18;
/// When a matrix is cut into pieces, their sides are multiples of this.
const SIDE_MULTIPLE: u64 = 32;

const COPY_ENTRIES: [&str; 2] = ["copy_lhs", "copy_rhs"];
/// Without packs, and with them.
const FINISH_ENTRIES: [&str; 2] = ["finish_piece", "finish_piece_in_packs"];
const COMPUTE_ENTRY: &str = "compute_piece";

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

/// One call of the library, and the launches around it on the same stream.
pub struct Piece {
    /// The launches that copy operands. They write only to scratch memory.
    pub before: Vec<Launch>,
    pub gemm: Gemm,
    /// The launch that runs the epilogue, if there is one.
    pub then: Vec<Launch>,
    /// A slower launch that computes the whole piece. It is used if the library fails after earlier pieces have been
    /// stored.
    pub instead: Launch,
}

/// One run of a contraction, by a library.
pub struct Gemms<'a> {
    form: ContractionForm<'a>,
    /// Batches, rows, columns and depth.
    sizes: [u64; 4],
    /// Each operand as `[lines, depth]`, unless it must be copied.
    operands: [Option<Matrices>; 2],
    /// The output that the library writes to, if there is one.
    output: Option<Matrices>,
    has_epilogue: bool,
    /// The batches, rows and columns in a piece.
    piece: [u64; 3],
}

impl ContractionForm<'_> {
    pub(super) fn may_suit_blas(&self) -> bool {
        self.suits_blas(self.constant_sizes().map(|size| size.unwrap_or(ANY)))
    }

    fn suits_blas(&self, sizes: [u64; 4]) -> bool {
        self.ty.is_float()
            && !SIDES.into_iter().any(|side| self.is_quantized(side))
            && sizes[1..].iter().zip(MIN_SIZES).all(|(size, least)| *size >= least)
            && sizes.into_iter().fold(1, u64::saturating_mul) >= MIN_WORK
            && !Arguments::of(self.kernel).are_staged()
    }

    /// The dtype in which the library gives its sums: the operands', if the epilogue would round to that first anyway.
    fn sum_dtype(&self) -> DType {
        let (Kernel { body, stores, outputs, .. }, operands) = (self.kernel, self.common_dtype());
        let is_product = |node: NodeId| body[node.0] == Node::Product;
        let rounds = |node: &Node| matches!(node, Node::Narrow(dtype, _) if *dtype == operands);
        let is_rounded = body.iter().all(|node| rounds(node) || !node.operands().any(is_product))
            && stores.iter().all(|store| outputs[store.output] == operands || !is_product(store.value));
        if is_rounded { operands } else { self.ty.dtype() }
    }

    /// Whether the kernel does nothing but store the sums as the library gives them.
    fn only_stores_sums(&self) -> bool {
        let (Kernel { body, stores, checks, outputs, .. }, dtype) = (self.kernel, self.sum_dtype());
        let ([store], []) = (&stores[..], &checks[..]) else { return false };
        let stored = match body[store.value.0] {
            Node::Narrow(narrow, wide) if narrow == dtype => wide,
            _ => store.value,
        };
        outputs[store.output] == dtype && body[stored.0] == Node::Product
    }

    /// Whether a view is a matrix for all but the oddest run-time strides.
    fn is_usually_matrix(&self, at: &Affine, groups: [usize; 3]) -> bool {
        let groups = groups.map(|group| &self.groups()[group].0);
        groups.iter().all(|axes| axes.len() <= 1)
            && groups[1..].iter().copied().flatten().any(|(axis, _)| at.strides[*axis] == Dim::Const(1))
    }

    pub(super) fn blas_entries(&self) -> Vec<Entry> {
        if !self.may_suit_blas() {
            return Vec::new();
        }
        let entry = |name, template: String, is_fallback| Entry {
            last_parameter: "Piece piece",
            is_fallback,
            ..Entry::new(name, THREADS, template + "(kernel, piece)")
        };
        let copies = SIDES.map(|side| {
            let (dtype, access) = (self.common_dtype(), self.access(side, 1).text());
            let is_in_place =
                self.dtype(side) == dtype && self.is_usually_matrix(&self.operand(side).at, [0, 1 + side as usize, 3]);
            entry(
                COPY_ENTRIES[side as usize],
                format!("copy_operand<{THREADS}, {}, {access}>", element_type(dtype)),
                is_in_place,
            )
        });
        let is_done = self.only_stores_sums() && self.is_usually_matrix(&self.kernel.stores[0].at, [0, 1, 2]);
        let finish = |points: u64, is_fallback: bool| {
            let template = format!("finish_piece<{THREADS}, {}, {points}>", element_type(self.sum_dtype()));
            entry(FINISH_ENTRIES[usize::from(points > 1)], template, is_done || is_fallback)
        };
        let points = self.epilogue.points();
        let in_packs = (points > 1).then(|| finish(points, false));
        let others = [
            finish(1, points > 1 && self.epilogue.always_suits()),
            entry(COMPUTE_ENTRY, format!("compute_piece<{THREADS}>"), true),
        ];
        copies.into_iter().chain(in_packs).chain(others).collect()
    }
}

impl<'a> Gemms<'a> {
    /// Whether a library may get some run of the kernel.
    pub(crate) fn may_suit(kernel: &Kernel) -> bool {
        matches!(&kernel.form, Form::Contraction(product) if ContractionForm::new(kernel, product, Target::MODERN).may_suit_blas())
    }

    /// Plans a run, or gives `None` if a library cannot or should not do it. `room` is the most scratch memory that it
    /// may use.
    pub fn plan(kernel: &'a Kernel, target: Target, bindings: &Bindings<'_>, room: usize) -> Option<Self> {
        let Form::Contraction(product) = &kernel.form else { return None };
        let form = ContractionForm::new(kernel, product, target);
        let sizes @ [batches, rows, columns, _] = form.sizes(bindings.numbers);
        let outputs = batches.saturating_mul(rows).saturating_mul(columns);
        if !form.suits_blas(sizes) || sizes.iter().any(|size| *size > 1 << 30) || outputs / THREADS >= MAX_BLOCKS {
            return None;
        }
        let view = |address, dtype, at, groups: [usize; 3]| {
            Matrices::of(address, dtype, at, groups.map(|group| form.groups()[group]), bindings)
        };
        let operands = SIDES.map(|side| {
            let (operand, dtype) = (form.operand(side), form.dtype(side));
            view(bindings.inputs[operand.input], dtype, &operand.at, [0, 1 + side as usize, 3])
                .filter(|_| dtype == form.common_dtype())
        });
        // An output that is updated in place must keep its old elements for the epilogue.
        let as_sums = |Store { output, at, .. }: &'a Store| {
            let (address, dtype) = (bindings.outputs[*output], kernel.outputs[*output]);
            let will_do = dtype == form.sum_dtype() && !bindings.inputs.contains(&address);
            view(address, dtype, at, [0, 1, 2])
                .filter(|matrices| will_do && (matrices.transposed || form.only_stores_sums()))
        };
        let output = kernel.stores.iter().find_map(as_sums);
        let has_epilogue = output.is_none() || !form.only_stores_sums();
        let own =
            cost::own_seconds(&form.layout_for(sizes, bindings), sizes, outputs * form.sum_dtype().bytes() as u64);
        let mut gemms = Self { form, sizes, operands, output, has_epilogue, piece: [batches, rows, columns] };
        while gemms.scratch_bytes() > room {
            gemms.halve_pieces()?;
        }
        (gemms.seconds() < own).then_some(gemms)
    }

    /// Cuts the pieces along whichever axis takes the most scratch memory. Gives `None` if they cannot shrink.
    fn halve_pieces(&mut self) -> Option<()> {
        let [lhs, rhs, _] = self.bytes_in_scratch();
        let axis = if self.piece[0] > 1 { 0 } else { 1 + usize::from((rhs, self.piece[2]) > (lhs, self.piece[1])) };
        let half = self.piece[axis].div_ceil(2).next_multiple_of(if axis == 0 { 1 } else { SIDE_MULTIPLE });
        (half < self.piece[axis]).then(|| self.piece[axis] = half)
    }

    /// The operands and the sums of a whole piece, as they would lie at the start of scratch memory.
    fn dense(&self) -> [Matrices; 3] {
        let [lhs, rhs] = SIDES.map(|side| {
            let size = [self.piece[1 + side as usize], self.sizes[3]];
            Matrices::dense(0, self.form.common_dtype(), size, self.form.access(side, 1).along_depth)
        });
        [lhs, rhs, Matrices::dense(0, self.form.sum_dtype(), [self.piece[1], self.piece[2]], true)]
    }

    fn in_place(&self) -> [Option<Matrices>; 3] {
        [self.operands[0], self.operands[1], self.output]
    }

    fn bytes_in_scratch(&self) -> [u64; 3] {
        let (dense, in_place) = (self.dense(), self.in_place());
        [0, 1, 2].map(|which| if in_place[which].is_some() { 0 } else { dense[which].bytes(self.piece[0]) })
    }

    /// How many bytes it needs at [`Bindings::scratch`].
    pub fn scratch_bytes(&self) -> usize {
        self.bytes_in_scratch().iter().sum::<u64>() as usize
    }

    fn seconds(&self) -> f64 {
        let [batches, rows, columns] = self.piece;
        let bytes @ [lhs, rhs, sums] = self.dense().map(|matrices| matrices.bytes(batches));
        let passes = [(self.operands[0].is_none(), lhs), (self.operands[1].is_none(), rhs), (self.has_epilogue, sums)];
        let passes = passes
            .iter()
            .filter(|(is_made, _)| *is_made)
            .map(|(_, bytes)| cost::LAUNCH + cost::memory_seconds(2 * bytes));
        let product = cost::library_seconds(
            self.form.common_dtype(),
            [batches, rows, columns, self.sizes[3]],
            bytes.iter().sum(),
        );
        let pieces: u64 = self.sizes.iter().zip(self.piece).map(|(size, piece)| size.div_ceil(piece)).product();
        pieces as f64 * (product + passes.sum::<f64>())
    }

    pub fn pieces(&self, bindings: &Bindings<'_>) -> impl Iterator<Item = Piece> {
        let starts = |axis: usize| (0..self.sizes[axis]).step_by(self.piece[axis] as usize);
        let corners = starts(0)
            .flat_map(move |batch| starts(1).flat_map(move |row| starts(2).map(move |column| [batch, row, column])));
        corners.map(|corner| self.piece_at(corner, bindings))
    }

    fn piece_at(&self, corner @ [batch, row, column]: [u64; 3], bindings: &Bindings<'_>) -> Piece {
        let count @ [batches, rows, columns] =
            [0, 1, 2].map(|axis| self.piece[axis].min(self.sizes[axis] - corner[axis]));
        let depth = self.sizes[3];
        let boxes = [
            ([batch, row, 0], [batches, rows, depth]),
            ([batch, column, 0], [batches, columns, depth]),
            (corner, count),
        ];
        let (dense, in_place, bytes) = (self.dense(), self.in_place(), self.bytes_in_scratch());
        let matrices @ [lhs, rhs, sums] = [0, 1, 2].map(|which| match in_place[which] {
            Some(whole) => whole.starting_at(boxes[which].0),
            None => Matrices { address: bindings.scratch + bytes[..which].iter().sum::<u64>(), ..dense[which] },
        });
        // A launch writes a copy by rows, so it gets the transpose of an operand that is to lie by columns.
        let launch = |entry, which: usize, points: u64| {
            let ((mut first, mut count), Matrices { address, stride, leading, transposed, .. }) =
                (boxes[which], matrices[which]);
            if which < 2 && !transposed {
                first.swap(1, 2);
                count.swap(1, 2);
            }
            let config =
                LaunchConfig::whole(entry, (count.iter().product::<u64>() / points).div_ceil(THREADS), THREADS);
            let piece = [&[address][..], &first, &count, &[stride.cast_unsigned(), leading as u64]].concat();
            Arguments::of(self.form.kernel).bind_with(bindings, config, &piece)
        };
        let copied = [Side::Lhs as usize, Side::Rhs as usize].into_iter().filter(|side| in_place[*side].is_none());
        let points = if self.form.epilogue.suits(bindings) { self.form.epilogue.points() } else { 1 };
        let (sizes, [a, b, c]) = match sums.transposed {
            false => ([rows, columns, depth], [lhs, rhs.transpose(), sums]),
            true => ([columns, rows, depth], [rhs, lhs.transpose(), sums.transpose()]),
        };
        Piece {
            before: copied.map(|side| launch(COPY_ENTRIES[side], side, 1)).collect(),
            gemm: Gemm { sizes: sizes.map(|size| size as i32), batch: batches as i32, a, b, c },
            then: Vec::from_iter(self.has_epilogue.then(|| launch(FINISH_ENTRIES[usize::from(points > 1)], 2, points))),
            instead: launch(COMPUTE_ENTRY, 2, 1),
        }
    }
}
