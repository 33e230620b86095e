//! The devices of one machine: the CPU, and each GPU, real or emulated.

use std::collections::HashMap;
use std::mem::take;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use tl_kernels::cpu::{Interrupt, Threads};

use super::cpu::Cpu;
use super::order::HappensBefore;
use crate::cuda::Gpu;
use crate::device::{Device, DeviceError, DeviceId};

pub struct Devices {
    /// Whether they are those of a dry run.
    pub are_models: bool,
    pub threads: Rc<Threads>,
    interrupt: Interrupt,
    open: Vec<(DeviceId, Box<dyn Device>)>,
    pub(super) order: HappensBefore,
    /// For each pair of GPUs that has been tried, whether the first can read the second's memory.
    reaches: HashMap<(DeviceId, DeviceId), bool>,
}

impl Devices {
    pub fn new(threads: usize, interrupt: Interrupt) -> Self {
        let threads = Rc::new(Threads::new(threads, interrupt.clone()));
        let cpu = Box::new(Cpu::new(threads.clone()));
        Self {
            are_models: false,
            open: vec![(DeviceId::Cpu, cpu)],
            threads,
            interrupt,
            order: HappensBefore::default(),
            reaches: HashMap::new(),
        }
    }

    pub fn of_models(open: Vec<(DeviceId, Box<dyn Device>)>, interrupt: Interrupt) -> Self {
        Self { are_models: true, open, ..Self::new(1, interrupt) }
    }

    /// Moves every open device to a new set, and leaves this one without any.
    pub fn take(&mut self) -> Self {
        let Self { are_models, threads, interrupt, open, order, reaches } = self;
        Self {
            are_models: *are_models,
            threads: threads.clone(),
            interrupt: interrupt.clone(),
            open: take(open),
            order: take(order),
            reaches: take(reaches),
        }
    }

    pub fn is_open(&self, id: DeviceId) -> bool {
        self.ids().any(|open| open == id)
    }

    /// Fails with the cause, in the user's terms.
    pub fn open_gpu(&mut self, ordinal: u32) -> Result<(), String> {
        self.open.push((DeviceId::Cuda(ordinal), Box::new(Gpu::open(ordinal, &self.interrupt)?)));
        Ok(())
    }

    pub fn emulate_gpu(&mut self, ordinal: u32) {
        self.open.push((DeviceId::Cuda(ordinal), Box::new(Cpu::new(self.threads.clone()))));
    }

    pub fn ids(&self) -> impl Iterator<Item = DeviceId> {
        self.open.iter().map(|(id, _)| *id)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Device> {
        self.open.iter_mut().map(|(_, device)| device.as_mut() as &mut dyn Device)
    }

    pub fn is_real_gpu(&self, id: DeviceId) -> bool {
        self[id].gpu_name().is_some()
    }

    /// The device that page-locks memory for all devices. Without a real GPU it is the CPU, which locks nothing.
    pub fn pinner(&self) -> DeviceId {
        self.ids().find(|&id| self.is_real_gpu(id)).unwrap_or(DeviceId::Cpu)
    }

    /// Whether `gpu` can copy from `peer` without the host's memory.
    pub fn reaches(&mut self, gpu: DeviceId, peer: DeviceId) -> Result<bool, DeviceError> {
        if !self.reaches.contains_key(&(gpu, peer)) {
            let handle = self[peer].as_peer();
            let reaches = self[gpu].reach(&handle)?;
            self.reaches.insert((gpu, peer), reaches);
        }
        Ok(self.reaches[&(gpu, peer)])
    }

    fn position(&self, id: DeviceId) -> usize {
        self.ids().position(|open| open == id).expect("a plan's devices are opened before it runs")
    }
}

impl Index<DeviceId> for Devices {
    type Output = dyn Device;

    fn index(&self, id: DeviceId) -> &Self::Output {
        self.open[self.position(id)].1.as_ref()
    }
}

impl IndexMut<DeviceId> for Devices {
    fn index_mut(&mut self, id: DeviceId) -> &mut Self::Output {
        let position = self.position(id);
        self.open[position].1.as_mut()
    }
}
