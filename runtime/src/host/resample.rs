//! Band-limited resampling, with the `rubato` crate.

use rubato::audioadapter_buffers::direct::SequentialSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};
use tl_kernels::DType;

use super::check_interrupt;
use crate::Interrupt;
use crate::value::{HostError, HostTensor};

const MAX_RATE: i64 = 1_000_000;
/// The filter's length grows with the ratio of the rates.
const MAX_RATIO: i64 = 1000;
/// The filter spans at least this many samples at the lower rate, which keeps 90% of its band flat.
const MIN_FILTER_SAMPLES: usize = 256;

/// Resamples an f32 or f64 tensor along its last dimension. The signal is taken to be zero beyond its ends.
pub(super) fn resample(signal: &HostTensor, rates: [i64; 2], stop: &Interrupt) -> Result<HostTensor, HostError> {
    let [from, to] = lowest_terms(rates)?;
    let (&length, rows) = signal.shape.split_last().expect("the library checks the rank");
    if from == to {
        return Ok(signal.clone());
    }
    let (count, mut bytes) = (length.saturating_mul(to).div_ceil(from), Vec::new());
    let row_count = signal.element_count().checked_div(length).unwrap_or(0);
    let no_memory = |_| HostError::new(format!("there is not enough memory for {row_count} rows of {count} samples"));
    bytes.try_reserve_exact(row_count.saturating_mul(count).saturating_mul(signal.dtype.bytes())).map_err(no_memory)?;

    // With an even number of periods in a block, the filter delays the signal by whole samples at both rates.
    let periods = MIN_FILTER_SAMPLES.div_ceil(from.min(to)).next_multiple_of(2);
    let (mut input, mut output) = (vec![0.0; periods * from], vec![0.0; periods * to]);
    let mut resampler = Fft::new_custom(from, to, input.len(), 1, 1, WindowFunction::BlackmanHarris2, FixedSync::Both)
        .expect("the rates are positive");
    for row in 0..row_count {
        resampler.reset();
        let mut samples = (row * length..(row + 1) * length).filter_map(|at| signal.element(at).as_float());
        let wanted = resampler.output_delay()..resampler.output_delay() + count;
        for first in (0..wanted.end).step_by(output.len()) {
            check_interrupt(stop)?;
            input.fill_with(|| samples.next().unwrap_or(0.0));
            resample_block(&mut resampler, &input, &mut output);
            for (_, &sample) in (first..).zip(&output).filter(|(at, _)| wanted.contains(at)) {
                match signal.dtype {
                    DType::F64 => bytes.extend(sample.to_le_bytes()),
                    _ => bytes.extend((sample as f32).to_le_bytes()),
                }
            }
        }
    }
    Ok(HostTensor { dtype: signal.dtype, shape: [rows, &[count]].concat(), bytes: bytes.into() })
}

fn resample_block(resampler: &mut Fft<f64>, input: &[f64], output: &mut [f64]) {
    const FITS: &str = "the buffers are one block long";
    let length = output.len();
    let mut output = SequentialSlice::new_mut(output, 1, length).expect(FITS);
    resampler
        .process_into_buffer(&SequentialSlice::new(input, 1, input.len()).expect(FITS), &mut output, None)
        .expect(FITS);
}

fn lowest_terms([from, to]: [i64; 2]) -> Result<[usize; 2], HostError> {
    let (lower, higher) = (from.min(to), from.max(to));
    if lower < 1 || higher > MAX_RATE || higher > lower * MAX_RATIO {
        let error = HostError::new(format!("cannot resample from the rate {from} to {to}"));
        return Err(error.with_help(format!("rates are from 1 to {MAX_RATE}, and within a factor of {MAX_RATIO}")));
    }
    let (mut divisor, mut rest) = (from, to);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    Ok([from, to].map(|rate| (rate / divisor) as usize))
}
