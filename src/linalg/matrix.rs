//! Small dense matrices, stored by rows.

use std::ops::{Index, IndexMut};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Matrix {
    height: usize,
    width: usize,
    entries: Vec<f64>,
}

impl Matrix {
    pub fn zeros(height: usize, width: usize) -> Self {
        Self {
            height,
            width,
            entries: vec![0.0; height * width],
        }
    }

    pub fn from_fn(height: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(height, width);
        for row in 0..height {
            for (column, value) in matrix[row].iter_mut().enumerate() {
                *value = entry(row, column);
            }
        }
        matrix
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |row, column| f64::from(row == column))
    }

    pub fn from_rows<R: AsRef<[f64]>>(width: usize, rows: impl IntoIterator<Item = R>) -> Self {
        let (mut matrix, rows) = (Self::zeros(0, width), rows.into_iter());
        matrix.entries.reserve(rows.size_hint().0 * width);
        rows.for_each(|row| matrix.push(row.as_ref()));
        matrix
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn entries(&self) -> &[f64] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [f64] {
        &mut self.entries
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f64]> + Clone {
        (0..self.height).map(|row| &self[row])
    }

    #[inline(always)]
    pub fn two_rows(&mut self, first: usize, second: usize) -> [&mut [f64]; 2] {
        let span = |row: usize| row * self.width..(row + 1) * self.width;
        self.entries
            .get_disjoint_mut([span(first), span(second)])
            .expect("the rows differ")
    }

    pub fn push(&mut self, row: &[f64]) {
        assert_eq!(row.len(), self.width);
        self.entries.extend_from_slice(row);
        self.height += 1;
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.width, self.height, |row, column| self[column][row])
    }

    pub fn apply(&self, vector: &[f64]) -> Vec<f64> {
        self.rows().map(|row| dot(row, vector)).collect()
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.entries, self.height, self.width)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_row_major_slice_mut(&mut self.entries, self.height, self.width)
    }

    pub fn times(&self, other: &Self) -> Self {
        product(self.view(), other.view())
    }

    /// `self·otherᵀ`.
    pub fn times_transposed(&self, other: &Self) -> Self {
        // Tiny tables take thousands of these, and faer's set-up would cost more than the sums.
        if self.entries.len() * other.height <= 512 {
            return Self::from_fn(self.height, other.height, |row, column| {
                dot(&self[row], &other[column])
            });
        }
        product(self.view(), other.view().transpose())
    }

    /// `selfᵀ self`.
    pub fn gram(&self) -> Self {
        product(self.view().transpose(), self.view())
    }

    /// Each row's squared distance from the nearest other.
    pub fn spacings(&self) -> Vec<f64> {
        let mut spacings = vec![f64::MAX; self.height];
        for row in 0..self.height {
            for other in 0..row {
                let distance = squared_distance(&self[row], &self[other]);
                spacings[row] = spacings[row].min(distance);
                spacings[other] = spacings[other].min(distance);
            }
        }
        spacings
    }

    /// The length of each column.
    pub fn column_lengths(&self) -> Vec<f64> {
        let mut squares = vec![0.0; self.width];
        for row in self.rows() {
            for (square, entry) in squares.iter_mut().zip(row) {
                *square += entry * entry;
            }
        }
        squares.into_iter().map(f64::sqrt).collect()
    }
}

/// On one thread, so that no sum depends on their number. faer is fastest on columns, so it is
/// given the transposes.
fn product(left: MatRef<f64>, right: MatRef<f64>) -> Matrix {
    let mut product = Matrix::zeros(left.nrows(), right.ncols());
    let result = product.view_mut().transpose_mut();
    matmul(
        result,
        Accum::Replace,
        right.transpose(),
        left.transpose(),
        1.0,
        Par::Seq,
    );
    product
}

impl Index<usize> for Matrix {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, row: usize) -> &[f64] {
        &self.entries[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.entries[row * self.width..][..self.width]
    }
}

/// The map `x ↦ matrix·x + offset`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Affine {
    pub matrix: Matrix,
    pub offset: Vec<f64>,
}

impl Affine {
    pub fn linear(matrix: Matrix) -> Self {
        Self {
            offset: vec![0.0; matrix.height],
            matrix,
        }
    }

    /// The forms whose largest marks the nearest centre: `c·y − |c|²/2`.
    pub fn nearest(centres: Matrix) -> Self {
        Self {
            offset: centres
                .rows()
                .map(|centre| -0.5 * dot(centre, centre))
                .collect(),
            matrix: centres,
        }
    }
}

/// Sums a term over the shorter of the two, on long vectors in several running sums.
#[inline(always)]
fn sum_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const WAYS: usize = 8;
    let len = left.len().min(right.len());
    let ((left, left_rest), (right, right_rest)) = (
        left[..len].as_chunks::<WAYS>(),
        right[..len].as_chunks::<WAYS>(),
    );
    let mut total = 0.0;
    if len >= WAYS {
        let mut sums = [0.0; WAYS];
        for (left, right) in left.iter().zip(right) {
            for way in 0..WAYS {
                sums[way] += term(left[way], right[way]);
            }
        }
        let half = |way: usize| (sums[way] + sums[way + 2]) + (sums[way + 4] + sums[way + 6]);
        total = half(0) + half(1);
    }
    for (&left, &right) in left_rest.iter().zip(right_rest) {
        total += term(left, right);
    }
    total
}

/// The inner product over the shorter of the two.
#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    sum_pairs(left, right, |a, b| a * b)
}

#[inline(always)]
pub fn squared_distance(left: &[f64], right: &[f64]) -> f64 {
    sum_pairs(left, right, |a, b| (a - b) * (a - b))
}

#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, terms: &[f64]) {
    target
        .iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += factor * term);
}

#[inline(always)]
pub fn scale(values: &mut [f64], factor: f64) {
    values.iter_mut().for_each(|value| *value *= factor);
}

/// Moves `matrix` by a share of the way to `target`.
pub fn blend(matrix: &mut Matrix, share: f64, target: &Matrix) {
    scale(matrix.entries_mut(), 1.0 - share);
    add_scaled(matrix.entries_mut(), share, target.entries());
}

/// The first position of the largest value.
pub fn argmax(values: impl IntoIterator<Item = f64>) -> usize {
    let mut best = (0, f64::NEG_INFINITY);
    for (position, value) in values.into_iter().enumerate() {
        if value > best.1 {
            best = (position, value);
        }
    }
    best.0
}

/// The even power of two that brings `size` near one. Scaling by it, or by its root, is exact.
pub fn unit_scale(size: f64) -> f64 {
    if size == 0.0 {
        return 1.0;
    }
    let exponent = ((size.to_bits() >> 52) as i64 - 1023).clamp(-1020, 1020) & !1;
    f64::from_bits(((1023 - exponent) as u64) << 52)
}
