//! The textbook forms of the factorizations and the Fourier transform, in f64.

use std::f64::consts::TAU;

use super::{Evaluator, ILL_TYPED, float};
use crate::{Factorize, Fourier, Routine, Substitute};

impl Evaluator<'_> {
    /// The output's elements. The factorizations that only the CPU has are not unique, and have no reference.
    pub(super) fn numerics(&self, routine: Routine, extents: &[i64]) -> Vec<f64> {
        let [batch, n, width] = [0, 1, 2].map(|axis| extents[axis] as usize);
        let floats = |input: usize| {
            let count = self.inputs[input].len() / self.kernel.inputs[input].bytes();
            Vec::from_iter((0..count as i64).map(|position| float(self.load(input, position))))
        };
        let first = floats(0);
        let matrices = || first.chunks((n * n).max(1)).map(|all| Vec::from_iter(all.chunks(n).map(<[f64]>::to_vec)));
        match routine {
            _ if extents.contains(&0) => Vec::new(),
            Routine::Factorize(Factorize::Cholesky) => matrices().flat_map(cholesky).flatten().collect(),
            Routine::Factorize(Factorize::Lu) => matrices().flat_map(lu).flatten().collect(),
            Routine::Substitute(how) => {
                matrices().zip(floats(1).chunks(n * width)).flat_map(|(a, b)| substitute(how, &a, b.to_vec())).collect()
            }
            Routine::Fourier(fourier) => transform(fourier, &first, [batch, n, width]),
            _ => panic!("{ILL_TYPED}"),
        }
    }
}

fn cholesky(a: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let mut l = vec![vec![0.0; a.len()]; a.len()];
    for (i, j) in (0..a.len()).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let rest = a[i][j] - (0..j).map(|k| l[i][k] * l[j][k]).sum::<f64>();
        if i == j && rest <= 0.0 {
            return vec![vec![f64::NAN; a.len()]; a.len()];
        }
        l[i][j] = if i == j { rest.sqrt() } else { rest / l[j][j] };
    }
    l
}

fn lu(mut a: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let mut order = Vec::from_iter((0..a.len()).map(|row| row as f64));
    for step in 0..a.len() {
        let best = (step..a.len()).rev().max_by(|&i, &j| a[i][step].abs().total_cmp(&a[j][step].abs())).unwrap_or(step);
        a.swap(step, best);
        order.swap(step, best);
        let pivot = a[step].clone();
        for row in &mut a[step + 1..] {
            row[step] /= pivot[step];
            (step + 1..pivot.len()).for_each(|column| row[column] -= row[step] * pivot[column]);
        }
    }
    a.push(order);
    a
}

fn substitute(Substitute { is_upper, is_unit }: Substitute, a: &[Vec<f64>], mut x: Vec<f64>) -> Vec<f64> {
    let (n, width) = (a.len(), x.len() / a.len());
    let order = Vec::from_iter((0..n).map(|step| if is_upper { n - 1 - step } else { step }));
    for (step, column) in (0..n).flat_map(|step| (0..width).map(move |column| (step, column))) {
        let row = order[step];
        let known: f64 = order[..step].iter().map(|&earlier| a[row][earlier] * x[earlier * width + column]).sum();
        x[row * width + column] = (x[row * width + column] - known) / if is_unit { 1.0 } else { a[row][row] };
    }
    x
}

fn transform(fourier: Fourier, input: &[f64], [outer, n, inner]: [usize; 3]) -> Vec<f64> {
    let (bins, imaginary) = (n / 2 + 1, input.len() / 2);
    let sample = |o: usize, t: usize, i: usize| {
        let complex = |count: usize, t: usize| [0, imaginary].map(|part| input[part + (o * count + t) * inner + i]);
        match fourier {
            Fourier::Forward | Fourier::Inverse => complex(n, t),
            Fourier::FromReal => [input[(o * n + t) * inner + i], 0.0],
            Fourier::ToReal if t < bins => complex(bins, t),
            Fourier::ToReal => [complex(bins, n - t)[0], -complex(bins, n - t)[1]],
        }
    };
    let (parts, count, sign) = match fourier {
        Fourier::Forward => (2, n, -1.0),
        Fourier::Inverse => (2, n, 1.0),
        Fourier::FromReal => (2, bins, -1.0),
        Fourier::ToReal => (1, n, 1.0),
    };
    let element = |at: usize| {
        let (part, o, k, i) = (at / inner / count / outer, at / inner / count % outer, at / inner % count, at % inner);
        let term = |t: usize| {
            let ([re, im], (sin, cos)) = (sample(o, t, i), (sign * TAU * (k * t % n) as f64 / n as f64).sin_cos());
            if part == 0 { re * cos - im * sin } else { re * sin + im * cos }
        };
        (0..n).map(term).sum()
    };
    (0..parts * outer * count * inner).map(element).collect()
}
