"""The Diggle-Kenward model for repeated measurements with informative dropout."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, log_expit

from .._base.arguments import Floats, Names
from .._base.errors import ScoreQuantError
from ..likelihood.types import Mask
from .data import Table, check_aligned, check_rank, least_squares, read_design, read_outcomes
from .model import Derivatives, Evaluator, SelectionModel, logistic_sweep
from .quadrature import LogisticNormal, chain_hessian

Gaps = Literal["refuse", "drop", "truncate"]


class Dropout(SelectionModel):
    """Multivariate normal visits, with dropout that depends on the value that goes unseen.

    Each visit has its own regression on ``x``, and the covariance is unstructured. A subject who
    was seen at one visit leaves before the next with
    ``logit P = g0 + g_prev * y[previous] + psi * y[current]``. ``psi = 0`` is missing at random.

    The parameters are ``v<visit>:<column of x>``; ``phi_<visit><earlier visit>`` and
    ``ln_sd_<visit>``, which regress each visit's residual on the earlier ones (`covariance` turns
    them into a matrix); and ``g0``, ``g_prev`` and ``psi``.

    Parameters
    ----------
    y
        Subjects by visits, with NaN from the visit at which a subject has left. A data frame's
        columns name the visits.
    x
        One row of regressors for each subject; no intercept is added. By default, only a mean for
        each visit.
    gaps
        What to do with a subject who misses a visit and returns, or is never seen, which the model
        does not describe: ``"refuse"``; ``"drop"`` the subject; or ``"truncate"`` at the gap, as if
        the subject had left.
    """

    title = "Diggle-Kenward dropout model"
    _n_starts = (3, 2, 1)

    def __init__(self, y: Any, x: Any = None, *, gaps: Gaps = "refuse") -> None:
        check_aligned(y, x=x)
        y, labels = read_outcomes(y)
        visits = y.shape[1]
        if visits < 2:
            raise ScoreQuantError("y has one column; give one for each visit, and at least two")
        self.visits: Names = labels or tuple(str(t) for t in range(visits))
        seen, n_gaps = _monotone(~np.isnan(y), gaps)
        kept = seen[:, 0]
        design, x_names = read_design(np.ones(len(y)) if x is None else x, "x", kept)
        x_names = ("Intercept",) if x is None else x_names
        self._x, self._seen, self._y = design[kept], seen[kept], np.where(seen, y, 0.0)[kept]
        self._who, when = np.nonzero(self._seen[:, :-1] & ~self._seen[:, 1:])
        self._when = when + 1
        if not when.size:
            raise ScoreQuantError("y has no dropout to model; mark missed visits with NaN")
        stays = self._seen[:, 1:]
        self._stayed = np.column_stack(
            [np.ones(stays.sum()), self._y[:, :-1][stays], self._y[:, 1:][stays]]
        )
        self._previous = self._y[self._who, when]
        self._lower = np.tril_indices(visits, -1)
        joiner = "" if all(len(label) == 1 for label in self.visits) else "_"
        prefixes = [f"v{label}" if label[:1].isdigit() else label for label in self.visits]
        means = [f"{prefix}:{name}" for prefix in prefixes for name in x_names]
        self._name(
            means,
            [
                f"phi_{self.visits[t]}{joiner}{self.visits[s]}"
                for t, s in zip(*self._lower, strict=True)
            ],
            [f"ln_sd_{label}" for label in self.visits],
            ["g0", "g_prev", "psi"],
        )
        self._beta = slice(0, len(means))
        self._phi, self._sd = slice(len(means), -3 - visits), slice(-3 - visits, -3)
        self._scales = {}
        self.start = self._ignorable_fit(x_names)
        self._sweep = logistic_sweep(
            self.start.size - 1, math.exp(self.start[self._sd][1:].mean()), when.size
        )
        self._facts = (("subjects", f"{kept.sum():,}, of whom {when.size:,} drop out"),)
        if n_gaps:
            self._facts += (
                ("with gaps", f"{n_gaps:,}, {'dropped' if gaps == 'drop' else 'truncated'}"),
            )

    @classmethod
    def from_formula(
        cls, outcome: str, data: Any, *, subject: str, visit: str, gaps: Gaps = "refuse"
    ) -> Self:
        """Build the model from a long data frame, with one row for each subject and visit.

        Parameters
        ----------
        outcome
            Such as ``"change ~ baseline + therapy"``. The terms must be constant within a subject;
            each visit gets its own coefficients. A missed visit has no row, or a null outcome.
        subject, visit
            The columns that identify a row. Visits are taken in rising order, so text labels must
            be a pandas categorical.
        """
        table = Table(data)
        subjects, visits = table.column(subject, "subject"), table.column(visit, "visit")
        if visits.dtype.kind == "O" and visits.dtype.name != "category":
            raise ScoreQuantError(
                f"column {visit!r} is text, which has no order in time; "
                "make it numeric, or a categorical in order"
            )
        (who, ids), (when, labels) = subjects.factorize(sort=True), visits.factorize(sort=True)
        is_wrong = (who < 0) | (when < 0) | table.frame.duplicated([subject, visit]).to_numpy()
        if is_wrong.any():
            raise ScoreQuantError(
                f"row {int(is_wrong.argmax())} of data has a null or repeats a pair of {subject!r} "
                f"and {visit!r}; fix or remove that row"
            )
        response, design = table.response_and_design(outcome, "outcome")
        x = design.groupby(who).first()
        varies = (design.to_numpy() != x.to_numpy()[who]) & design.notna().to_numpy()
        if varies.any():
            row, column = np.argwhere(varies)[0]
            raise ScoreQuantError(
                f"term {design.columns[column]!r} changes within a subject at row {row}; use "
                "subject-level terms only, since each visit has its own coefficients"
            )
        y = np.full((len(ids), len(labels)), np.nan)
        y[who, when] = response.to_numpy()[:, 0]
        _monotone(~np.isnan(y), gaps, [f"{subject} {one}" for one in ids])
        names = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
        return cls(type(design)(y, columns=names), x, gaps=gaps)

    def covariance(self, parameters: Any) -> Floats:
        """The covariance matrix of the visits, from a fit's parameters."""
        p = self._resolved(parameters)[1]
        root = np.linalg.solve(self._filter(p), np.diag(np.exp(p[self._sd])))
        return np.asarray(root @ root.T, dtype=np.float64)

    def _outcome_names(self) -> list[str]:
        return list(self.names[self._beta][-self._x.shape[1] :])

    def _ignorable_fit(self, x_names: Names) -> Floats:
        """With psi = 0 and monotone data, the outcome model is a sequence of regressions."""
        visits, width = self._y.shape[1], self._x.shape[1]
        beta, phi, ln_sd = np.zeros((visits, width)), np.zeros((visits, visits)), np.zeros(visits)
        for t, rows in enumerate(self._seen.T):
            design = np.hstack([self._x[rows], self._y[rows, :t]])
            check_rank(
                design,
                "x with the earlier visits",
                x_names + self.visits[:t],
                f" at visit {self.visits[t]}",
            )
            coefficients, sd = least_squares(design, self._y[rows, t])
            phi[t, :t], ln_sd[t] = coefficients[width:], math.log(sd)
            beta[t] = coefficients[:width] + phi[t] @ beta
        odds = self._who.size / len(self._stayed)
        return np.concatenate([beta.ravel(), phi[self._lower], ln_sd, [math.log(odds), 0.0, 0.0]])

    def _filter(self, p: Floats) -> Floats:
        """The matrix that turns residuals into independent innovations."""
        matrix = np.eye(len(self.visits))
        matrix[self._lower] = -p[self._phi]
        return matrix

    def _is_exact(self) -> bool:
        return False

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        return Evaluator(partial(self._terms, resolution), self._derivatives)

    def _terms(self, resolution: int, p: Floats) -> tuple[float, Any]:
        ln_sd, (g0, g_prev, psi), matrix = p[self._sd], p[-3:], self._filter(p)
        residual = self._y - self._x @ p[self._beta].reshape(len(matrix), -1).T
        innovation = residual @ matrix.T
        u = innovation * np.exp(-ln_sd) * self._seen
        centre = -innovation[self._who, self._when]  # y holds zero there, which leaves the mean
        variance = np.exp(2 * ln_sd[self._when])
        leaving = LogisticNormal(
            g0 + g_prev * self._previous + psi * centre, psi**2 * variance, resolution
        )
        index = self._stayed @ p[-3:]
        density = -0.5 * np.vdot(u, u) - self._seen.sum(axis=0) @ (
            ln_sd + 0.5 * math.log(2 * math.pi)
        )
        value = density + log_expit(-index).sum() + leaving.log.sum()
        return float(value), (matrix, residual, u, centre, variance, leaving, index)

    def _derivatives(self, p: Floats, terms: Any) -> Derivatives:
        matrix, residual, u, centre, variance, leaving, index = terms
        x, who, when, psi = self._x, self._who, self._when, p[-1]
        beta, phi, (later, earlier) = self._beta, self._phi, self._lower
        (visits, width), precision = (len(matrix), x.shape[1]), np.exp(-p[self._sd])
        sds = np.arange(p.size)[self._sd]
        first, second = leaving.derivatives()
        # Everything passes through the conditional means; `pull` is the derivative in each.
        seen_pull = u * precision
        pull = seen_pull.copy()
        pull[who, when] = psi * first[0]
        pulled_x, squares, by_v = pull.T @ x, (u * u).sum(axis=0), first[1] * variance
        by_visit, chance = np.bincount(when, by_v, visits), expit(index)
        gradient = np.concatenate(
            [
                (matrix.T @ pulled_x).ravel(),
                (pull.T @ residual)[self._lower],
                squares - self._seen.sum(axis=0) + 2 * psi**2 * by_visit,
                np.array(
                    [
                        first[0].sum(),
                        first[0] @ self._previous,
                        first[0] @ centre + 2 * psi * by_v.sum(),
                    ]
                )
                - chance @ self._stayed,
            ]
        )

        def hessian() -> Floats:
            whole, mixed = np.zeros((p.size, p.size)), np.zeros((p.size, p.size))
            outcome = slice(0, sds[0])
            means = np.zeros((who.size, sds[0]))
            for t in range(visits):
                # The mean of visit t is linear in x and the earlier residuals, through `expand`.
                basis = np.hstack([x, residual[:, :t]])
                expand = np.zeros((width + t, sds[0]))
                expand[:width, beta] = (np.eye(width)[:, None, :] * matrix[t, :, None]).reshape(
                    width, -1
                )
                expand[width + np.arange(t), beta.stop + np.flatnonzero(later == t)] = 1.0
                gram = (basis.T * self._seen[:, t]) @ basis
                whole[outcome, outcome] -= precision[t] ** 2 * expand.T @ gram @ expand
                mixed[sds[t], outcome] = -2 * seen_pull[:, t] @ basis @ expand
                means[when == t] = basis[who[when == t]] @ expand
            cross = np.zeros((later.size, visits, width))
            cross[np.arange(later.size), earlier] = -pulled_x[later]
            mixed[phi, beta] = cross.reshape(later.size, -1)
            mixed[-1, outcome], mixed[-1, sds] = first[0] @ means, 4 * psi * by_visit
            jacobians = np.zeros((2, who.size, p.size))
            jacobians[0, :, outcome] = psi * means
            jacobians[0, :, -3], jacobians[0, :, -2], jacobians[0, :, -1] = (
                1.0,
                self._previous,
                centre,
            )
            jacobians[1, np.arange(who.size), sds[when]] = 2 * psi**2 * variance
            jacobians[1, :, -1] = 2 * psi * variance
            whole += mixed + mixed.T + chain_hessian(second, jacobians)
            whole[sds, sds] += 4 * psi**2 * by_visit - 2 * squares
            whole[-3:, -3:] -= (self._stayed.T * (chance * (1 - chance))) @ self._stayed
            whole[-1, -1] += 2 * by_v.sum()
            return whole

        return Derivatives(gradient, hessian)


def _monotone(seen: Mask, gaps: str, subjects: list[str] | None = None) -> tuple[Mask, int]:
    """The visits that the model uses, and how many subjects have a gap."""
    if gaps not in ("refuse", "drop", "truncate"):
        raise ScoreQuantError(f"gaps is {gaps!r}; give 'refuse', 'drop' or 'truncate'")
    used = np.logical_and.accumulate(seen, axis=1)
    has_gap = (used != seen).any(axis=1) | ~seen[:, 0]
    if gaps == "refuse" and has_gap.any():
        row = int(has_gap.argmax())
        what = "misses a visit and returns" if seen[row].any() else "is never observed"
        raise ScoreQuantError(
            f"{subjects[row] if subjects else f'row {row} of y'} {what}, and the model describes "
            f"dropout only; remove such subjects ({has_gap.sum()} in all), or pass gaps='drop' or "
            "gaps='truncate'"
        )
    return used & ~has_gap[:, None] if gaps == "drop" else used, int(has_gap.sum())
