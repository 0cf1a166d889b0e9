//! A keyed random generator. It is spelled out here so that no upgrade can change a result.

use std::ops::Range;

/// Steele, Lea and Flood's SplitMix64.
pub struct Random(u64);

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// The draws that are not splits. Splits number their streams from 1 up, and these from the top.
#[derive(Clone, Copy)]
pub enum Stream {
    DealX,
    DealY,
    Landmarks,
    DealShared,
}

impl Random {
    pub fn of(seed: u64, stream: Stream) -> Self {
        Self::new(seed, u64::MAX - stream as u64)
    }

    /// One of a seed's streams. Each can be had without running the others.
    #[inline(always)]
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(mix(mix(seed).wrapping_add(stream.wrapping_mul(GOLDEN_RATIO))))
    }

    #[inline(always)]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_RATIO);
        mix(self.0)
    }

    /// A number in `0..bound`, uniform but for a bias of `bound` / 2^64.
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }
}

/// A random permutation of `0..len` that gives any one number's place without the others.
///
/// It is a Feistel network. A number is a point in a square, and each round shifts one coordinate
/// by a random function of the other. A point that lands beyond `len` is sent through again.
pub struct Shuffle {
    len: usize,
    side: usize,
    /// For each value of a coordinate, the shift that it causes in each round.
    shifts: Vec<[u32; Self::ROUNDS]>,
}

impl Shuffle {
    const ROUNDS: usize = 8;

    pub fn new(len: usize, random: &mut Random) -> Self {
        let side = len.saturating_sub(1).isqrt() + 1;
        let draw = |_| std::array::from_fn(|_| random.below(side) as u32);
        Self { len, side, shifts: (0..side).map(draw).collect() }
    }

    /// Hands each of the `numbers` and its place to `visit`, in order.
    #[inline]
    pub fn for_each(&self, numbers: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        // Several numbers go through in lockstep, so that their look-ups overlap.
        for first in numbers.clone().step_by(8) {
            let places =
                self.scramble::<8>(std::array::from_fn(|at| (first + at).min(self.len - 1)));
            for (number, mut place) in (first..numbers.end).zip(places) {
                while place >= self.len {
                    [place] = self.scramble([place]);
                }
                visit(number, place);
            }
        }
    }

    #[inline(always)]
    fn scramble<const N: usize>(&self, numbers: [usize; N]) -> [usize; N] {
        let mut points = numbers.map(|number| (number / self.side, number % self.side));
        for round in 0..Self::ROUNDS {
            for (a, b) in &mut points {
                let shifted = *a + self.shifts[*b][round] as usize;
                (*a, *b) = (*b, shifted.min(shifted.wrapping_sub(self.side)));
            }
        }
        points.map(|(a, b)| a * self.side + b)
    }
}
