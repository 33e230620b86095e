//! The registers of a running plan.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::device::SyncPoint;
use crate::memory::{Buffer, CacheSlot};
use crate::plan::{Register, Size};
use crate::value::{HostError, HostValue};

#[derive(Clone)]
pub enum Content {
    Empty,
    Host(HostValue),
    Buffer(Rc<Buffer>),
    CacheSlot(Rc<CacheSlot>),
    Event(Rc<SyncPoint>),
}

pub type Contents = SmallVec<[Content; 4]>;

pub struct Registers(Vec<Content>);

const MISTYPED: &str = "a verified plan reads a register only as what was put there";

impl Registers {
    pub fn new(count: usize) -> Self {
        Self(vec![Content::Empty; count])
    }

    pub fn get(&self, register: Register) -> &Content {
        &self.0[register.0]
    }

    pub fn iter(&self) -> impl Iterator<Item = (Register, &Content)> {
        (0..).map(Register).zip(&self.0)
    }

    pub fn set(&mut self, register: Register, content: Content) {
        self.0[register.0] = content;
    }

    /// Moves `contents` into `registers`, and leaves `contents` empty.
    pub fn set_all(&mut self, registers: &[Register], contents: &mut Contents) {
        registers.iter().zip(contents.drain(..)).for_each(|(&register, content)| self.set(register, content));
    }

    pub fn empty(&mut self, registers: &[Register]) {
        registers.iter().for_each(|&register| self.set(register, Content::Empty));
    }

    /// Adds to `contents` the contents of `registers`, of which the `moved` ones are left empty.
    pub fn pass_on(&mut self, registers: &[Register], moved: &[Register], contents: &mut Contents) {
        registers.iter().for_each(|&register| contents.push(self.get(register).clone()));
        self.empty(moved);
    }

    pub fn host(&self, register: Register) -> &HostValue {
        let Content::Host(value) = self.get(register) else { panic!("{MISTYPED}") };
        value
    }

    pub fn int(&self, register: Register) -> i64 {
        self.host(register).as_int().expect(MISTYPED)
    }

    pub fn is_true(&self, register: Register) -> bool {
        self.int(register) != 0
    }

    pub fn buffer(&self, register: Register) -> &Rc<Buffer> {
        let Content::Buffer(buffer) = self.get(register) else { panic!("{MISTYPED}") };
        buffer
    }

    pub fn cache_slot(&self, register: Register) -> &Rc<CacheSlot> {
        let Content::CacheSlot(slot) = self.get(register) else { panic!("{MISTYPED}") };
        slot
    }

    pub fn event(&self, register: Register) -> &SyncPoint {
        let Content::Event(point) = self.get(register) else { panic!("{MISTYPED}") };
        point
    }

    pub fn evaluate(&self, size: &Size) -> Result<i64, HostError> {
        size.evaluate(|register| Some(self.int(register))).ok_or_else(too_large)
    }

    /// Evaluates a size that must not be negative.
    pub fn count(&self, size: &Size) -> Result<usize, HostError> {
        self.evaluate(size)?.try_into().map_err(|_| too_large())
    }
}

pub fn too_large() -> HostError {
    HostError::new("a tensor is too large for any memory: its size does not fit in 64 bits")
}
