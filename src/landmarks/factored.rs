//! The landmarks' kernel matrix at each bandwidth, factored, and what it misses of other rows.

use super::pass::squared_norm;
use super::plan::Part;
use super::space::{PURPOSE, RareIndex, Rounded, Space};
use super::subspace::AXES;
use super::whitening::{Loss, Whitening};
use super::{PROBES, Request, Selection};
use crate::distance::Distances;
use crate::error::Result;
use crate::kernel::Shape;
use crate::memory;
use crate::parallel::Workers;
use crate::samples::{Pooled, Sample};
use crate::tile::{self, Panel, SIZE, Scratch, Tile, Tiled};

/// A pruned sketch takes no more landmarks once they lose this share of the kernel's variance. What they
/// lose is spread over many weak features, so MMD² and power lose far less.
const ACCEPTABLE_LOSS: f64 = 0.085;
/// Within a subspace, landmarks exist to capture the weak features: the correlations of its axes.
const ACCEPTABLE_SUBSPACE_LOSS: f64 = 0.003;

pub struct Factored {
    pub bandwidth: f64,
    pub whitening: Whitening,
    pub probed: Probed,
}

/// Factors each bandwidth of a part. The `rows` are `n_landmarks` landmarks, and then the probes.
pub fn factor(
    part: &Part,
    (rows, n_landmarks): (Sample, usize),
    request: &Request,
    workers: &Workers,
) -> Result<Vec<Factored>> {
    let (space, rows) = part.prepare(rows, n_landmarks, workers)?;
    let mut distances = SampledDistances::new(&space, &rows, workers)?;
    if request.shape == Shape::Laplace {
        distances.take_roots();
    }
    let (distance, counts) = (|a, b| distances.get(a, b), [n_landmarks, rows.len() - n_landmarks]);
    let prunes = request.selection == Selection::PrunedSketch && counts[1] == PROBES;
    let factor_at = |&bandwidth: &f64| {
        let slope = space.slope(request.shape, bandwidth);
        let probed = Probed::new(part, (&rows, n_landmarks), distance, slope);
        let acceptable = prunes.then(|| probed.acceptable(part));
        let whitening = Whitening::new(distance, slope, counts, acceptable, workers)?;
        Ok(Factored { bandwidth, whitening, probed })
    };
    part.bandwidths.iter().map(factor_at).collect()
}

/// What the probes say of the kernel at one bandwidth. These are means over them.
pub struct Probed {
    /// 1 less the kernel between two probes.
    pub variance: f64,
    /// How much of a probe's kernel with itself lies outside a subspace, beyond any landmarks.
    outside: f64,
    /// How much of that the linear term captures.
    pub linear: f64,
}

impl Probed {
    /// The probes are the `rows` from `first` on.
    fn new(
        part: &Part,
        (rows, first): (&Rounded, usize),
        distance: impl Fn(usize, usize) -> f64,
        slope: f64,
    ) -> Self {
        let rest =
            |row: usize| part.subspace.as_ref().map_or(0.0, |_| f64::from(rows.row(row)[AXES]));
        let (n_probes, mut sums) = ((rows.len() - first) as f64, [0.0; 3]);
        for a in first..rows.len() {
            // A short row keeps only the length of its rest, as if all rests were parallel. The true
            // ones are about orthogonal, so their product is added back to the distance.
            let kernel = |b: usize| (slope * (distance(a, b) + 2.0 * rest(a) * rest(b))).exp();
            let (rest, squared) = (rest(a).powi(2), f64::from(squared_norm(rows.row(a))));
            sums[0] += (first..a).map(|b| 1.0 - kernel(b)).sum::<f64>() * 2.0 / (n_probes - 1.0);
            sums[1] -= (2.0 * slope * rest).exp_m1();
            sums[2] -= 2.0 * slope * rest * (2.0 * slope * squared).exp();
        }
        let [variance, outside, linear] = sums.map(|sum| sum / n_probes);
        Self { variance, outside, linear }
    }

    /// A landmark that loses more than the whole variance may stand for a rare cluster.
    fn acceptable(&self, part: &Part) -> Loss {
        let share =
            if part.subspace.is_some() { ACCEPTABLE_SUBSPACE_LOSS } else { ACCEPTABLE_LOSS };
        Loss { mean: self.outside + share * self.variance, largest: self.variance }
    }
}

/// The squared distances between the rounded landmarks and probes, in float64.
struct SampledDistances {
    panels: Vec<Vec<Tile>>,
}

impl SampledDistances {
    fn new(space: &Space, rows: &Rounded, workers: &Workers) -> Result<Self> {
        let n_rows = rows.len();
        // Reserving all panels' memory at once turns a shortage into an error, not a kill.
        memory::with_capacity::<Tile>(tile::n_tiles(n_rows) as usize, PURPOSE)?;
        let values = rows.dense.iter().map(|&value| f64::from(value));
        let values = memory::collect(values, rows.dense.len(), PURPOSE)?;
        let pooled = Pooled::alone(Sample::dense("the landmarks", &values, rows.width)?)?;
        let dense = Distances::new(&pooled, 1.0, workers)?;
        let rare = RareIndex::new(space, rows, 0..n_rows)?;

        let mut panels = vec![Vec::new(); n_rows.div_ceil(SIZE)];
        workers.run(
            panels.iter_mut().enumerate().rev(),
            tile::n_tiles(n_rows) * dense.tile_cost(),
            || Ok((Box::<Scratch>::default(), Vec::new())),
            |(scratch, distances), (index, tiles)| {
                *tiles = memory::with_capacity(index + 1, PURPOSE)?;
                dense.visit_panel(Panel::whole(index, n_rows), scratch, &mut |_, tile| {
                    tiles.extend_from_slice(std::slice::from_ref(tile));
                    workers.tick(dense.tile_cost())
                })?;
                for (column, row) in rows.rare.iter().enumerate().skip(index * SIZE).take(SIZE) {
                    rare.distances(row, distances);
                    for (other, distance) in distances[..column].iter().enumerate() {
                        tiles[other / SIZE].0[other % SIZE][column % SIZE] += distance;
                    }
                }
                Ok(())
            },
        )?;
        Ok(Self { panels })
    }

    fn take_roots(&mut self) {
        let entries = self.panels.iter_mut().flatten().flat_map(|tile| tile.0.as_flattened_mut());
        entries.for_each(|entry| *entry = entry.sqrt());
    }

    #[inline]
    fn get(&self, a: usize, b: usize) -> f64 {
        let (row, column) = (a.min(b), a.max(b));
        self.panels[column / SIZE][row / SIZE].0[row % SIZE][column % SIZE]
    }
}
