//! One sample of one channel: `(nominal + shape shifts) × factors`.

use std::ops::Range;

use super::parameter::merge;
use crate::linalg::{Matrix, add_scaled, dot, scale};

/// A factor of zero is taken as this, so that `∂F/∂x = F · f'/f` holds there too.
pub const VANISHING: f64 = 1e-100;

fn nonzero(factor: f64) -> f64 {
    if factor == 0.0 { VANISHING } else { factor }
}

/// How a parameter scales a whole sample.
#[derive(Clone, Debug)]
pub enum Scaling {
    /// `normfactor` and `lumi`.
    Linear,
    /// `normsys`, by pyhf's code 4: powers outside ±1, and inside the polynomial that joins them.
    Exponential { logs: [f64; 2], terms: [f64; 6] },
}

impl Scaling {
    pub fn exponential(up: f64, down: f64) -> Self {
        let logs = [up.ln(), down.ln()];
        let ends = |value: f64, log: f64| [value - 1.0, log * value, log * log * value];
        let (up, down) = (ends(up, logs[0]), ends(down, logs[1]));
        // Each power's share of the value, slope and curvature at the ends, times 16.
        let shares = [
            [15.0, -7.0, 1.0],
            [24.0, -9.0, 1.0],
            [-10.0, 10.0, -2.0],
            [-24.0, 14.0, -2.0],
            [3.0, -3.0, 1.0],
            [8.0, -5.0, 1.0],
        ];
        let terms = std::array::from_fn(|power| {
            let parity = if power % 2 == 0 { -1.0 } else { 1.0 };
            (dot(&shares[power], &up) + parity * dot(&shares[power], &down)) / 16.0
        });
        Self::Exponential { logs, terms }
    }

    /// The factor `f`, then `f'/f` and `f''/f`.
    #[inline]
    fn at(&self, x: f64) -> [f64; 3] {
        match self {
            Self::Linear => [nonzero(x), nonzero(x).recip(), 0.0],
            Self::Exponential { logs, .. } if x.abs() >= 1.0 => {
                let rate = if x > 0.0 { logs[0] } else { -logs[1] };
                [(rate * x).exp(), rate, rate * rate]
            }
            Self::Exponential { terms, .. } => {
                let (mut value, mut slope, mut bend) = (terms[5], 0.0, 0.0);
                for term in [terms[4], terms[3], terms[2], terms[1], terms[0], 1.0] {
                    bend = bend * x + slope;
                    slope = slope * x + value;
                    value = value * x + term;
                }
                let inverse = nonzero(value).recip();
                [nonzero(value), slope * inverse, 2.0 * bend * inverse]
            }
        }
    }
}

/// The weight of a `histosys`'s even part and its two derivatives, by pyhf's code 4p. The odd
/// part's weight is `x`.
#[inline]
fn even_weight(x: f64) -> [f64; 3] {
    if x.abs() >= 1.0 {
        return [x.abs(), x.signum(), 0.0];
    }
    let square = x * x;
    [
        square * (15.0 + square * (3.0 * square - 10.0)) / 8.0,
        x * (30.0 + square * (18.0 * square - 40.0)) / 8.0,
        (30.0 + square * (90.0 * square - 120.0)) / 8.0,
    ]
}

/// Parameters are given as *slots*: places in the channel's list of shared parameters.
#[derive(Clone, Debug)]
pub struct Template {
    /// The samples of one group have the same own factors.
    pub group: usize,
    pub nominal: Vec<f64>,
    /// What its own `staterror` and `shapesys` state; zero if it has neither.
    pub variance: Vec<f64>,
    pub scalings: Vec<(usize, Scaling)>,
    /// The slot of each `histosys`.
    pub shapes: Vec<usize>,
    /// For each `histosys`, `(up − down) / 2` by bin.
    pub odd: Matrix,
    /// For each `histosys`, `(up + down) / 2 − nominal` by bin.
    pub even: Matrix,
    /// For each per-bin factor that is shared, its slot in each bin.
    pub bin_factors: Vec<Vec<usize>>,
}

/// A template at one point, over a range of bins.
pub struct Morphed<'a> {
    pub template: &'a Template,
    x: &'a [f64],
    bins: Range<usize>,
    /// `f'/f` and `f''/f` of each scaling.
    rates: Vec<[f64; 2]>,
    /// The product of all shared factors, by bin.
    scales: Vec<f64>,
    pub yields: Vec<f64>,
}

impl Template {
    /// A merged bin takes the shared per-bin factors of its first fine bin.
    pub fn merged(&self, cells: &[Range<usize>]) -> Self {
        let sums = |row| merge(row, cells).collect::<Vec<f64>>();
        let firsts = |slots: &Vec<usize>| cells.iter().map(|bins| slots[bins.start]).collect();
        Self {
            group: self.group,
            nominal: sums(&self.nominal),
            variance: sums(&self.variance),
            scalings: self.scalings.clone(),
            shapes: self.shapes.clone(),
            odd: Matrix::from_rows(cells.len(), self.odd.rows().map(sums)),
            even: Matrix::from_rows(cells.len(), self.even.rows().map(sums)),
            bin_factors: self.bin_factors.iter().map(firsts).collect(),
        }
    }

    /// `x` holds the channel's slots.
    pub fn at<'a>(&'a self, x: &'a [f64], bins: Range<usize>) -> Morphed<'a> {
        let mut product = 1.0;
        let rates = Vec::from_iter(self.scalings.iter().map(|(slot, scaling)| {
            let [factor, slope, bend] = scaling.at(x[*slot]);
            product *= factor;
            [slope, bend]
        }));
        let mut scales = vec![product; bins.len()];
        for slots in &self.bin_factors {
            for (scale, &slot) in scales.iter_mut().zip(&slots[bins.clone()]) {
                *scale *= nonzero(x[slot]);
            }
        }
        let mut yields = self.nominal[bins.clone()].to_vec();
        for (slot, odd, even) in self.shifts(bins.clone()) {
            let weight = even_weight(x[slot])[0];
            for ((amount, odd), even) in yields.iter_mut().zip(odd).zip(even) {
                *amount += x[slot] * odd + weight * even;
            }
        }
        yields.iter_mut().zip(&scales).for_each(|(y, s)| *y *= s);
        Morphed {
            template: self,
            x,
            bins,
            rates,
            scales,
            yields,
        }
    }

    /// The χ² of each variation's odd and even parts, by slot, given each bin's precision.
    pub fn effects<'a>(
        &'a self,
        precisions: &'a [f64],
    ) -> impl Iterator<Item = (usize, [f64; 2])> + 'a {
        let size = move |part: &[f64]| {
            part.iter()
                .zip(precisions)
                .map(|(y, p)| y * y * p)
                .sum::<f64>()
        };
        let whole = size(&self.nominal);
        let rates = self
            .scalings
            .iter()
            .filter_map(move |(slot, scaling)| match scaling {
                Scaling::Linear => None,
                Scaling::Exponential {
                    logs: [up, down], ..
                } => Some((
                    *slot,
                    [up - down, up + down].map(|part| whole * part * part / 4.0),
                )),
            });
        let shapes = self.shifts(0..self.nominal.len());
        rates.chain(shapes.map(move |(slot, odd, even)| (slot, [size(odd), size(even)])))
    }

    fn shifts(&self, bins: Range<usize>) -> impl Iterator<Item = (usize, &[f64], &[f64])> {
        self.shapes.iter().enumerate().map(move |(shape, &slot)| {
            let (odd, even) = (&self.odd[shape], &self.even[shape]);
            (slot, &odd[bins.clone()], &even[bins.clone()])
        })
    }
}

/// Adds `value · (e_i e_jᵀ + e_j e_iᵀ)` to a lower triangle.
#[inline]
fn add_pair(lower: &mut Matrix, i: usize, j: usize, value: f64) {
    lower[i.max(j)][i.min(j)] += if i == j { 2.0 * value } else { value };
}

impl Morphed<'_> {
    fn scalings(&self) -> impl Iterator<Item = (usize, [f64; 2])> {
        let slots = self.template.scalings.iter().map(|(slot, _)| *slot);
        slots.zip(self.rates.iter().copied())
    }

    /// Adds the yields' derivatives to a matrix of slots by (group, bin).
    pub fn add_jacobian(&self, jacobian: &mut Matrix) {
        let first = self.template.group * self.bins.len();
        for (slot, [slope, _]) in self.scalings() {
            add_scaled(&mut jacobian[slot][first..], slope, &self.yields);
        }
        for (slot, odd, even) in self.template.shifts(self.bins.clone()) {
            let weight = even_weight(self.x[slot])[1];
            let terms = self.scales.iter().zip(odd).zip(even);
            for (entry, ((scale, odd), even)) in jacobian[slot][first..].iter_mut().zip(terms) {
                *entry += scale * (odd + weight * even);
            }
        }
        for slots in &self.template.bin_factors {
            for (bin, &slot) in slots[self.bins.clone()].iter().enumerate() {
                jacobian[slot][first + bin] += self.yields[bin] / nonzero(self.x[slot]);
            }
        }
    }

    /// Adds `Σ_b slopes_b ∂²y_b` to a lower triangle: what Gauss-Newton leaves out.
    pub fn add_bends(&self, slopes: &[f64], lower: &mut Matrix) {
        let total = dot(slopes, &self.yields);
        for (place, (slot, [slope, bend])) in self.scalings().enumerate() {
            lower[slot][slot] += total * bend;
            for (other, [other_slope, _]) in self.scalings().take(place) {
                add_pair(lower, slot, other, total * slope * other_slope);
            }
        }
        let scaled = Vec::from_iter(slopes.iter().zip(&self.scales).map(|(a, b)| a * b));
        for (slot, odd, even) in self.template.shifts(self.bins.clone()) {
            let [_, slope, bend] = even_weight(self.x[slot]);
            let even = dot(&scaled, even);
            let shift = dot(&scaled, odd) + slope * even;
            lower[slot][slot] += bend * even;
            for (other, [rate, _]) in self.scalings() {
                add_pair(lower, slot, other, shift * rate);
            }
        }
        for (place, slots) in self.template.bin_factors.iter().enumerate() {
            for (offset, bin) in self.bins.clone().enumerate() {
                let mut terms = [self.yields[offset], self.scales[offset]];
                scale(&mut terms, slopes[offset] / nonzero(self.x[slots[bin]]));
                for (other, [rate, _]) in self.scalings() {
                    add_pair(lower, slots[bin], other, terms[0] * rate);
                }
                for (other, odd, even) in self.template.shifts(bin..bin + 1) {
                    let shift = odd[0] + even_weight(self.x[other])[1] * even[0];
                    add_pair(lower, slots[bin], other, terms[1] * shift);
                }
                for others in &self.template.bin_factors[..place] {
                    let rate = nonzero(self.x[others[bin]]).recip();
                    add_pair(lower, slots[bin], others[bin], terms[0] * rate);
                }
            }
        }
    }
}
