//! The only SIMD. Each kernel works on blocks of rows, stored column by column.
//!
//! No kernel's result depends on the vector width, so every instruction set gives the same bits.

mod assign;
mod linear;
mod predict;
mod restless;
mod screen;
mod single;
mod splines;
#[cfg(test)]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

pub use assign::best_form;
pub use linear::{absorb, deinterleave, residuals, squared_norms, transform};
pub use predict::Forms;
pub use restless::RestlessForms;
pub use screen::{Margins, Screener, Targets, places_below};
pub use single::Single;
pub use splines::{Bundle, Corner, interpolate, softmax_average, whole};

/// Rows in a block.
pub const BLOCK: usize = 32;

/// Running sums cannot resolve what is left of a cell below this share of its weight.
pub const DOMINANT: f64 = 1e-6;

/// The number of a cell.
pub type Label = u16;

/// One column of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Column(pub [f64; BLOCK]);

impl Column {
    #[inline(always)]
    pub fn from_fn(entry: impl FnMut(usize) -> f64) -> Self {
        Self(std::array::from_fn(entry))
    }

    pub fn zeros(count: usize) -> Vec<Self> {
        vec![Self::default(); count]
    }

    /// The sum, in an order that vector units can follow.
    #[inline(always)]
    pub fn total(mut self) -> f64 {
        for half in [16, 8, 4, 2, 1] {
            for lane in 0..half {
                self.0[lane] += self.0[lane + half];
            }
        }
        self.0[0]
    }
}

impl Deref for Column {
    type Target = [f64; BLOCK];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Column {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The instruction sets of this machine by name, the widest last.
pub fn levels() -> Vec<(&'static str, Arch)> {
    let found = [
        Some(("scalar", Arch::Scalar)),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(|simd| ("avx2", Arch::V3(simd))),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V4::try_new().map(|simd| ("avx512", Arch::V4(simd))),
        #[cfg(target_arch = "aarch64")]
        pulp::aarch64::Neon::try_new().map(|simd| ("neon", Arch::Neon(simd))),
    ];
    found.into_iter().flatten().collect()
}

/// The level in use: the one that `SCOREQUANT_SIMD` names if the machine has it, else the widest.
pub static LEVEL: LazyLock<(&str, Arch)> = LazyLock::new(|| {
    let wanted = std::env::var("SCOREQUANT_SIMD").unwrap_or_default();
    let levels = levels();
    let named = levels.iter().position(|(name, _)| *name == wanted);
    levels[named.unwrap_or(levels.len() - 1)]
});

/// Compiles plain loops once for each instruction set up to AVX2. Mark the closure
/// `#[inline(always)]`.
///
/// Given AVX-512, the compiler may run a loop over eight or more columns across the columns, by
/// gathers and scatters, which is several times slower.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    let level = match LEVEL.1 {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) => Arch::V3(*simd),
        level => level,
    };
    level.dispatch(Plain(work))
}

/// The same with AVX-512, for loops that sum over the columns or take them [`in_turn`].
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    LEVEL.1.dispatch(Plain(work))
}

/// Hands out the columns so that the compiler must take them one by one.
#[inline(always)]
pub fn in_turn(columns: &mut [Column]) -> impl Iterator<Item = &mut Column> {
    columns.iter_mut().map(std::hint::black_box)
}

struct Plain<F>(F);

impl<T, F: FnOnce() -> T> WithSimd for Plain<F> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> T {
        self.0()
    }
}

/// Asks for `bytes` from `start` on, which need not be valid memory. Kernels read a block in a
/// burst and then compute, a rhythm that the processor's own prefetcher does not keep ahead of.
#[inline(always)]
pub fn prefetch<T>(start: *const T, bytes: usize) {
    for offset in (0..bytes).step_by(64) {
        let _address = start.cast::<i8>().wrapping_add(offset);
        // SAFETY: a prefetch reads nothing, and every x86-64 has it.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
