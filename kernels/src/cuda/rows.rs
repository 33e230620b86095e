//! Row kernels: a thread, a warp or a block for each row, or many of them for each of a few long rows.

use super::code::Code;
use super::indexing::{Group, accesses, body_fits_32_bits};
use super::passes::Passes;
use super::strategy::{ANY, Entry, Generator, Rules, Split, Step, WARP};
use crate::{Kernel, Scalar, Varies};

const THREADS: u64 = 256;
/// Room for any reducer's state.
const SLOT_BYTES: usize = 16;

/// Who takes a row.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Thread,
    Warp,
    Block,
    ManyThreads,
    ManyBlocks,
}

/// By rows and length, where a row's points are neighbours in memory.
const ALONG: Rules<Strategy, 2> = Rules(&[
    (Strategy::Thread, [ANY, 16]),
    (Strategy::Warp, [ANY, 256]),
    (Strategy::Block, [512, 16_384]),
    (Strategy::ManyBlocks, [128, ANY]),
    (Strategy::Warp, [ANY, 2_048]),
    (Strategy::Block, [ANY, ANY]),
]);

/// By rows and length, where the rows are neighbours in memory, as in a sum down the columns of a matrix.
const ACROSS: Rules<Strategy, 2> = Rules(&[
    (Strategy::Thread, [ANY, 128]),
    (Strategy::Block, [16, 16_384]),
    (Strategy::ManyThreads, [8_192, ANY]),
    (Strategy::Thread, [ANY, ANY]),
]);

impl Strategy {
    fn name(self) -> &'static str {
        match self {
            Self::Thread => "rows_by_thread",
            Self::Warp => "rows_by_warp",
            Self::Block => "rows_by_block",
            Self::ManyThreads => "rows_by_many_threads",
            Self::ManyBlocks => "rows_by_many_blocks",
        }
    }

    /// The threads in a team.
    fn width(self) -> u64 {
        match self {
            Self::Thread | Self::ManyThreads => 1,
            Self::Warp => WARP,
            Self::Block | Self::ManyBlocks => THREADS,
        }
    }

    /// If rows are split, the most teams that share them out.
    fn split_teams(self) -> Option<u64> {
        match self {
            Self::Thread | Self::Warp | Self::Block => None,
            Self::ManyThreads => Some(32_768),
            Self::ManyBlocks => Some(1_024),
        }
    }
}

pub struct RowsForm<'a> {
    kernel: &'a Kernel,
    outer: usize,
    rows: Group,
    row: Group,
}

impl<'a> RowsForm<'a> {
    pub fn new(kernel: &'a Kernel, outer: usize) -> Self {
        let (rows, row) = kernel.axes.split_at(outer);
        Self { kernel, outer, rows: Group::new(0, rows), row: Group::new(outer, row) }
    }

    fn rules(&self) -> Rules<Strategy, 2> {
        let dense_in = |axes: &Group| {
            let per_point = accesses(self.kernel).filter(|at| at.varies(self.outer) == Varies::PerPoint);
            per_point.filter(|at| axes.spacing(at) == Some(1)).count()
        };
        if dense_in(&self.rows) > dense_in(&self.row) { ACROSS } else { ALONG }
    }

    fn strategies(&self) -> Vec<Strategy> {
        self.rules().reachable([self.rows.constant(), self.row.constant()])
    }

    fn passes(&self) -> Passes<'a> {
        Passes::new(self.kernel, self.outer)
    }
}

impl Generator for RowsForm<'_> {
    fn fits_32_bits(&self) -> bool {
        body_fits_32_bits(self.kernel)
    }

    fn templates(&self) -> String {
        include_str!("rows.cuh").into()
    }

    fn write_members(&self, code: &mut Code) {
        code.getter("Index rows()", &self.rows.count_text());
        code.getter("Index length()", &self.row.count_text());
        code.line("");
        code.block("template <class Team> INLINE void visit(const Team& team) const", |code| {
            code.line("const Index row = team.row;");
            self.rows.write_positions(code, "row");
            self.passes().write(code);
        });
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |strategy: Strategy| {
            let call = match strategy.split_teams() {
                None => format!("whole_rows<{THREADS}, {}>(kernel)", strategy.width()),
                Some(_) => format!("split_rows<{THREADS}, {}, {SLOT_BYTES}>(kernel, split)", strategy.width()),
            };
            Entry { name: strategy.name(), threads: THREADS, call }
        };
        self.strategies().into_iter().map(entry).collect()
    }

    fn partial_bytes(&self) -> usize {
        let teams = self.strategies().into_iter().filter_map(Strategy::split_teams).max().unwrap_or(0);
        teams as usize * self.passes().reduction_count() * SLOT_BYTES
    }

    fn steps(&self, numbers: &[Scalar]) -> Vec<Step> {
        let (rows, length) = (self.rows.count(numbers), self.row.count(numbers));
        let strategy = self.rules().choose([rows, length]);
        let step = |teams: u64| Step::whole(strategy.name(), teams.div_ceil(THREADS / strategy.width()), THREADS);
        let Some(teams) = strategy.split_teams() else { return vec![step(rows)] };
        // Every team reads all the partial results of its row, so the parts stay few beside the row's length.
        let parts = (teams / rows.max(1)).min(length.isqrt()).min(length / (8 * strategy.width()));
        let passes = self.passes();
        let launch = |pass: usize| {
            let span = if pass == passes.closing_pass() { 1 } else { parts };
            Step { split: Split { parts, span, stage: pass as u64 }, ..step(rows * span) }
        };
        passes.needed().map(launch).collect()
    }
}
