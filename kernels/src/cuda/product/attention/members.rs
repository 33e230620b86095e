//! Tells attention's templates about one kernel, in their terms: the rows of the output, and the terms of each row's sum.

use super::AttentionForm;
use crate::cuda::body::element_type;
use crate::cuda::code::{Code, emit};
use crate::{Attention, AttentionOutput, Backward, DType, Dropout, Operand};

impl AttentionForm<'_> {
    /// The constants that choose among the templates' branches.
    pub(super) fn constants(&self) -> String {
        let Attention { output, mask, diagonal, dropout, .. } = self.attention;
        let has_bool_mask = mask.as_ref().is_some_and(|mask| self.kernel.inputs[mask.input] == DType::Bool);
        let constants = [
            ("IS_STATISTICS", *output == AttentionOutput::Statistics),
            ("IS_GRADIENT", output.is_gradient()),
            ("IS_BY_KEY", output.is_by_key()),
            ("HAS_SLOPES", output.has_slopes()),
            ("MIXES_KEYS", *output == AttentionOutput::QueryGradient),
            ("HAS_BOOL_MASK", has_bool_mask),
            ("HIDES_KEYS", has_bool_mask || diagonal.is_some()),
            ("HAS_DROPOUT", dropout.is_some()),
        ];
        constants.map(|(name, value)| format!("constexpr bool {name} = {value};\n")).concat()
    }

    /// The diagonal lets a row see the terms from `begin` up to `end`. Neither falls from one row to the next.
    pub(super) fn write_sizes(&self, code: &mut Code) {
        let Attention { output, queries, keys, depth, features, diagonal, scale, .. } = self.attention;
        let [rows, columns] = self.attention.sides();
        for (name, size) in [("rows", &rows), ("columns", &columns), ("depth", depth), ("features", features)] {
            code.getter(&format!("Index {name}()"), &size.to_string());
        }
        code.getter("Value scale()", &format!("n{scale}"));
        let within = |term: String, terms| format!("minimum<i64>(maximum<i64>({term}, 0), {terms})");
        let [begin, end] = match (output.is_by_key(), diagonal) {
            (true, None) => ["0".into(), queries.to_string()],
            (true, Some(diagonal)) => [within(format!("(i64)row - ({diagonal})"), queries), queries.to_string()],
            (false, None) => ["0".into(), keys.to_string()],
            (false, Some(diagonal)) => ["0".into(), within(format!("row + 1LL + {diagonal}"), keys)],
        };
        code.getter("Index begin(Index row)", &begin);
        code.getter("Index end(Index row)", &end);
    }

    pub(super) fn write_operands(&self, code: &mut Code) {
        let Attention { output, query, key, value, mask, backward, dropout, .. } = self.attention;
        let (of_queries, of_keys) = ([query, backward.as_ref().map_or(value, |it| &it.cotangent)], [key, value]);
        let ([row_factors, row_features], [factors, features]) =
            if output.is_by_key() { (of_keys, of_queries) } else { (of_queries, of_keys) };
        let mut operands = vec![("row_factors", row_factors), ("term_factors", factors), ("term_features", features)];
        operands.push(("mixed", if output.has_slopes() { factors } else { features }));
        operands.extend(output.has_slopes().then_some(("row_features", row_features)));
        if let Some(Backward { statistics, .. }) = backward {
            operands.extend(["max_score", "normalizer", "delta"].into_iter().zip(statistics));
        }
        operands.into_iter().for_each(|(name, operand)| self.write_operand(code, name, operand, false));
        match mask {
            Some(mask) => self.write_operand(code, "mask", mask, output.is_by_key()),
            None => code.getter("NoMask mask(Index)", "{}"),
        }
        dropout.iter().for_each(|dropout| self.write_dropout(code, dropout));
    }

    fn write_operand(&self, code: &mut Code, name: &str, Operand { input, at, .. }: &Operand, transposes: bool) {
        let (batches, element) = (&self.epilogue.batches, element_type(self.kernel.inputs[*input]));
        let [down, across] =
            [transposes, !transposes].map(|is_last| at.strides[batches.0.len() + usize::from(is_last)]);
        code.method(&format!("Matrix<{element}> {name}(Index batch)"), |code| {
            batches.write_positions(code, "batch");
            emit!(code, "return {{in{input} + ({}) + ({}), {down}, {across}}};", batches.part_of(at), at.offset);
        });
    }

    fn write_dropout(&self, code: &mut Code, Dropout { first_word, probability, seed, call }: &Dropout) {
        code.method("Dropout dropout(Index batch)", |code| {
            self.epilogue.batches.write_positions(code, "batch");
            // There may be far more weights than a 32-bit index can count.
            let terms: String = first_word
                .strides
                .iter()
                .enumerate()
                .map(|(axis, stride)| format!(" + (u64)i{axis} * {stride}"))
                .collect();
            let (offset, keys) = (first_word.offset, self.attention.keys);
            emit!(code, "return {{(u64){offset}{terms}, (u64){keys}, (u64)n{seed}, (u64)n{call}, n{probability}}};");
        });
    }
}
