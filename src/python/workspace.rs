//! A workspace's likelihood, from the arrays that `scorequant.workspace.layout` prepares.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{Record, record};
use super::run;
use crate::linalg::Matrix;
use crate::workspace::{
    BinnedModel, Channel, Constraint, Curvature, Exclusion, Minimiser, OwnFactor, Parameter,
    Scaling, Sensitivity, Template, Uncertainties,
};

type Vector<'py> = PyReadonlyArray1<'py, f64>;

/// Rows of start, low, high, kind of constraint, auxiliary datum and width or rate.
fn parameters(table: &Matrix) -> Vec<Parameter> {
    let parameter = |row: &[f64]| Parameter {
        start: row[0],
        low: row[1],
        high: row[2],
        constraint: match (row[3] as u8, row[4], row[5]) {
            (1, centre, sigma) => Constraint::Gaussian { centre, sigma },
            (2, count, rate) => Constraint::Poisson { count, rate },
            _ => Constraint::Free,
        },
    };
    table.rows().map(parameter).collect()
}

#[derive(FromPyObject)]
struct TemplateArgument {
    group: usize,
    /// The nominal, then each `histosys` up and down.
    contents: Matrix,
    /// A row for each `staterror` and `shapesys`.
    errors: Matrix,
    linear: Vec<usize>,
    exponential: Vec<(usize, f64, f64)>,
    shapes: Vec<usize>,
    bin_factors: Vec<Vec<usize>>,
}

impl From<TemplateArgument> for Template {
    fn from(given: TemplateArgument) -> Self {
        let contents = &given.contents;
        let half = |sign: f64| {
            Matrix::from_fn(given.shapes.len(), contents.width(), |shape, bin| {
                let shift = |side: usize| contents[2 * shape + side][bin] - contents[0][bin];
                (shift(1) + sign * shift(2)) / 2.0
            })
        };
        let linear = given.linear.iter().map(|&slot| (slot, Scaling::Linear));
        let exponential = given.exponential.iter();
        let exponential = exponential.map(|&(slot, hi, lo)| (slot, Scaling::exponential(hi, lo)));
        Self {
            group: given.group,
            nominal: contents[0].to_vec(),
            variance: Vec::from_iter(
                given
                    .errors
                    .column_lengths()
                    .iter()
                    .map(|error| error * error),
            ),
            scalings: linear.chain(exponential).collect(),
            odd: half(-1.0),
            even: half(1.0),
            shapes: given.shapes,
            bin_factors: given.bin_factors,
        }
    }
}

#[derive(FromPyObject)]
struct ChannelArgument<'py> {
    parameters: Vec<usize>,
    templates: Vec<TemplateArgument>,
    groups: Vec<Vec<usize>>,
    /// Each own factor's parameters with their pattern last, and its nominal and variance as rows.
    own: Vec<(Matrix, Matrix)>,
    counts: Vector<'py>,
}

impl From<ChannelArgument<'_>> for Channel {
    fn from(given: ChannelArgument) -> Self {
        let counts = given.counts.as_array().to_vec();
        let own = given.own.iter().map(|(table, sums)| {
            let mut parameters = parameters(table);
            OwnFactor {
                pattern: parameters.remove(counts.len()),
                parameters,
                nominal: sums[0].to_vec(),
                variance: sums[1].to_vec(),
            }
        });
        Self {
            parameters: given.parameters,
            templates: given.templates.into_iter().map(Template::from).collect(),
            groups: given.groups,
            own: own.collect(),
            weights: vec![1.0; counts.len()],
            counts,
        }
    }
}

fn exclusion_record<'py>(py: Python<'py>, exclusion: &Exclusion) -> PyResult<Record<'py>> {
    Ok(record! { py;
        "observed" => exclusion.observed,
        "expected" => exclusion.expected,
        "fits" => Vec::from_iter(exclusion.fits.iter().map(|x| PyArray1::from_slice(py, x))),
        "converged" => exclusion.converged,
    })
}

#[pyclass(frozen, module = "scorequant._core")]
pub struct BinnedLikelihood {
    pub model: BinnedModel,
    /// The log likelihood of a perfect fit.
    #[pyo3(get)]
    peak: f64,
}

#[pymethods]
impl BinnedLikelihood {
    #[new]
    fn new(shared: Matrix, channels: Vec<ChannelArgument>) -> Self {
        let model = BinnedModel {
            parameters: parameters(&shared),
            channels: channels.into_iter().map(Channel::from).collect(),
        };
        let peak = model.peak();
        Self { model, peak }
    }

    fn loss_at(&self, point: Vector) -> PyResult<f64> {
        Ok(self.model.loss_at(point.as_slice()?))
    }

    fn loss(&self, x: Vector) -> PyResult<f64> {
        Ok(self.model.loss(x.as_slice()?))
    }

    fn point<'py>(&self, x: Vector<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(x.py(), self.model.point(x.as_slice()?)))
    }

    fn expand<'py>(&self, x: Vector<'py>) -> PyResult<Record<'py>> {
        let local = self.model.expand(x.as_slice()?, Curvature::Exact);
        Ok(record! { x.py();
            "gradient" => PyArray1::from_vec(x.py(), local.gradient),
            "hessian" => &local.hessian,
        })
    }

    /// For each channel, samples by bins.
    fn yields<'py>(&self, point: Vector<'py>) -> PyResult<Bound<'py, PyAny>> {
        let values = point.as_slice()?;
        let channels = self.model.split(values);
        let yields = Vec::from_iter(channels.map(|(one, own)| one.template_yields(values, own)));
        Vec::from_iter(&yields).into_pyobject(point.py())
    }

    fn fit<'py>(&self, start: Vector<'py>, call: &Bound<'py, PyAny>) -> PyResult<Record<'py>> {
        let (py, model, start) = (call.py(), &self.model, start.as_slice()?);
        let (best, point, spread) = run(py, call, |runtime| {
            let best = Minimiser::new(model, runtime).minimise(&model.parameters, start)?;
            let (point, spread) = (model.point(&best.x), Uncertainties::at(model, &best.x));
            Ok((best, point, spread))
        })?;
        Ok(record! { py;
            "point" => PyArray1::from_vec(py, point),
            "loss" => best.loss,
            "gradient" => PyArray1::from_vec(py, best.gradient),
            "converged" => best.converged,
            "steps" => best.steps,
            "errors" => spread.map(|spread| PyArray1::from_vec(py, spread.errors)),
        })
    }

    /// The standard errors on the Asimov data of `x`.
    fn asimov_errors<'py>(
        &self,
        x: Vector<'py>,
        call: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let x = x.as_slice()?;
        let job = |_: &_| Ok(Uncertainties::at(&self.model.asimov(x), x));
        let unknown = || vec![f64::NAN; x.len()];
        let errors = run(call.py(), call, job)?.map_or_else(unknown, |spread| spread.errors);
        Ok(PyArray1::from_vec(call.py(), errors))
    }

    fn covariance<'py>(
        &self,
        x: Vector<'py>,
        call: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (model, x) = (&self.model, x.as_slice()?);
        let full = run(call.py(), call, |_| {
            Ok(Uncertainties::at(model, x).map(|spread| spread.full_covariance(model, x)))
        })?;
        full.as_ref().into_pyobject(call.py())
    }

    /// The estimate with each entry of a point held at a value in turn; NaN if that fit fails.
    fn refit(
        &self,
        interest: usize,
        x: Vector,
        held: Vec<(usize, f64)>,
        call: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<f64>> {
        let x = x.as_slice()?;
        run(call.py(), call, |runtime| {
            let mut estimates = Vec::new();
            for batch in held.chunks(64) {
                estimates.extend(runtime.map(batch, |&(index, value)| {
                    let model = self.model.holding(index, value);
                    let best = Minimiser::new(&model, runtime).minimise(&model.parameters, x);
                    let best = best.ok().filter(|best| best.converged);
                    best.map_or(f64::NAN, |best| best.x[interest])
                })?);
                runtime.report(estimates.len() as f64 / held.len() as f64);
            }
            Ok(estimates)
        })
    }

    fn sensitivity<'py>(
        &self,
        interest: usize,
        truth: f64,
        heights: [f64; 5],
        call: &Bound<'py, PyAny>,
    ) -> PyResult<Record<'py>> {
        let found = run(call.py(), call, |runtime| {
            Sensitivity::of(&self.model, interest, truth, heights, runtime)
        })?;
        Ok(record! { call.py();
            "sigma" => found.sigma,
            "interval" => found.interval,
            "significance" => found.significance,
            "limits" => found.limits,
            "converged" => found.converged,
        })
    }

    fn cls<'py>(
        &self,
        interest: usize,
        at: f64,
        call: &Bound<'py, PyAny>,
    ) -> PyResult<Record<'py>> {
        let job = |runtime: &_| Exclusion::cls(&self.model, interest, at, runtime);
        exclusion_record(call.py(), &run(call.py(), call, job)?)
    }

    fn limits<'py>(
        &self,
        interest: usize,
        size: f64,
        heights: [f64; 5],
        call: &Bound<'py, PyAny>,
    ) -> PyResult<Record<'py>> {
        let job = |runtime: &_| Exclusion::limits(&self.model, interest, size, heights, runtime);
        exclusion_record(call.py(), &run(call.py(), call, job)?)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<BinnedLikelihood>()
}
