//! The machines that ask for passes: a rule's fit, and the measurement of any bins.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::convert::{Record, SampleArgument, record, rule_record};
use super::passes::{PyFrame, PyPass, PyPassSums};
use super::report::report_record;
use super::run;
use crate::fit::{Binning, Measurement, RuleFit, Settings};
use crate::objective::Floors;
use crate::rule::Rule;
use crate::solvers::soft::Annealing;
use crate::table::{Basis, Model};

type Call<'py> = Bound<'py, PyAny>;

#[pyclass(name = "Measurement")]
struct PyMeasurement(Measurement);

#[pymethods]
impl PyMeasurement {
    /// Without a rule, the bins are the chunks' own labels.
    #[new]
    fn new(frame: &PyFrame, rule: Option<Rule>) -> Self {
        Self(Measurement::new(
            frame.0.clone(),
            rule.map_or(Binning::Labels, Binning::Rule),
        ))
    }

    fn next_pass(&self) -> Option<PyPass> {
        self.0.next_pass().map(PyPass)
    }

    fn absorb(&mut self, sums: &PyPassSums, _call: &Call<'_>) {
        self.0.absorb(&sums.0);
    }

    fn report<'py>(&self, py: Python<'py>, call: &Call<'py>) -> PyResult<Record<'py>> {
        report_record(py, &run(py, call, |_| self.0.report(None))?)
    }
}

#[pyclass(name = "RuleFit")]
struct PyRuleFit(RuleFit);

#[pymethods]
impl PyRuleFit {
    #[new]
    fn new(
        py: Python<'_>,
        frame: &PyFrame,
        settings: Settings,
        earlier: Option<&Self>,
        call: &Call<'_>,
    ) -> PyResult<Self> {
        let earlier = earlier.map(|fit| &fit.0);
        run(py, call, |runtime| {
            RuleFit::new(frame.0.clone(), settings, earlier, runtime)
        })
        .map(Self)
    }

    fn next_pass(&self) -> Option<PyPass> {
        self.0.next_pass().map(PyPass)
    }

    fn absorb(&mut self, py: Python<'_>, sums: &PyPassSums, call: &Call<'_>) -> PyResult<()> {
        run(py, call, |runtime| self.0.absorb(&sums.0, runtime))
    }

    /// The rule or the edges, and how they were chosen.
    fn choice<'py>(&self, py: Python<'py>) -> PyResult<Record<'py>> {
        let fitted = self.0.fitted();
        let candidates = fitted.entries.iter().map(|entry| {
            Ok(record! { py;
                "method" => &entry.method,
                "train_retention" => entry.train_retention,
                "held_out_retention" => entry.held_out_retention,
                "nuisance_to_noise" => entry.nuisance_to_noise,
            })
        });
        let choice = record! { py;
            "method" => &fitted.method,
            "candidates" => candidates.collect::<PyResult<Vec<_>>>()?,
            "hardening_gap" => fitted.hardening_gap,
            "copies" => fitted.copies,
        };
        match fitted.measurement.binning() {
            Binning::Rule(rule) => choice.set_item("rule", rule_record(py, rule)?)?,
            Binning::Edges(edges) => choice.set_item("edges", PyArray1::from_slice(py, edges))?,
            Binning::Labels => {}
        }
        Ok(choice)
    }

    /// The report on the rows of the fit.
    fn report<'py>(&self, py: Python<'py>, call: &Call<'py>) -> PyResult<Record<'py>> {
        report_record(
            py,
            &run(py, call, |_| self.0.fitted().measurement.report(None))?,
        )
    }

    /// The report to expect on new rows, given any further `loss` of log retention and its variance.
    #[pyo3(signature = (call, loss = 0.0, variance = 0.0))]
    fn held_out_report<'py>(
        &self,
        py: Python<'py>,
        call: &Call<'py>,
        loss: f64,
        variance: f64,
    ) -> PyResult<Record<'py>> {
        let fitted = self.0.fitted();
        let optimism = fitted.optimism.and(loss, variance);
        report_record(
            py,
            &run(py, call, |_| fitted.measurement.report(Some(optimism)))?,
        )
    }
}

/// From a `scorequant.binning.settings.Settings`.
impl<'py> FromPyObject<'_, 'py> for Settings {
    type Error = PyErr;

    fn extract(settings: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (floors, soft) = (settings.getattr("floors")?, settings.getattr("soft")?);
        let annealing = || -> PyResult<_> {
            let first: f64 = soft.getattr("temperature")?.extract()?;
            Ok(Annealing {
                first,
                last: first * soft.getattr("temperature_end_ratio")?.extract::<f64>()?,
                max_steps: soft.getattr("max_iter")?.extract()?,
            })
        };
        Ok(Self {
            bins: settings.getattr("n_bins")?.extract()?,
            floors: Floors {
                rows: floors.getattr("rows")?.extract()?,
                total: floors.getattr("total")?.extract()?,
                background: floors.getattr("background")?.extract()?,
                effective_rows: floors.getattr("effective_rows")?.extract()?,
            },
            seed: settings.getattr("seed")?.extract()?,
            starts: settings.getattr("starts")?.extract()?,
            max_scans: settings.getattr("max_scans")?.extract()?,
            soft: (!soft.is_none()).then(annealing).transpose()?,
            along: settings.getattr("along")?.extract()?,
            sampled: settings.getattr("sampled")?.extract()?,
            in_memory: settings.getattr("in_memory")?.extract()?,
        })
    }
}

/// The tilted ceiling on retention, for one parameter of interest and each number of bins.
#[pyfunction]
fn ceilings(
    py: Python<'_>,
    sample: SampleArgument<'_>,
    model: Model,
    bins: Vec<usize>,
    call: &Call<'_>,
) -> PyResult<Vec<f64>> {
    let sample = sample.view()?;
    run(py, call, |runtime| {
        let basis = Basis::of(&sample, &model, runtime)?;
        let table = crate::table::Table::new(&sample, &basis, runtime)?;
        let criterion = crate::objective::Criterion::new(&table, 0.0);
        let ceiling = |&bins: &usize| {
            let found = crate::solvers::slices::tilted(
                &table.rows,
                &criterion,
                bins.min(table.rows.len()),
                runtime,
            )?;
            Ok((crate::partition::rounded_outward(found.ceiling, &basis)
                - basis.unbinned_objective())
            .exp()
            .min(1.0))
        };
        bins.iter().map(ceiling).collect()
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMeasurement>()?;
    module.add_class::<PyRuleFit>()?;
    module.add_function(wrap_pyfunction!(ceilings, module)?)
}
