//! Fourier transforms. A task gathers a few neighbouring lines, transforms them one by one, and puts them back.

use std::ops::Range;

use tl_numerics::{Complex, Plan};

use super::array::{Array, Input};
use crate::Fourier;
use crate::cpu::threads::piece;
use crate::cpu::{LaunchContext, Threads};

/// Lines that lie side by side then share their cache lines.
const BAND: usize = 16;
const FITS: &str = "the buffers have the plan's lengths";

pub(super) fn run<T: Plan>(launch: &LaunchContext, threads: &Threads, fourier: Fourier) {
    let [outer, length, inner] = [0, 1, 2].map(|axis| launch.extent(axis));
    // SAFETY: each task writes its own lines.
    let (input, output) = (Input::<T>::input(launch, 0), unsafe { Array::<T>::output(launch, 0) });
    let (across, bins) = (inner.div_ceil(BAND), length / 2 + 1);
    let (tasks, cycles) = (outer * across, inner.min(BAND) * length * (4 + length.ilog2() as usize) / 2);
    let band_of = |task: usize| Band { outer: task / across, columns: piece(task % across, BAND, inner), inner };
    match fourier {
        Fourier::Forward | Fourier::Inverse => {
            let plan = T::complex(length, fourier == Fourier::Inverse);
            threads.parallel_for(tasks, cycles, |tasks| {
                let (mut lines, mut scratch) = (Vec::new(), vec![Complex::default(); plan.get_inplace_scratch_len()]);
                for band in tasks.map(band_of) {
                    band.read_complex(input, length, &mut lines);
                    plan.process_with_scratch(&mut lines, &mut scratch);
                    band.write_complex(output, length, &lines);
                }
            });
        }
        Fourier::FromReal => {
            let plan = T::from_real(length);
            threads.parallel_for(tasks, cycles, |tasks| {
                let (mut signals, mut spectra, mut scratch) = (Vec::new(), Vec::new(), plan.make_scratch_vec());
                for band in tasks.map(band_of) {
                    band.read(length, &mut signals, |at| input.get(at));
                    spectra.resize(band.columns.len() * bins, Complex::default());
                    for (signal, spectrum) in signals.chunks_mut(length).zip(spectra.chunks_mut(bins)) {
                        plan.process_with_scratch(signal, spectrum, &mut scratch).expect(FITS);
                    }
                    band.write_complex(output, bins, &spectra);
                }
            });
        }
        Fourier::ToReal => {
            let plan = T::to_real(length);
            threads.parallel_for(tasks, cycles, |tasks| {
                let (mut signals, mut spectra, mut scratch) = (Vec::new(), Vec::new(), plan.make_scratch_vec());
                for band in tasks.map(band_of) {
                    band.read_complex(input, bins, &mut spectra);
                    signals.resize(band.columns.len() * length, T::default());
                    for (signal, spectrum) in signals.chunks_mut(length).zip(spectra.chunks_mut(bins)) {
                        spectrum[0].im = T::default();
                        spectrum[if length.is_multiple_of(2) { bins - 1 } else { 0 }].im = T::default();
                        plan.process_with_scratch(spectrum, signal, &mut scratch).expect(FITS);
                    }
                    band.write(length, &signals, |at, sample| output.set(at, sample));
                }
            });
        }
    }
}

/// Some neighbouring lines of a buffer of shape `[outer, length, inner]`.
struct Band {
    outer: usize,
    columns: Range<usize>,
    inner: usize,
}

impl Band {
    /// Calls `visit` with each element's position in the buffer, and its position when the lines follow each other.
    #[inline(always)]
    fn for_each(&self, length: usize, mut visit: impl FnMut(usize, usize)) {
        let first = self.outer * length * self.inner + self.columns.start;
        if self.inner == 1 {
            return (0..length).for_each(|step| visit(first + step, step));
        }
        for step in 0..length {
            (0..self.columns.len()).for_each(|line| visit(first + step * self.inner + line, line * length + step));
        }
    }

    fn read<E: Copy + Default>(&self, length: usize, lines: &mut Vec<E>, get: impl Fn(usize) -> E) {
        lines.resize(self.columns.len() * length, E::default());
        let lines = &mut lines[..];
        self.for_each(length, |from, to| lines[to] = get(from));
    }

    fn write<E: Copy>(&self, length: usize, lines: &[E], set: impl Fn(usize, E)) {
        self.for_each(length, |to, from| set(to, lines[from]));
    }

    fn read_complex<T: Plan>(&self, input: Input<T>, length: usize, lines: &mut Vec<Complex<T>>) {
        let [real, imaginary] = [0, 1].map(|half| input.part(half * input.len() / 2, input.len() / 2));
        self.read(length, lines, |at| Complex::new(real.get(at), imaginary.get(at)));
    }

    fn write_complex<T: Plan>(&self, output: Array<T>, length: usize, lines: &[Complex<T>]) {
        let [real, imaginary] = [0, 1].map(|half| output.part(half * output.len() / 2, output.len() / 2));
        self.write(length, lines, |at, Complex { re, im }| {
            real.set(at, re);
            imaginary.set(at, im);
        });
    }
}
