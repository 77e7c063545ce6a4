"""statsmodels' models, passed as they are, on the data that it ships."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import scorequant as sq

pytestmark = pytest.mark.filterwarnings("ignore")
SPECTOR = sm.datasets.spector.load_pandas()
X = sm.add_constant(SPECTOR.exog)
NILE = sm.datasets.nile.load_pandas().data.volume
DROP = stats.chi2.ppf(0.95, 1) / 2


@pytest.mark.parametrize("fitted", [False, True])
def test_a_logit_against_refits_with_an_offset(fitted):
    model = sm.Logit(SPECTOR.endog, X)
    own = model.fit(disp=0)
    table = sq.profile_intervals(own if fitted else model)
    assert table.fit.standard_errors == pytest.approx(own.bse.to_numpy(), rel=1e-5)
    assert table.fit.aic == pytest.approx(own.aic)
    for end in table["PSI"]:
        held = sm.Logit(SPECTOR.endog, X.drop(columns="PSI"), offset=end * X.PSI).fit(disp=0)
        assert own.llf - held.llf == pytest.approx(DROP, abs=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        sm.OLS(X.GPA, X[["const", "TUCE"]]),
        sm.GLM(X.TUCE, X[["const", "GPA"]], sm.families.Poisson()),
        sm.NegativeBinomial(NILE, np.ones(100)),
    ],
)
def test_other_models_keep_their_maximum_and_names(model):
    own, fit = model.fit(disp=0), sq.fit_likelihood(model)
    assert fit.names == tuple(own.params.index)
    assert fit.loglik == pytest.approx(own.llf, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (sm.tsa.UnobservedComponents(NILE, "llevel"), "sigma2.level"),
        (sm.tsa.SARIMAX(NILE / 100, order=(1, 0, 1), trend="c"), "ar.L1"),
    ],
)
def test_state_space_models_against_constrained_refits(model, name):
    own, result = model.fit(disp=0), sq.profile_likelihood(model, interest=name, grid=0)
    assert own.llf <= result.loglik < own.llf + 1e-3
    for end in result.interval:
        held = model.fit_constrained({name: end}, disp=0, method="nm", maxiter=2000)
        assert held.llf == pytest.approx(result.threshold, abs=1e-3)


def test_a_likelihood_in_other_parameters_is_refused():
    model = sm.MixedLM(NILE / 100, np.ones(100), groups=np.arange(100) // 10)
    with pytest.raises(sq.ScoreQuantError, match="does not take the parameters"):
        sq.fit_likelihood(model)
