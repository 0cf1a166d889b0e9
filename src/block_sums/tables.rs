//! Subset-sum tables: the method of four Russians.
//!
//! The 32 rows of a block are cut into six groups, and the sum of every subset of each group is
//! tabulated, at one addition an entry. The sum over any subset of the block then takes six
//! look-ups instead of 32 multiplications. A row is two 64-byte vectors, so the 256 entries fill
//! 32 KB and stay in the L1 cache while a thousand splits read them.

use fearless_simd::prelude::*;

use crate::tile::SIZE;

struct Group {
    first_row: usize,
    n_rows: usize,
    first_entry: usize,
}

const GROUPS: [Group; 6] = [
    Group { first_row: 0, n_rows: 6, first_entry: 0 },
    Group { first_row: 6, n_rows: 6, first_entry: 64 },
    Group { first_row: 12, n_rows: 5, first_entry: 128 },
    Group { first_row: 17, n_rows: 5, first_entry: 160 },
    Group { first_row: 22, n_rows: 5, first_entry: 192 },
    Group { first_row: 27, n_rows: 5, first_entry: 224 },
];

/// The cost of [`Tables::build`].
pub const BUILD_COST: f64 = 200.0;
/// The cost of [`Tables::sum`], with what its callers do per split.
pub const LOOKUP_COST: f64 = 2.2;

/// `Lanes` is the array that one vector is stored as.
#[repr(align(64))]
pub struct Tables<Lanes>([[Lanes; 2]; 256]);

impl<Lanes: Copy + Default> Tables<Lanes> {
    pub fn new() -> Box<Self> {
        Box::new(Self([[Lanes::default(); 2]; 256]))
    }

    #[inline(always)]
    pub fn build<S: Simd, V: SimdBase<S, Array = Lanes>>(
        &mut self,
        simd: S,
        rows: &[[Lanes; 2]; SIZE],
    ) {
        for group in &GROUPS {
            // Entry 0, the empty subset, is never written and stays zero.
            let entries = &mut self.0[group.first_entry..][..1 << group.n_rows];
            for (bit, row) in rows[group.first_row..][..group.n_rows].iter().enumerate() {
                let row = [V::load_array_ref(simd, &row[0]), V::load_array_ref(simd, &row[1])];
                let (without, with) = entries.split_at_mut(1 << bit);
                for (without, with) in without.iter().zip(with) {
                    (V::load_array_ref(simd, &without[0]) + row[0]).store_array(&mut with[0]);
                    (V::load_array_ref(simd, &without[1]) + row[1]).store_array(&mut with[1]);
                }
            }
        }
    }

    /// The sum of the rows whose bits are set in `marks`.
    #[inline(always)]
    pub fn sum<S: Simd, V: SimdBase<S, Array = Lanes>>(&self, simd: S, marks: u32) -> [V; 2] {
        let mut sum: [V; 2] = self.entry(simd, &GROUPS[0], marks);
        for group in &GROUPS[1..] {
            let entry: [V; 2] = self.entry(simd, group, marks);
            sum = [sum[0] + entry[0], sum[1] + entry[1]];
        }
        sum
    }

    #[inline(always)]
    fn entry<S: Simd, V: SimdBase<S, Array = Lanes>>(
        &self,
        simd: S,
        group: &Group,
        marks: u32,
    ) -> [V; 2] {
        let subset = (marks as usize >> group.first_row) % (1 << group.n_rows);
        let entry = &self.0[group.first_entry + subset];
        [V::load_array_ref(simd, &entry[0]), V::load_array_ref(simd, &entry[1])]
    }
}
