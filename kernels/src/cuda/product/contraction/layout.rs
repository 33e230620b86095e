//! The strategies of tl's own products, and how each divides the work among threads.

use super::access::Access;
use super::{ContractionForm, SIDES, Side};
use crate::ScalarType;
use crate::cuda::product::{CHUNK, ENOUGH_WARPS, TENSOR_CORES};
use crate::cuda::strategy::{ANY, Entry, LaunchConfig, Rules, Split, WARP};
use crate::cuda::{Bindings, Route};

/// The threads in a block, for every strategy except the largest tiles.
pub const THREADS: u64 = 128;
/// An H100's. It is a constant, so that results do not depend on the GPU.
pub const MULTIPROCESSORS: u64 = 132;
pub const MAX_VECTORS: u64 = 8;
/// The packs of a matrix that a thread has in flight when it multiplies vectors.
const LOADS: u64 = 8;
/// The depth of one stage of a product on tensor cores, and how many stages are in shared memory.
const STAGE_STEPS: u64 = 32;
const STAGES: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    /// A thread for each output.
    ShortSums,
    /// A warp for each output.
    Dots,
    /// This side is a matrix, and the other a few vectors.
    Matrix(Side),
    FewRows,
    FewColumns,
    Tiles,
}

/// The strategy is chosen by the rows, the columns and the depth.
const RULES: Rules<Strategy, 3> = Rules(&[
    (Strategy::ShortSums, [ANY, ANY, 4]),
    (Strategy::ShortSums, [4, ANY, 16]),
    (Strategy::ShortSums, [ANY, 4, 16]),
    (Strategy::ShortSums, [16, 16, 32]),
    (Strategy::Dots, [8, 8, ANY]),
    (Strategy::Dots, [1, 32, ANY]),
    (Strategy::Dots, [32, 1, ANY]),
    (Strategy::Matrix(Side::Rhs), [MAX_VECTORS, ANY, ANY]),
    (Strategy::Matrix(Side::Lhs), [ANY, MAX_VECTORS, ANY]),
    (Strategy::FewColumns, [ANY, 16, ANY]),
    (Strategy::FewRows, [48, ANY, ANY]),
    (Strategy::FewColumns, [ANY, 32, ANY]),
    (Strategy::Tiles, [ANY, ANY, ANY]),
]);

#[derive(Clone, Copy, PartialEq)]
enum Template {
    ShortSums,
    Dots,
    /// The side that is a matrix, the steps in one round of its loop, and the bytes of an element of the vectors.
    Gemv(Side, u64, u64),
    Tiles,
    TensorTiles,
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// The entry point's name without packs, and with them.
    names: [&'static str; 2],
    template: Template,
    threads: u64,
    /// The rows and columns of one task.
    pub task: [u64; 2],
    reads: [Access; 2],
    /// The points that the epilogue takes at once.
    points: u64,
    sum_bytes: u64,
    is_fallback: bool,
}

impl ContractionForm<'_> {
    /// Every layout that a run can get.
    pub(super) fn layouts(&self) -> Vec<Layout> {
        let [_, sizes @ ..] = self.constant_sizes();
        let mut layouts = Vec::<Layout>::new();
        for strategy in RULES.reachable(sizes) {
            let [packed, plain] = [true, false].map(|packs| self.layout(strategy, packs));
            let always_suits = packed.reads.iter().all(|it| self.always_suits(*it))
                && (packed.points == 1 || self.epilogue.always_suits());
            for layout in [packed, Layout { is_fallback: always_suits, ..plain }] {
                layouts.extend(layouts.iter().all(|known| known.name() != layout.name()).then_some(layout));
            }
        }
        layouts
    }

    pub(super) fn layout_for(&self, [_, sizes @ ..]: [u64; 4], bindings: &Bindings<'_>) -> Layout {
        let strategy = RULES.choose(sizes);
        let packed = self.layout(strategy, true);
        let suits = packed.reads.iter().all(|it| self.suits(*it, bindings))
            && (packed.points == 1 || self.epilogue.suits(bindings));
        if suits { packed } else { self.layout(strategy, false) }
    }

    /// With `packs`, it uses them wherever constants allow.
    fn layout(&self, strategy: Strategy, packs: bool) -> Layout {
        let read = |side, points| if packs { self.access(side, points) } else { self.access(side, points).unpacked() };
        let widest =
            |side| if self.is_quantized(side) { CHUNK } else { (16 / self.dtype(side).bytes() as u64).min(CHUNK) };
        let (threads, sum_bytes) = (THREADS, self.ty.dtype().bytes() as u64);
        let reads = SIDES.map(|side| Access { side, along_depth: true, points: 1 });
        let scalar = |names, template| Layout {
            names,
            template,
            threads,
            task: [1, 1],
            reads,
            points: 1,
            sum_bytes,
            is_fallback: false,
        };
        let tiled = |names, template, task, threads, reads| Layout {
            task,
            threads,
            reads,
            points: if packs { self.epilogue.points() } else { 1 },
            ..scalar(names, template)
        };
        let tiles = |names, task, threads| {
            tiled(names, Template::Tiles, task, threads, SIDES.map(|side| read(side, widest(side).min(4))))
        };
        match strategy {
            Strategy::ShortSums => scalar(["product_of_short_sums"; 2], Template::ShortSums),
            Strategy::Dots => scalar(["product_by_dots"; 2], Template::Dots),
            Strategy::Matrix(side) => {
                let (mut reads, mut task) = (SIDES.map(|side| read(side, widest(side))), [0; 2]);
                let (matrix, other) = (reads[side as usize], 1 - side as usize);
                // Across the lines, eight lanes with a pack each make a whole cache line.
                let [lines, steps] = match matrix {
                    Access { along_depth: true, points, .. } => [THREADS / WARP * LOADS, WARP * points],
                    Access { points: 1, .. } => [WARP, THREADS / WARP * LOADS],
                    Access { points, .. } => [8 * points, THREADS / 8 * LOADS],
                };
                task[side as usize] = lines;
                task[other] = self.lines(SIDES[other]).constant().map_or(MAX_VECTORS, |vectors| vectors.max(1));
                if !reads[other].along_depth {
                    reads[other] = reads[other].unpacked();
                }
                let names = match side {
                    Side::Lhs => ["matrix_times_vectors", "matrix_times_vectors_in_packs"],
                    Side::Rhs => ["vectors_times_matrix", "vectors_times_matrix_in_packs"],
                };
                Layout {
                    task,
                    reads,
                    ..scalar(names, Template::Gemv(side, steps, self.dtype(SIDES[other]).bytes() as u64))
                }
            }
            _ if self.target.has_tensor_cores && self.common_dtype().is_half() => {
                let (task, reads) = (self.tensor_tile(), SIDES.map(|side| read(side, CHUNK)));
                // Gathering takes registers, which leaves too few for a quarter of the largest tile.
                let is_crowded = task == [128, 128] && reads.iter().any(|access| access.points == 1);
                let names = ["product_on_tensor_cores", "product_on_tensor_cores_in_packs"];
                tiled(names, Template::TensorTiles, task, if is_crowded { 2 * THREADS } else { THREADS }, reads)
            }
            Strategy::FewRows => tiles(["product_of_few_rows", "product_of_few_rows_in_packs"], [16, 128], THREADS),
            Strategy::FewColumns => {
                tiles(["product_of_few_columns", "product_of_few_columns_in_packs"], [128, 16], THREADS)
            }
            // A tile's sums must fit in 48 KB of shared memory.
            Strategy::Tiles => {
                let task = if self.ty == ScalarType::F32 { [128, 64] } else { [64, 64] };
                tiles(["product_by_tiles", "product_by_tiles_in_packs"], task, 2 * THREADS)
            }
        }
    }

    /// Large tiles read least, but must not be mostly padding, or so few that they leave multiprocessors idle. Only
    /// constants count, so that a kernel needs one shape.
    fn tensor_tile(&self) -> [u64; 2] {
        let [batches, rows, columns, _] = self.constant_sizes().map(|size| size.unwrap_or(ANY));
        let fitted = |most: u64| [rows, columns].map(|lines| lines.clamp(32, most).next_power_of_two());
        let [high, wide] = fitted(128);
        let tiles = batches.saturating_mul(rows.div_ceil(high)).saturating_mul(columns.div_ceil(wide));
        if tiles < MULTIPROCESSORS { fitted(64) } else { [high, wide] }
    }
}

impl Layout {
    pub fn has_packs(&self) -> bool {
        self.points > 1 || self.reads.iter().any(|access| access.points > 1)
    }

    pub fn gathers(&self) -> bool {
        self.reads.iter().any(|access| access.points == 1)
    }

    pub fn name(&self) -> &'static str {
        self.names[usize::from(self.has_packs())]
    }

    pub fn route(&self) -> Route {
        match self.template {
            Template::ShortSums | Template::Dots | Template::Tiles => Route::Scalar,
            Template::Gemv(..) => Route::MatrixVector,
            Template::TensorTiles => Route::TensorCores,
        }
    }

    /// The C++ that it needs beyond `contraction.cuh`.
    pub fn files(self) -> &'static [&'static str] {
        match self.template {
            Template::ShortSums | Template::Dots => &[],
            Template::Gemv(..) => &[include_str!("gemv.cuh")],
            Template::Tiles => &[include_str!("tiles.cuh")],
            Template::TensorTiles => &[TENSOR_CORES, include_str!("tensor_tiles.cuh")],
        }
    }

    /// Its entry point, whose template is called with these arguments.
    pub fn entry(&self, arguments: &str) -> Entry {
        let Self { threads, task: [rows, columns], points, is_fallback, .. } = *self;
        let (reads @ [lhs, rhs], mut shared_bytes) = (&self.reads.map(Access::text), 0);
        let call = match self.template {
            Template::ShortSums => format!("short_sums<{threads}>"),
            Template::Dots => format!("dots<{threads}>"),
            Template::Gemv(side, steps, element_bytes) => {
                let [(lines, matrix), (count, vectors)] =
                    [side as usize, 1 - side as usize].map(|it| (self.task[it], &reads[it]));
                let sharers = if self.reads[side as usize].along_depth { 1 } else { threads / WARP };
                shared_bytes = count * (2 * steps * element_bytes + sharers * lines * self.sum_bytes);
                format!("gemv<{threads}, {lines}, {steps}, {count}, {shared_bytes}, {matrix}, {vectors}>")
            }
            Template::Tiles => format!("tiles<{threads}, {rows}, {columns}, {lhs}, {rhs}, {points}>"),
            Template::TensorTiles => {
                shared_bytes = (STAGES * (rows + columns) * STAGE_STEPS * 2).max(rows * columns * self.sum_bytes);
                let shape = format!("{threads}, {rows}, {columns}, {STAGE_STEPS}, {STAGES}, {shared_bytes}");
                format!("tensor_tiles<{shape}, {lhs}, {rhs}, {points}>")
            }
        };
        let needs_registers = !matches!(self.template, Template::ShortSums | Template::Dots);
        Entry {
            shared_bytes,
            needs_registers,
            is_fallback,
            ..Entry::new(self.name(), threads, format!("{call}({arguments})"))
        }
    }

    /// Whether a second launch adds up the parts. A tile has too many partial sums for its last block to add alone.
    pub fn finishes_separately(&self) -> bool {
        matches!(self.template, Template::Tiles | Template::TensorTiles)
    }

    /// The threads that work on one task.
    fn team(&self) -> u64 {
        match self.template {
            Template::ShortSums => 1,
            Template::Dots => WARP,
            _ => self.threads,
        }
    }

    /// The fewest steps that are worth a part of their own. A part is a multiple of them.
    fn min_span(&self) -> u64 {
        match self.template {
            Template::ShortSums => ANY,
            Template::Dots | Template::TensorTiles => 512,
            Template::Gemv(_, steps, _) => steps.max(64),
            Template::Tiles => 64,
        }
    }

    /// The most parts of all tasks together. For tensor cores, which are busy with few warps, that is a large tile's
    /// worth of sums for each multiprocessor. The others' sums must also fit in 2 MB.
    fn max_parts(&self) -> u64 {
        let area = self.task[0] * self.task[1];
        match self.template {
            Template::TensorTiles => MULTIPROCESSORS * (128 * 128 / area).min(2),
            _ => (ENOUGH_WARPS * WARP / self.team()).min((2 << 20) / self.sum_bytes / area),
        }
    }

    pub fn tasks(&self, [batches, rows, columns, _]: [u64; 4]) -> u64 {
        batches.saturating_mul(rows.div_ceil(self.task[0])).saturating_mul(columns.div_ceil(self.task[1]))
    }

    pub fn may_split(&self, depth: Option<u64>) -> bool {
        depth.unwrap_or(ANY) / self.min_span() > 1
    }

    pub fn split(&self, sizes @ [.., depth]: [u64; 4]) -> Split {
        let wanted = (self.max_parts() / self.tasks(sizes).max(1)).min(depth / self.min_span());
        let span = if wanted > 1 { depth.div_ceil(wanted).next_multiple_of(self.min_span()) } else { depth.max(1) };
        Split { parts: depth.div_ceil(span).max(1), span, ..Split::NONE }
    }

    /// The most scratch memory that the parts of a run with these sizes take.
    pub fn partial_bytes(&self, sizes: [Option<u64>; 4]) -> u64 {
        let parts = match sizes {
            [Some(batches), Some(rows), Some(columns), Some(depth)] => {
                let sizes = [batches, rows, columns, depth];
                self.tasks(sizes) * self.split(sizes).parts
            }
            _ => self.max_parts(),
        };
        parts * self.task[0] * self.task[1] * self.sum_bytes
    }

    pub fn config(&self, sizes: [u64; 4]) -> LaunchConfig {
        let (split, blocks) = (self.split(sizes), self.tasks(sizes).div_ceil(self.threads / self.team()));
        let is_flat = self.route() == Route::MatrixVector;
        let blocks = if is_flat { [blocks.saturating_mul(split.parts), 1] } else { [blocks, split.parts] };
        LaunchConfig { entry: self.name(), blocks, threads: self.threads, split }
    }
}
