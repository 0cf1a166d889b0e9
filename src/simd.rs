//! The choice of instruction set at run time, and vector arithmetic.
//!
//! Every hot loop is written once, generic over `fearless_simd`'s token, and compiled for each
//! instruction set. It must be `#[inline(always)]` all the way down from its `dispatch!`,
//! or it is compiled for the baseline instead.

use fearless_simd::{Level, f64x8, prelude::*, u64x8};

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    pub name: &'static str,
    pub(crate) level: Level,
}

impl InstructionSet {
    /// All that this processor can run, fastest first. The last is the platform's baseline.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let extensions = {
            let best = Level::new();
            [
                ("avx512", best.as_avx512().map(Level::Avx512)),
                ("avx2", best.as_avx2().map(Level::Avx2)),
                ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let extensions = [];
        extensions
            .into_iter()
            .chain([("portable", Some(Level::baseline()))])
            .filter_map(|(name, level)| level.map(|level| Self { name, level }))
    }

    pub fn fastest() -> Self {
        Self::available().next().expect("the baseline is there")
    }
}

/// Adding this to a small float rounds it to an integer, which lands in the low bits.
pub const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// The same for a float32 below 2^22.
pub const ROUNDER_32: f32 = 1.5 * (1 << 23) as f32;

/// Below this exponent [`exp`] gives 0, which keeps slow subnormal numbers out of the sums.
pub const MIN_EXPONENT: f64 = -690.0;

/// 1 / k!. On |r| ≤ ln(2) / 2 the series' remainder is under 1e-17.
const TAYLOR: [f64; 14] = {
    let mut terms = [1.0; 14];
    let (mut k, mut factorial) = (1, 1.0);
    while k < terms.len() {
        factorial *= k as f64;
        terms[k] = 1.0 / factorial;
        k += 1;
    }
    terms
};

/// ln 2, cut where its product with an exponent is exact, and the rest of it.
const LN_2_HEAD: f64 = 2_977_044_471.0 / 4_294_967_296.0;
const LN_2_TAIL: f64 = 1.908_214_929_270_587_7e-10;

/// e^x for x ≤ 0, within two units in the last place.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    exp_each(simd, [x])[0]
}

/// [`exp`] of several vectors in lockstep, so that their long chains of operations overlap.
#[inline(always)]
pub fn exp_each<S: Simd, const N: usize>(simd: S, x: [f64x8<S>; N]) -> [f64x8<S>; N] {
    // x = n ln 2 + r, so that e^x = 2^n e^r.
    let (mut rounded, mut r) = (x, x);
    for i in 0..N {
        rounded[i] = x[i].mul_add(std::f64::consts::LOG2_E, ROUNDER);
        let n = rounded[i] - ROUNDER;
        r[i] = n.mul_add(-LN_2_TAIL, n.mul_add(-LN_2_HEAD, x[i]));
    }
    let mut series = [f64x8::splat(simd, TAYLOR[TAYLOR.len() - 1]); N];
    // If the compiler saw how many terms there are, it would finish one vector before the next.
    let terms = &TAYLOR[..TAYLOR.len() - 1];
    let terms = if N > 1 { std::hint::black_box(terms) } else { terms };
    for &term in terms.iter().rev() {
        for i in 0..N {
            series[i] = series[i].mul_add(r[i], term);
        }
    }
    for i in 0..N {
        let bits: u64x8<S> = series[i].to_bits() + (rounded[i].to_bits() << 52);
        series[i] =
            x[i].simd_ge(MIN_EXPONENT).select(f64x8::from_bits(bits), f64x8::splat(simd, 0.0));
    }
    series
}

/// An array that starts on a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Aligned<T>(pub T);

/// The heart of a matrix product: the inner products of a few `rows` with a vector's worth of
/// others, which `strip` holds column by column. The sums stay in registers throughout.
#[inline(always)]
pub fn products<S: Simd, V: SimdFloat<S>, const ROWS: usize>(
    simd: S,
    rows: [&[V::Element]; ROWS],
    strip: &[Aligned<V::Array>],
) -> [V; ROWS] {
    // Taking columns in runs saves on counting, and equal lengths save the bounds checks.
    const RUN: usize = 2;
    let (runs, rest) = strip.as_chunks::<RUN>();
    let mut row_runs: [&[[V::Element; RUN]]; ROWS] = [&[]; ROWS];
    for (row_runs, row) in row_runs.iter_mut().zip(rows) {
        *row_runs = &row.as_chunks().0[..runs.len()];
    }
    let mut sums = [V::splat(simd, V::Element::default()); ROWS];
    for run in 0..runs.len() {
        for step in 0..RUN {
            let others = V::load_array_ref(simd, &runs[run][step].0);
            for (sum, row) in sums.iter_mut().zip(row_runs) {
                *sum = others.mul_add(V::splat(simd, row[run][step]), *sum);
            }
        }
    }
    for (step, others) in rest.iter().enumerate() {
        let others = V::load_array_ref(simd, &others.0);
        for (sum, row) in sums.iter_mut().zip(rows) {
            *sum = others.mul_add(V::splat(simd, row[runs.len() * RUN + step]), *sum);
        }
    }
    sums
}

/// A running sum of a float or a vector that carries its rounding error along (Kahan's).
#[derive(Clone, Copy, Default)]
pub struct Compensated<T> {
    pub sum: T,
    pub excess: T,
}

impl<T: Copy + std::ops::Add<Output = T> + std::ops::Sub<Output = T>> Compensated<T> {
    #[inline(always)]
    pub fn add(&mut self, term: T) {
        let term = term - self.excess;
        let sum = self.sum + term;
        self.excess = (sum - self.sum) - term;
        self.sum = sum;
    }
}

/// The sum of `terms`, with an error that does not grow with their number.
pub fn accurate_sum(terms: impl IntoIterator<Item = f64>) -> f64 {
    let mut total = Compensated::default();
    terms.into_iter().for_each(|term| total.add(term));
    total.sum
}

/// A power of two that brings a positive `magnitude` to between 1 and 4, or as near as it can.
/// Scaling by it is exact.
pub fn normalizer(magnitude: f64) -> f64 {
    let exponent = (magnitude.to_bits() >> 52).clamp(1, 2045);
    f64::from_bits((2046 - exponent) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::dispatch;

    fn exp_of(set: InstructionSet, x: f64) -> f64 {
        dispatch!(set.level, simd => exp(simd, f64x8::splat(simd, x))[0])
    }

    #[test]
    fn exp_agrees_with_the_standard_library() {
        for set in InstructionSet::available() {
            for step in 0..200_000 {
                let x = MIN_EXPONENT * (f64::from(step) / 2e5).powi(3);
                let error = (exp_of(set, x) / x.exp() - 1.0).abs();
                assert!(error <= 2.0 * f64::EPSILON, "{} at {x}", set.name);
            }
        }
    }

    #[test]
    fn exp_is_exact_at_both_ends() {
        for set in InstructionSet::available() {
            assert_eq!(exp_of(set, -0.0), 1.0);
            for x in [-691.0, -1e300, f64::NEG_INFINITY] {
                assert_eq!(exp_of(set, x), 0.0);
            }
        }
    }

    #[test]
    fn the_normalizer_is_finite_for_every_magnitude() {
        assert_eq!(normalizer(10.0), 0.125);
        assert_eq!(normalizer(5e-324), 2f64.powi(1022));
        assert_eq!(normalizer(f64::MAX), f64::MIN_POSITIVE);
    }
}
