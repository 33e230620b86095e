//! One element of one of attention's outputs, in f64.

use super::{Evaluator, ILL_TYPED, float, random_word};
use crate::{Attention, AttentionOutput, DType, Dim, Dropout, Operand, Scalar};

/// One batch of an attention kernel.
struct Head<'a> {
    evaluator: &'a Evaluator<'a>,
    attention: &'a Attention,
    batch: &'a [i64],
}

impl Evaluator<'_> {
    pub(super) fn attend(&self, attention: &Attention, point: &[i64]) -> Scalar {
        let &[ref batch @ .., row, column] = point else { panic!("{ILL_TYPED}") };
        let (head, Attention { query, key, .. }) = (Head { evaluator: self, attention, batch }, attention);
        let (queries, keys) = (0..head.size(attention.queries), 0..head.size(attention.keys));
        let finite = |x: f64| if x.is_finite() { x } else { 0.0 };
        let element = match attention.output {
            AttentionOutput::Result => head.result(row, column),
            AttentionOutput::Statistics => head.statistics(row)[column as usize],
            AttentionOutput::QueryGradient => {
                head.scale() * keys.map(|k| head.slope(row, k) * finite(head.read(key, k, column))).sum::<f64>()
            }
            AttentionOutput::KeyGradient => {
                head.scale() * queries.map(|q| head.slope(q, row) * head.read(query, q, column)).sum::<f64>()
            }
            AttentionOutput::ValueGradient => {
                let weight = |q| head.weight(q, row).unwrap_or(0.0) * head.kept(q, row);
                queries.map(|q| weight(q) * head.read(head.cotangent(), q, column)).sum()
            }
        };
        Scalar::F64(element).cast(attention.ty)
    }
}

impl Head<'_> {
    fn size(&self, dim: Dim) -> i64 {
        dim.resolve(self.evaluator.numbers)
    }

    fn scale(&self) -> f64 {
        float(self.evaluator.numbers[self.attention.scale])
    }

    fn read(&self, Operand { input, at, .. }: &Operand, row: i64, column: i64) -> f64 {
        let [.., down, across] = at.strides[..] else { panic!("{ILL_TYPED}") };
        let position = self.evaluator.position(at, self.batch) + row * self.size(down) + column * self.size(across);
        float(self.evaluator.load(*input, position))
    }

    fn dot(&self, (a, i): (&Operand, i64), (b, j): (&Operand, i64), width: Dim) -> f64 {
        (0..self.size(width)).map(|at| self.read(a, i, at) * self.read(b, j, at)).sum()
    }

    /// `None` if the key is hidden from the query.
    fn score(&self, query: i64, key: i64) -> Option<f64> {
        let Attention { mask, diagonal, depth, .. } = self.attention;
        let bias = match mask {
            Some(mask) if self.evaluator.kernel.inputs[mask.input] == DType::Bool => {
                (self.read(mask, query, key) != 0.0).then_some(0.0)?
            }
            Some(mask) => self.read(mask, query, key),
            None => 0.0,
        };
        let score =
            || self.dot((&self.attention.query, query), (&self.attention.key, key), *depth) * self.scale() + bias;
        diagonal.is_none_or(|diagonal| key <= query + self.size(diagonal)).then(score)
    }

    /// The keys that a query sees, each with its score.
    fn scores(&self, query: i64) -> Vec<(i64, f64)> {
        (0..self.size(self.attention.keys)).filter_map(|key| Some((key, self.score(query, key)?))).collect()
    }

    fn statistics(&self, query: i64) -> [f64; 2] {
        statistics_of(&self.scores(query))
    }

    fn result(&self, query: i64, feature: i64) -> f64 {
        let scores = self.scores(query);
        let [max_score, normalizer] = statistics_of(&scores);
        let term = |&(key, score): &(i64, f64)| {
            (score - max_score).exp() * self.kept(query, key) * self.read(&self.attention.value, key, feature)
        };
        if normalizer == 0.0 { 0.0 } else { scores.iter().map(term).sum::<f64>() * normalizer }
    }

    fn kept(&self, query: i64, key: i64) -> f64 {
        let Some(Dropout { first_word, probability, seed, call }) = &self.attention.dropout else { return 1.0 };
        let position = self.evaluator.position(first_word, self.batch) + query * self.size(self.attention.keys) + key;
        let [probability, seed, call] = [probability, seed, call].map(|number| self.evaluator.numbers[*number]);
        let word = random_word([position.cast_unsigned(), seed.bits(), call.bits()]).bits();
        let is_kept = (word >> 8) as f32 / (1 << 24) as f32 >= float(probability) as f32;
        if is_kept { 1.0 / (1.0 - float(probability)) } else { 0.0 }
    }

    fn cotangent(&self) -> &Operand {
        &self.attention.backward.as_ref().expect(ILL_TYPED).cotangent
    }

    fn statistic(&self, which: usize, query: i64) -> f64 {
        self.read(&self.attention.backward.as_ref().expect(ILL_TYPED).statistics[which], query, 0)
    }

    fn weight(&self, query: i64, key: i64) -> Option<f64> {
        let score = self.score(query, key).filter(|score| *score != f64::NEG_INFINITY)?;
        Some((score - self.statistic(0, query)).min(0.0).exp() * self.statistic(1, query))
    }

    fn slope(&self, query: i64, key: i64) -> f64 {
        self.weight(query, key).map_or(0.0, |weight| {
            let product = self.dot((self.cotangent(), query), (&self.attention.value, key), self.attention.features);
            weight * (self.kept(query, key) * product - self.statistic(2, query))
        })
    }
}

fn statistics_of(scores: &[(i64, f64)]) -> [f64; 2] {
    if scores.iter().all(|(_, score)| *score == f64::NEG_INFINITY) {
        return [0.0; 2];
    }
    let max_score = scores.iter().map(|(_, score)| *score).fold(f64::NEG_INFINITY, f64::max);
    [max_score, 1.0 / scores.iter().map(|(_, score)| (score - max_score).exp()).sum::<f64>()]
}
