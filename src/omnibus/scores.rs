//! Normal scores: ranks, spread out as the quantiles of a normal distribution. They ignore units
//! and outliers, and lose no power on normal data.
//!
//! To score all rows, a column is cut into *bands* at quantiles of the sampled ones, and a value gets
//! its band's mean score. A *heap* of many equal values gets a band of its own.

/// The bands are equally wide in scores, so those in the tails hold the fewest rows.
const N_BANDS: usize = 24;
/// A heap in the middle of a band makes three of it.
pub const MOST_BANDS: usize = N_BANDS + 2;
/// The whole number that stands for a score of 1.
const ONE: f64 = 256.0;
/// Fewer equal values than this could show no difference.
const SMALLEST_HEAP: usize = 10;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject, pyo3::IntoPyObject), pyo3(from_item_all))]
pub struct Bands {
    /// The least value of each band but the first.
    pub edges: Vec<f64>,
    pub scores: Vec<i16>,
    /// Whether the sampled values differ.
    pub varies: bool,
    /// If many values are equal, the band that holds just the commonest.
    pub heap: Option<usize>,
}

/// The scores of a column's ranks, which depend only on the number of sampled rows.
pub struct Scale {
    /// The sum of the scores below each rank.
    running_sums: Vec<f64>,
    /// For each band but the first, the rank of the value above which it starts.
    ranks: [usize; N_BANDS - 1],
}

impl Scale {
    pub fn new(n_rows: usize) -> Self {
        let scores = ordered_scores(n_rows);
        let ranks = std::array::from_fn(|band| {
            let score = scores[0] * (1.0 - 2.0 * (band + 1) as f64 / N_BANDS as f64);
            scores.partition_point(|&other| other <= score).max(1) - 1
        });
        let sums = scores.iter().scan(0.0, |sum, score| {
            *sum += score;
            Some(*sum)
        });
        Self { running_sums: std::iter::once(0.0).chain(sums).collect(), ranks }
    }

    pub fn bands(&self, sorted: &[f64]) -> Bands {
        let (values, heap) = (self.ranks.map(|rank| sorted[rank]), heap(sorted));
        // A value that spans several edges gets a band of its own, as the heap does.
        let edge = |at: usize| match values.get(at + 1) == Some(&values[at]) {
            true => values[at],
            false => values[at].next_up(),
        };
        let around_heap = heap.into_iter().flat_map(|value| [value, value.next_up()]);
        let mut edges = Vec::from_iter((0..values.len()).map(edge).chain(around_heap));
        edges.sort_unstable_by(f64::total_cmp);
        edges.dedup();

        let ends = edges.iter().map(|&edge| sorted.partition_point(|&value| value < edge));
        let (mut start, mut score) = (0, 0.0);
        let mean_score = |end: usize| {
            // An empty band has the score of the one below or, beyond all rows, the extreme one.
            if end > start {
                score = (self.running_sums[end] - self.running_sums[start]) / (end - start) as f64;
            } else if end == 0 || start == sorted.len() {
                score = self.running_sums[1] * if end == 0 { 1.0 } else { -1.0 };
            }
            start = end;
            (ONE * score).round() as i16
        };
        Bands {
            scores: ends.chain([sorted.len()]).map(mean_score).collect(),
            varies: sorted[0] < sorted[sorted.len() - 1],
            heap: heap.map(|value| edges.partition_point(|&edge| edge <= value)),
            edges,
        }
    }
}

/// The scores of `n` distinct values, in ascending order.
fn ordered_scores(n: usize) -> Vec<f64> {
    // Tukey's lambda distribution has nearly the quantiles of the normal one.
    let quantile = |share: f64| 4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14));
    (0..n).map(|rank| quantile((rank as f64 + 0.5) / n as f64)).collect()
}

/// The score of each value. Those that are equal, or so but for float32's rounding, share theirs.
pub fn normal_scores(values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ordered, mut scores) = (ordered_scores(values.len()).into_iter(), values.to_vec());
    for tied in order.chunk_by(|&a, &b| values[b] - values[a] <= 1e-6 * values[b].abs()) {
        let mean = ordered.by_ref().take(tied.len()).sum::<f64>() / tied.len() as f64;
        tied.iter().for_each(|&index| scores[index] = mean);
    }
    scores
}

/// The commonest value, such as a cap or one that fills missing cells, unless it is rare. In a column
/// of two values it would only repeat what the scores show.
fn heap(sorted: &[f64]) -> Option<f64> {
    let commonest = sorted.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?;
    let has_three_values = sorted.chunk_by(|a, b| a == b).nth(2).is_some();
    (has_three_values && commonest.len() >= SMALLEST_HEAP).then_some(commonest[0])
}
