//! Runs the routines: the kernels that are one fixed algorithm, and are not fused.

mod array;
mod fourier;
mod matrices;
mod scan;
mod scatter;
mod sort;
mod true_positions;

use self::array::{Array, Input};
use super::element::{BF16, Element, F16, Flag, Lane, Number, with_type, with_wrapping_element};
use super::{LaunchContext, Threads};
use crate::{DType, Routine, Scan, Scatter, Sort};

pub(super) fn run(launch: &LaunchContext, threads: &Threads, routine: Routine) {
    let dtype = launch.kernel().outputs[0];
    match routine {
        Routine::TruePositions(_) if dtype == DType::I32 => true_positions::run(launch, threads, |at| at as i32),
        Routine::TruePositions(_) => true_positions::run(launch, threads, |at| at as i64),
        Routine::Scan(Scan(op)) => with_type!(dtype, E => scan::run::<E>(launch, threads, op);
            DType::Bool | DType::U8 => u8, DType::I8 => i8, DType::I16 => i16, DType::I32 => i32, DType::I64 => i64,
            DType::F16 => F16, DType::BF16 => BF16, DType::F32 => f32, DType::F64 => f64),
        Routine::Sort(Sort { descending }) => drop(sort::run(launch, threads, launch.extent(0), descending)),
        Routine::Scatter(_) if routine.sorts_on_cpu(dtype) => {
            let order = sort::run(launch, threads, 1, false);
            with_type!(dtype, E => scatter::add_sorted::<E>(launch, threads, order); DType::F16 => F16, _ => BF16);
        }
        Routine::Scatter(Scatter { adds: true }) => {
            with_wrapping_element!(dtype, E => scatter::add::<E>(launch, threads))
        }
        Routine::Scatter(Scatter { adds: false }) => {
            with_type!(dtype.bytes(), E => scatter::replace::<E>(launch, threads);
                1 => u8, 2 => i16, 4 => i32, _ => i64);
        }
        Routine::Bitcast(_) => {
            // SAFETY: only this thread writes the output.
            let output = unsafe { Array::<u8>::output_bytes(launch) };
            output.copy_from(&Input::<u8>::input_bytes(launch).to_slice());
        }
        Routine::Factorize(factorize) => {
            with_type!(dtype, T => matrices::factorize::<T>(launch, threads, factorize); DType::F32 => f32, _ => f64)
        }
        Routine::Substitute(substitute) => {
            with_type!(dtype, T => matrices::substitute::<T>(launch, threads, substitute); DType::F32 => f32, _ => f64)
        }
        Routine::Fourier(fourier) => {
            with_type!(dtype, T => fourier::run::<T>(launch, threads, fourier); DType::F32 => f32, _ => f64)
        }
    }
}

/// A computed type, and the type that its running totals accumulate in.
trait Accumulated: Lane {
    type Total: Number;
}

impl Accumulated for Flag {
    type Total = i64;
}

impl<T: Number> Accumulated for T {
    type Total = T::Wide;
}

type Total<E> = <<E as Element>::Lane as Accumulated>::Total;

#[inline(always)]
fn to_total<E: Element<Lane: Accumulated>>(element: E) -> Total<E> {
    element.widen().cast()
}

#[inline(always)]
fn from_total<E: Element<Lane: Accumulated>>(total: Total<E>) -> E {
    E::narrow(total.cast())
}
