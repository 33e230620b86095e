//! Runs one warp up to its next barrier.
//!
//! Lanes that have diverged form several paths. The path that is furthest behind runs first, and paths merge where they
//! meet. A path waits at a shuffle, vote or `__syncwarp` until the lanes that it names have arrived or exited, and at
//! `mma` or `ldmatrix` for all 32.

use super::copies::Copies;
use super::kernel::{Kernel, Operation};
use super::registers::{Mask, Registers, Slot, lanes, lanes_where};
use super::spaces::Spaces;
use crate::error::{Result, require, violation};

#[derive(Clone, Copy)]
pub struct Path {
    pub at: usize,
    pub mask: Mask,
    waiting: bool,
}

pub struct Warp {
    pub registers: Registers,
    pub first_thread: usize,
    /// In the order of their positions, no two of which are equal.
    pub paths: Vec<Path>,
    alive: Mask,
    copies: Copies,
}

impl Warp {
    pub fn new(kernel: &Kernel, first_thread: usize) -> Self {
        Self {
            registers: Registers::new(kernel.rows),
            first_thread,
            paths: Vec::new(),
            alive: 0,
            copies: Copies::default(),
        }
    }

    pub fn start(&mut self, threads: usize) {
        self.alive = lanes_where(|lane| self.first_thread + lane < threads);
        self.copies = Copies::default();
        self.add(0, self.alive, false);
    }

    /// Afterwards every lane has exited or waits at a barrier.
    pub fn run(&mut self, kernel: &Kernel, spaces: &mut Spaces) -> Result {
        spaces.timeline.start_warp(self.first_thread);
        loop {
            while let Some(index) = self.paths.iter().position(|path| !path.waiting) {
                let mut path = self.paths.remove(index);
                let meeting = self.paths.get(index).map_or(usize::MAX, |next| next.at);
                let followed = self.follow(&mut path, meeting, kernel, spaces);
                followed.map_err(|error| error.within(format_args!("`{}`", kernel.texts[path.at])))?;
            }
            if !self.wake(kernel, spaces)? {
                return Ok(());
            }
        }
    }

    pub fn leave_barrier(&mut self) {
        self.paths.iter_mut().for_each(|path| *path = Path { at: path.at + 1, waiting: false, ..*path });
    }

    fn add(&mut self, at: usize, mask: Mask, waiting: bool) {
        match self.paths.binary_search_by_key(&at, |path| path.at) {
            _ if mask == 0 => {}
            Ok(index) => self.paths[index] = Path { at, mask: mask | self.paths[index].mask, waiting },
            Err(index) => self.paths.insert(index, Path { at, mask, waiting }),
        }
    }

    /// Runs a path until it splits, waits, ends, or reaches the next path at `meeting`.
    fn follow(&mut self, path: &mut Path, meeting: usize, kernel: &Kernel, spaces: &mut Spaces) -> Result {
        let mask = path.mask;
        while path.at != meeting {
            match &kernel.operations[path.at] {
                Operation::Compute(compute) => compute(&mut self.registers, mask),
                Operation::MultiplyAdd { compute, unit, per_thread } => {
                    compute(&mut self.registers, mask);
                    spaces.count_multiply_adds(*unit, per_thread * mask.count_ones());
                }
                Operation::Access(access) => spaces.access(access, &mut self.registers, mask)?,
                Operation::MatrixLoad(load) => load.run(&mut self.registers, spaces)?,
                Operation::AsyncCopy(copy) => self.copies.start(copy, &self.registers, mask, spaces)?,
                Operation::CommitCopies => self.copies.commit(mask),
                Operation::AwaitCopies { groups_left } => self.copies.wait(*groups_left, mask, spaces)?,
                Operation::Converge if mask == Mask::MAX => {}
                Operation::Branch { label, condition } => {
                    let agreeing = |(slot, wanted)| self.registers.truth(slot) ^ if wanted { 0 } else { Mask::MAX };
                    let taken = mask & condition.map_or(mask, agreeing);
                    if taken != 0 {
                        self.add(kernel.labels[*label], taken, false);
                        self.add(path.at + 1, mask & !taken, false);
                        return Ok(());
                    }
                }
                Operation::Collective { members, compute } if self.absent(*members, mask)? == 0 => {
                    compute(&mut self.registers, mask);
                }
                Operation::SyncWarp { members } if self.absent(*members, mask)? == 0 => spaces.timeline.sync_warp(),
                Operation::Collective { .. }
                | Operation::SyncWarp { .. }
                | Operation::Converge
                | Operation::Barrier(_) => break,
                Operation::Fence => spaces.timeline.fence(),
                Operation::Trap => return Err(violation!("the kernel trapped")),
                Operation::Exit => {
                    self.alive &= !mask;
                    return Ok(());
                }
            }
            path.at += 1;
        }
        self.add(path.at, mask, path.at != meeting);
        Ok(())
    }

    /// The living lanes that those in `mask` name as members, but that are not among them. Members must give one mask.
    fn absent(&self, members: Slot, mask: Mask) -> Result<Mask> {
        let members = self.registers.get::<u32>(members);
        let (mut unchecked, mut all_named) = (mask, 0);
        while let Some(lane) = lanes(unchecked).next() {
            let named = members[lane];
            let agreeing = mask & lanes_where(|other| members[other] == named);
            require!(
                agreeing == mask & named,
                "bad member mask: the lanes {agreeing:#010x} give the mask {named:#010x}, and {mask:#010x} take part"
            );
            (unchecked, all_named) = (unchecked & !agreeing, all_named | named);
        }
        Ok(all_named & self.alive & !mask)
    }

    /// When every path is waiting, resumes one whose members have all arrived. Returns false if all are at barriers.
    fn wake(&mut self, kernel: &Kernel, spaces: &mut Spaces) -> Result<bool> {
        let syncs = |path: &Path| matches!(kernel.operations[path.at], Operation::SyncWarp { .. });
        let syncing = self.paths.iter().copied().filter(syncs).fold(0, |all, path| all | path.mask);
        let mut stuck = None;
        for (index, path) in self.paths.iter().enumerate() {
            if matches!(kernel.operations[path.at], Operation::Converge) {
                stuck = Some(("divergent warp", !path.mask, path.at));
            }
            let (Operation::Collective { members, .. } | Operation::SyncWarp { members }) = kernel.operations[path.at]
            else {
                continue;
            };
            let absent = self.absent(members, path.mask)?;
            if absent == 0 {
                self.paths[index].waiting = false;
                return Ok(true);
            }
            // Lanes may meet at different `__syncwarp`s.
            if syncs(path) && absent & !syncing == 0 {
                spaces.timeline.sync_warp();
                let meeting = absent | path.mask;
                let met: Vec<_> = self.paths.extract_if(.., |path| path.mask & meeting != 0).collect();
                met.iter().for_each(|path| self.add(path.at + 1, path.mask, false));
                return Ok(true);
            }
            stuck.get_or_insert(("deadlock", absent, path.at));
        }
        let Some((problem, absent, at)) = stuck else { return Ok(false) };
        let (warp, text) = (self.first_thread / 32, &kernel.texts[at]);
        Err(violation!("{problem}: the lanes {absent:#010x} of warp {warp} never reach `{text}`"))
    }
}
