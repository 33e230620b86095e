//! Products, convolutions and attention on halves, in the layouts and at the sizes that reach a GPU's tensor cores.

use super::Generator;
use super::types::{Size, commas};

/// Around the sides of the tiles, with and without whole packs.
const LINES: &[usize] = &[1, 3, 8, 9, 16, 24, 33, 40, 64, 67, 72, 128, 136, 200];

impl Generator {
    pub(super) fn work_on_halves(&mut self) {
        self.line("fn whole(shape, dtype) => @cuda { randint(-2, 3, shape).to(dtype) }");
        let rules: [fn(&mut Self, &str); 3] =
            [Self::product_of_halves, Self::convolution_of_halves, Self::attention_of_halves];
        let (rule, dtype) = (rules[self.choices.weighted(&[4, 2, 3])], self.choices.pick(&["f16", "bf16"]));
        rule(self, dtype);
    }

    fn size_among(&mut self, sizes: &[usize]) -> Size {
        let size = self.choices.pick(sizes);
        if self.choices.percent(20) { self.hidden(size) } else { Size::fixed(size) }
    }

    /// A matrix of small whole numbers: dense, transposed, or cut from a wider one, perhaps out of alignment.
    fn matrices(&mut self, batch: &[usize], [rows, columns]: [&Size; 2], dtype: &str) -> String {
        let shape = |a: &Size, b: &Size| commas(batch.iter().map(usize::to_string).chain([a, b].map(Size::to_string)));
        match self.choices.below(4) {
            0 => format!("whole([{}], {dtype}).mT", shape(columns, rows)),
            1 => format!(
                "whole([{}], {dtype})[..., {}:][..., :{columns}]",
                shape(rows, &columns.plus(8)),
                self.choices.pick(&[0, 1, 8])
            ),
            _ => format!("whole([{}], {dtype})", shape(rows, columns)),
        }
    }

    /// Sums of whole numbers are exact in f32, so every route rounds the same sum.
    fn product_of_halves(&mut self, dtype: &str) {
        let [rows, columns] = [(); 2].map(|()| self.size_among(LINES));
        let (depth, batch) =
            (self.size_among(&[5, 16, 24, 31, 64, 100, 264, 1_100]), self.choices.pick(&[&[][..], &[], &[3]]));
        let (lhs, rhs) = (self.matrices(batch, [&rows, &depth], dtype), self.matrices(&[], [&columns, &depth], dtype));
        let product = match self.choices.below(4) {
            0 => format!("relu(linear({lhs}, {rhs}, whole([{columns}], {dtype})))"),
            1 => format!("({lhs} @ {rhs}.T).mT * 2"),
            2 => format!("{lhs} @ {rhs}.T + {}", self.matrices(batch, [&rows, &columns], dtype)),
            _ => format!("{lhs} @ {rhs}.T"),
        };
        self.line(format!("show(0, digest(@cuda {{ {product} }}))"));
    }

    fn convolution_of_halves(&mut self, dtype: &str) {
        let [channels, filters] = [(); 2].map(|()| self.choices.pick(&[3, 16, 24, 40]));
        let [side, kernel, stride, padding] =
            [&[7, 8, 13][..], &[1, 3], &[1, 1, 2], &[0, 1]].map(|it| self.choices.pick(it));
        let images = self.size_among(&[1, 2, 3]);
        self.line(format!("let x, w = whole([{images}, {channels}, {side}, {side}], {dtype}), whole([{filters}, {channels}, {kernel}, {kernel}], {dtype})"));
        self.line(format!("fn filtered(a) => conv2d(a[0], a[1], stride={stride}, padding={padding})"));
        self.line(format!("let y = filtered([x, w]); let slope = whole(y.shape, {dtype})"));
        self.line("for t in [y] + grad(fn(a) => (filtered(a) * slope).float().sum())([x, w]) { show(0, digest(t)) }");
    }

    /// Attention rounds, so the program compares it with the same work in f32, whose gradients have another formula.
    fn attention_of_halves(&mut self, dtype: &str) {
        let [queries, keys] = [(); 2].map(|()| self.size_among(&[2, 5, 17, 64, 70, 130]));
        let [depth, features] = [(); 2].map(|()| Size::fixed(self.choices.pick(&[8, 20, 32, 64, 80, 128])));
        let groups = self.choices.pick(&[1, 2, 4]);
        let operands = [(4, [&queries, &depth]), (groups, [&keys, &depth]), (groups, [&keys, &features])];
        let operands = commas(operands.map(|(heads, sides)| self.matrices(&[1, heads], sides, dtype)));
        let mask = match self.choices.below(4) {
            0 => format!("whole([{queries}, {keys}], i64) >= 0"),
            1 => format!("arange({keys}) % 7 < 5"),
            2 => format!("whole([4, 1, {keys}], f32)"),
            _ => "none".into(),
        };
        let (dropout, is_causal) = (self.choices.pick(&[0.0, 0.0, 0.3]), self.choices.percent(50));
        self.line(format!(
            "let operands, mask, slope = [{operands}], {mask}, whole([1, 4, {queries}, {features}], f32)"
        ));
        let options = format!("mask, {dropout:?}, {is_causal}, scale=0.0625, enable_gqa=true");
        self.line(format!(
            "fn mixed(a) {{ seed(1); scaled_dot_product_attention(a[0], a[1], a[2], {options}).float() }}"
        ));
        self.line("fn both_ways(a) => [mixed(a)] + grad(fn(a) => (mixed(a) * slope).sum())(a).to(f32)");
        let tolerance = if dtype == "f16" { 0.004 } else { 0.03 };
        self.line(format!(
            "for a, b in zip(both_ways(operands), both_ways(operands.to(f32))) {{ \
             assert_close(a / (1 + b.abs().amax()), b / (1 + b.abs().amax()), rtol=0, atol={tolerance}) }}"
        ));
        self.line("show(0, digest(slope))");
    }
}
