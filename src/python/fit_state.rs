//! What travels between the passes of a fit, as plain Python data that can be pickled.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::fit::{Settings, Shape};
use crate::linalg::{Affine, Matrix};
use crate::objective::{Floors, Limits};
use crate::solvers::soft::Annealing;
use crate::table::Totals;
use crate::table::{Extent, Moments};

impl<'py> IntoPyObject<'py> for Totals {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let Extent {
            largest,
            centre,
            heaviest,
            mass,
        } = self.extent;
        let roots = (&self.moments.root, &self.moments.negative_root);
        Ok((
            self.rows,
            largest,
            centre,
            heaviest,
            mass,
            roots,
            self.derivative_sizes,
        )
            .into_pyobject(py)?
            .into_any())
    }
}

impl<'py> FromPyObject<'_, 'py> for Totals {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (rows, largest, centre, heaviest, mass, (root, negative_root), derivative_sizes) =
            object.extract()?;
        Ok(Self {
            rows,
            extent: Extent {
                largest,
                centre,
                heaviest,
                mass,
            },
            moments: Moments {
                root,
                negative_root,
            },
            derivative_sizes,
        })
    }
}

/// As (whether it is intervals, slopes or the direction, offsets or edges).
impl<'py> IntoPyObject<'py> for Shape {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let (intervals, matrix, vector) = match self {
            Self::Intervals { direction, edges } => {
                (true, Matrix::from_rows(direction.len(), [direction]), edges)
            }
            Self::Cells(Affine { matrix, offset }) => (false, matrix, offset),
        };
        Ok((intervals, &matrix, PyArray1::from_vec(py, vector))
            .into_pyobject(py)?
            .into_any())
    }
}

impl<'py> FromPyObject<'_, 'py> for Shape {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (intervals, matrix, vector): (bool, Matrix, PyReadonlyArray1<f64>) =
            object.extract()?;
        let vector = vector.as_array().to_vec();
        Ok(match intervals {
            true => Self::Intervals {
                direction: matrix[0].to_vec(),
                edges: vector,
            },
            false => Self::Cells(Affine {
                matrix,
                offset: vector,
            }),
        })
    }
}

impl<'py> IntoPyObject<'py> for Limits {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        [
            self.rows,
            self.total,
            self.background,
            self.effective_rows,
            self.effective_background,
        ]
        .into_pyobject(py)
    }
}

impl<'py> FromPyObject<'_, 'py> for Limits {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let [
            rows,
            total,
            background,
            effective_rows,
            effective_background,
        ] = object.extract()?;
        Ok(Self {
            rows,
            total,
            background,
            effective_rows,
            effective_background,
        })
    }
}

/// From a `scorequant.binning.settings.Settings`.
impl<'py> FromPyObject<'_, 'py> for Settings {
    type Error = PyErr;

    fn extract(settings: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let floors = settings.getattr("floors")?;
        let soft: Option<(f64, f64, usize)> = settings.getattr("soft")?.extract()?;
        Ok(Self {
            bins: settings.getattr("n_bins")?.extract()?,
            floors: Floors {
                rows: floors.getattr("rows")?.extract()?,
                total: floors.getattr("total")?.extract()?,
                background: floors.getattr("background")?.extract()?,
                effective_rows: floors.getattr("effective_rows")?.extract()?,
            },
            marked: settings.getattr("marked")?.extract()?,
            whole: settings.getattr("whole")?.extract()?,
            seed: settings.getattr("seed")?.extract()?,
            starts: settings.getattr("starts")?.extract()?,
            soft: soft.map(|(first, last, max_steps)| Annealing {
                first,
                last,
                max_steps,
            }),
            along: false,
            validate: true,
            intervals_only: settings.getattr("intervals_only")?.extract()?,
        })
    }
}
