//! The kernels that are not fused.

mod array;
mod random;
mod scan;
mod scatter;
mod sort;

use super::element::{Element, Flag, Lane, Number, with_element};
use super::{Launch, Threads};
use crate::{Routine, Scan, Scatter, Sort};

pub(super) fn run(launch: &Launch, threads: &Threads, routine: Routine) {
    let dtype = launch.kernel().outputs[0];
    match routine {
        Routine::RandomBits(_) => random::run(launch, threads),
        Routine::Scan(Scan(op)) => with_element!(dtype, E => scan::run::<E>(launch, threads, op)),
        Routine::Sort(Sort { descending }) => drop(sort::run(launch, threads, launch.extent(0), descending)),
        Routine::Scatter(_) if routine.sorts_on_cpu(dtype) => {
            let order = sort::run(launch, threads, 1, false);
            with_element!(dtype, E => scatter::add_in_groups::<E>(launch, threads, order));
        }
        Routine::Scatter(Scatter { adds }) => with_element!(dtype, E => scatter::in_turn::<E>(launch, threads, adds)),
    }
}

/// A computed type, and what its running totals are kept in.
trait Totalled: Lane {
    type Total: Number;
}

impl Totalled for Flag {
    type Total = i64;
}

impl<T: Number> Totalled for T {
    type Total = T::Wide;
}

type Total<E> = <<E as Element>::Lane as Totalled>::Total;

#[inline(always)]
fn to_total<E: Element<Lane: Totalled>>(element: E) -> Total<E> {
    element.widen().cast()
}

#[inline(always)]
fn from_total<E: Element<Lane: Totalled>>(total: Total<E>) -> E {
    E::narrow(total.cast())
}
