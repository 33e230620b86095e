//! A warp's registers, laid out so that a loop over the lanes becomes a few SIMD instructions.

pub const LANES: usize = 32;
pub type Lanes<T> = [T; LANES];
/// One bit for each lane.
pub type Mask = u32;

/// The numbers of the lanes in a mask.
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn each_lane<T: Word>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    for (lane, result) in values.iter_mut().enumerate() {
        *result = value(lane);
    }
    values
}

#[inline(always)]
pub fn lanes_where(test: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= Mask::from(test(lane)) << lane;
    }
    mask
}

/// `inside` for a lane in the mask, without a branch.
#[inline(always)]
pub fn choose<T>(mask: Mask, lane: usize, inside: T, outside: T) -> T {
    std::hint::select_unpredictable(mask & 1 << lane != 0, inside, outside)
}

/// A type that a register can be viewed as.
///
/// # Safety
/// It must be 4 or 8 bytes long, and valid for any bits.
pub unsafe trait Word: Copy + Default + 'static {}

macro_rules! words {
    ($($word:ty),*) => {
        // SAFETY: these are plain numbers of 4 or 8 bytes.
        $(unsafe impl Word for $word {})*
    };
}
words!(u32, i32, f32, u64, i64, f64);

/// Where a register lives: one row, or two if it has 64 bits.
///
/// A predicate is 0 or 1. The bits above an 8-bit or 16-bit value mean nothing.
#[derive(Clone, Copy)]
pub struct Slot {
    pub row: u32,
    pub wide: bool,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Row(Lanes<u32>);

pub struct Registers(Vec<Row>);

impl Registers {
    pub fn new(rows: u32) -> Self {
        Self(vec![Row([0; LANES]); rows as usize])
    }

    #[inline(always)]
    pub fn get<T: Word>(&self, slot: Slot) -> &Lanes<T> {
        let rows = &self.0[slot.row as usize..][..size_of::<T>() / 4];
        // SAFETY: the rows are exactly as long as the lanes, better aligned, and any bits make a `Word`.
        unsafe { &*rows.as_ptr().cast() }
    }

    #[inline(always)]
    pub fn set<T: Word>(&mut self, slot: Slot, mask: Mask, values: Lanes<T>) {
        let rows = &mut self.0[slot.row as usize..][..size_of::<T>() / 4];
        // SAFETY: as in `get`.
        let target: &mut Lanes<T> = unsafe { &mut *rows.as_mut_ptr().cast() };
        *target =
            if mask == Mask::MAX { values } else { each_lane(|lane| choose(mask, lane, values[lane], target[lane])) };
    }

    /// A register of either width.
    #[inline(always)]
    pub fn bits(&self, slot: Slot) -> Lanes<u64> {
        if slot.wide {
            *self.get(slot)
        } else {
            let narrow = self.get::<u32>(slot);
            each_lane(|lane| narrow[lane].into())
        }
    }

    #[inline(always)]
    pub fn set_bits(&mut self, slot: Slot, mask: Mask, values: Lanes<u64>) {
        if slot.wide {
            self.set(slot, mask, values)
        } else {
            self.set(slot, mask, each_lane(|lane| values[lane] as u32))
        }
    }

    /// The lanes in which a predicate holds.
    pub fn truth(&self, slot: Slot) -> Mask {
        let values = self.get::<u32>(slot);
        lanes_where(|lane| values[lane] != 0)
    }
}
