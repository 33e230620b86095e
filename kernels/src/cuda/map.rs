//! Map kernels: a thread for each point, with neighbouring threads along the axis that most accesses are dense in.

use super::body::Body;
use super::code::Code;
use super::indexing::{Group, accesses, body_fits_32_bits};
use super::strategy::{Entry, Generator, Step};
use crate::{Dim, Kernel, Scalar};

const ENTRY: &str = "map";
const THREADS: u64 = 256;

pub struct MapForm<'a> {
    pub kernel: &'a Kernel,
}

impl Generator for MapForm<'_> {
    fn fits_32_bits(&self) -> bool {
        body_fits_32_bits(self.kernel)
    }

    fn templates(&self) -> String {
        include_str!("map.cuh").into()
    }

    fn write_members(&self, code: &mut Code) {
        let mut axes = Group::new(0, &self.kernel.axes);
        let is_dense = |stride: Dim| matches!(stride, Dim::Const(1 | -1));
        axes.0.sort_by_key(|(axis, _)| accesses(self.kernel).filter(|at| is_dense(at.strides[*axis])).count());
        code.getter("Index points()", &axes.count_text());
        code.method("void visit(Index point)", |code| {
            axes.write_positions(code, "point");
            Body::new(self.kernel).write_point(code);
        });
    }

    fn entries(&self) -> Vec<Entry> {
        vec![Entry { name: ENTRY, threads: THREADS, call: format!("map_points<{THREADS}>(kernel)") }]
    }

    fn steps(&self, numbers: &[Scalar]) -> Vec<Step> {
        vec![Step::whole(ENTRY, Group::new(0, &self.kernel.axes).count(numbers).div_ceil(THREADS), THREADS)]
    }
}
