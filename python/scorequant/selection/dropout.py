"""The Diggle-Kenward model for repeated measurements with informative dropout."""

from __future__ import annotations

import math
import re
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy.special import expit, log_expit

from .._base.arguments import Floats, Names, check_aligned, read_matrix
from .._base.errors import ScoreQuantError
from ..likelihood.types import Mask
from .data import check_rank, find_repeats, least_squares, read_design, read_outcomes
from .formulas import FormulaData, split_formula
from .model import Derivatives, Evaluator, SelectionModel, sampling_columns
from .prediction import Prediction
from .quadrature import LogisticNormal, chain_hessian, log_density
from .sampling import Sampling
from .sweep import logistic_sweep

Gaps = Literal["refuse", "drop", "truncate"]


class Dropout(SelectionModel):
    """Multivariate normal visits, with dropout that depends on the value that goes unseen.

    Each visit has its own regression on ``x``, and the covariance is unstructured. A subject who
    was seen at one visit leaves before the next with
    ``logit P = z @ gamma + g_prev * y[previous] + psi * y[current]``, where ``psi = 0`` is missing
    at random.

    The parameters are ``v<visit>:<column of x>``; ``phi_<visit><earlier visit>`` and
    ``ln_sd_<visit>``, which regress each visit's residual on the earlier ones (`covariance` turns
    them into a matrix); ``mis:<column of z>``, or ``g0`` for a constant alone; ``g_prev``; and
    ``psi``.

    Parameters
    ----------
    y
        Subjects by visits, with NaN from the visit at which a subject has left. A data frame's
        columns name the visits.
    x
        One row of regressors for each subject; no intercept is added. By default, only a mean for
        each visit.
    z
        The regressors of leaving. By default, an intercept for each visit and the columns of ``x``.
        ``z=1`` is Diggle and Kenward's own model, with one constant. Otherwise one row for each
        subject, or for each subject and each visit after the first; no intercept is added.
    gaps
        What to do with a subject who misses a visit and returns, or is never seen, which the model
        does not describe: ``"refuse"``; ``"drop"`` the subject; or ``"truncate"`` at the gap, as if
        the subject had left.
    weights, sampling_weights, clusters, robust
        See `SelectionModel`.
    """

    title = "Diggle-Kenward dropout model"

    def __init__(
        self,
        y: Any,
        x: Any = None,
        z: Any = None,
        *,
        gaps: Gaps = "refuse",
        weights: Any = None,
        sampling_weights: Any = None,
        clusters: Any = None,
        robust: bool = False,
    ) -> None:
        by_row = {"weights": weights, "sampling_weights": sampling_weights, "clusters": clusters}
        check_aligned({"y": y, "x": x, "z": z, **by_row})
        y, labels = read_outcomes(y)
        visits = y.shape[1]
        if visits < 2:
            raise ScoreQuantError("y has one column; give one for each visit, and at least two")
        self.visits: Names = labels or tuple(str(t) for t in range(visits))
        self._sampling = Sampling(len(y), **by_row, robust=robust)
        seen, n_gaps = _monotone(~np.isnan(y), gaps)
        self._kept = kept = seen[:, 0] & (self._sampling.weights > 0)
        design, x_names = read_design(np.ones(len(y)) if x is None else x, "x", kept)
        x_names = ("Intercept",) if x is None else x_names
        self._designs = {"x": (design, x_names)}
        self._x, self._seen, self._y = design[kept], seen[kept], np.where(seen, y, 0.0)[kept]
        self._w = self._sampling.weights[kept]
        at_risk, stays = self._seen[:, :-1], self._seen[:, 1:]
        self._who, when = np.nonzero(at_risk & ~stays)
        self._when = when + 1
        if not when.size:
            raise ScoreQuantError("y has no dropout to model; mark missed visits with NaN")
        prefixes = [f"v{label}" if label[:1].isdigit() else label for label in self.visits]
        if z is None:  # where nobody leaves, a visit's own intercept makes that certain
            at_risk = at_risk & np.isin(np.arange(visits - 1), when)
            z, z_names = _default_hazard(self._x, at_risk, (*prefixes[1:], *x_names))
        else:
            z, z_names = _read_hazard(z, seen[:, :-1] & kept[:, None])
            z = z[kept]
        self._at_risk, self._z = at_risk, np.dstack([z, self._y[:, :-1], self._y[:, 1:]])
        self._stayer = np.nonzero(at_risk & stays)[0]
        self._stayed, self._left = self._z[at_risk & stays], self._z[self._who, when, :-1]
        self._lower = np.tril_indices(visits, -1)
        joiner = "" if all(len(label) == 1 for label in self.visits) else "_"
        means = [f"{prefix}:{name}" for prefix in prefixes for name in x_names]
        pairs = zip(*self._lower, strict=True)
        self._name(
            means,
            [f"phi_{self.visits[t]}{joiner}{self.visits[s]}" for t, s in pairs],
            [f"ln_sd_{label}" for label in self.visits],
            ["g0"] if z_names == ("",) else [f"mis:{name}" for name in z_names],
            ["g_prev", "psi"],
        )
        first = -self._z.shape[2]
        self._beta, self._phi = slice(0, len(means)), slice(len(means), first - visits)
        self._sd, self._mis, self._scales = slice(first - visits, first), slice(first, None), {}
        log_odds = np.full(at_risk.sum(), math.log(when.size / max(len(self._stayed), 1)))
        gamma = least_squares(z[at_risk], log_odds, check=False)[0]
        self.working_start = start = np.concatenate([*self._ignorable_fit(x_names), gamma, [0, 0]])
        spread = math.exp(start[self._sd][1:].mean())
        self._sweep = logistic_sweep(start.size - 1, spread, self._w[self._who].sum())
        self._facts = (("subjects", f"{kept.sum():,}, of whom {when.size:,} drop out"),)
        if n_gaps:
            fate = "dropped" if gaps == "drop" else "truncated"
            self._facts += (("with gaps", f"{n_gaps:,}, {fate}"),)

    @classmethod
    def from_formula(
        cls,
        outcome: str,
        data: Any,
        *,
        subject: str,
        visit: str,
        dropout: str | None = None,
        gaps: Gaps = "refuse",
        **options: Any,
    ) -> Self:
        """Build the model from a long data frame, with one row for each subject and visit.

        Parameters
        ----------
        outcome
            Such as ``"change ~ baseline + therapy"``. The terms must be constant within a subject;
            each visit gets its own coefficients. A missed visit has no row, or a null outcome.
        subject, visit
            The columns that identify a row. Visits are taken in rising order, so text labels must
            be an ordered categorical or an enum.
        dropout
            The terms of ``z``, such as ``"~ C(week) * therapy"`` or, for the classical model,
            ``"~ 1"``. The column ``visit`` is the visit that is missed; all others are read at the
            visit before it.
        options
            The keywords of the class. Weights and clusters can be names of columns.
        """
        table = FormulaData(data)
        options = sampling_columns(table, options)[0]
        who, ids = table.column(subject, "subject").factorize(sort=True)
        when, labels = _order_visits(table.column(visit, "visit"), visit)
        is_wrong = (who < 0) | (when < 0) | table.frame.duplicated([subject, visit]).to_numpy()
        if is_wrong.any():
            raise ScoreQuantError(
                f"row {int(is_wrong.argmax())} of data has a null or repeats a pair of {subject!r} "
                f"and {visit!r}; fix or remove that row"
            )
        left, right = split_formula(outcome, "outcome", True)
        response = table.response(left, "outcome", table.all_rows)
        y = np.full((len(ids), len(labels)), np.nan)
        y[who, when] = response.to_numpy()[:, 0]
        used = _monotone(~np.isnan(y), gaps, [f"{subject} {one}" for one in ids])[0][who, when]
        design, spec = table.design(right, "outcome", "x", used)
        for role in {"weights", "sampling_weights", "clusters"} & options.keys():
            if options[role] is not None:
                column = type(design)({role: np.asarray(options[role])})
                options[role] = _by_subject(column, who, "give one value for each subject")[role]
        x = _by_subject(
            design, who, "each visit has its own coefficients, so use subject-level terms"
        )
        if dropout is not None:
            rows = used & (when < len(labels) - 1)
            table.frame[visit] = labels.take(np.minimum(when + 1, len(labels) - 1))
            terms = split_formula(dropout, "dropout", False)[1]
            z = table.design(terms, "dropout", "z", rows)[0][rows]
            z.index = (who * (len(labels) - 1) + when)[rows]
            options["z"] = z.reindex(range(len(ids) * (len(labels) - 1)))
        names = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
        model = cls(type(design)(y, columns=names), x, gaps=gaps, **options)
        model._formulas = {"x": spec}
        return model

    def covariance(self, parameters: Any) -> Floats:
        """The covariance matrix of the visits, from a fit's parameters."""
        p, _ = self._read_all(parameters, working=False)
        root = np.linalg.solve(self._filter(p), np.diag(np.exp(p[self._sd])))
        return np.asarray(root @ root.T, dtype=np.float64)

    def _outcome_names(self) -> list[str]:
        return list(self.names[self._beta][-self._x.shape[1] :])

    def _ignorable_fit(self, x_names: Names) -> tuple[Floats, Floats, Floats]:
        """With psi = 0 and monotone data, the outcome model is a sequence of regressions."""
        visits, width = self._y.shape[1], self._x.shape[1]
        beta, phi, ln_sd = np.zeros((visits, width)), np.zeros((visits, visits)), np.zeros(visits)
        for t, rows in enumerate(self._seen.T):
            design = np.hstack([self._x[rows], self._y[rows, :t]])
            names, where = x_names + self.visits[:t], f" at visit {self.visits[t]}"
            check_rank(design, "x with the earlier visits", names, where)
            coefficients, sd = least_squares(design, self._y[rows, t], self._w[rows])
            phi[t, :t], ln_sd[t] = coefficients[width:], math.log(sd)
            beta[t] = coefficients[:width] + phi[t] @ beta
        return beta.ravel(), phi[self._lower], ln_sd

    def _filter(self, p: Floats) -> Floats:
        """The matrix that turns residuals into independent innovations."""
        matrix = np.eye(len(self.visits))
        matrix[self._lower] = -p[self._phi]
        return matrix

    def _is_exact(self) -> bool:
        return False

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        return Evaluator(partial(self._terms, resolution), self._derivatives)

    def _row_logliks(self, resolution: int, p: Floats) -> Floats:
        _, _, u, _, _, leaving, index = self._terms(resolution, p)[1]
        rows = np.zeros(self._kept.size)
        rows[self._kept] = (
            ((log_density(u) - p[self._sd]) * self._seen).sum(axis=1)
            + np.bincount(self._stayer, log_expit(-index), len(u))
            + np.bincount(self._who, leaving.log, len(u))
        )
        return rows

    def _predict(self, p: Floats, designs: dict[str, Floats]) -> Prediction:
        x = designs.get("x", self._designs["x"][0])
        mean = x @ p[self._beta].reshape(len(self.visits), -1).T
        chance, observed = np.full((2, *mean.shape), np.nan)
        if not designs:
            centre = self._y - (self._y - mean[self._kept]) @ self._filter(p).T
            variance = np.broadcast_to(np.exp(2 * p[self._sd]), centre.shape)[:, 1:][self._at_risk]
            index = (self._z[..., :-1] @ p[self._mis][:-1] + p[-1] * centre[:, 1:])[self._at_risk]
            staying = LogisticNormal(-index, p[-1] ** 2 * variance, 1)
            stays = np.ones(centre.shape)
            stays[:, 1:][self._at_risk] = np.exp(staying.log)
            centre[:, 1:][self._at_risk] -= p[-1] * variance * staying.derivatives()[0][0]
            is_due = np.column_stack([self._seen[:, 0], self._seen[:, :-1]])
            chance[self._kept], observed[self._kept] = np.where(is_due, [stays, centre], np.nan)
        return Prediction(mean, chance, observed)

    def _terms(self, resolution: int, p: Floats) -> tuple[float, Any]:
        ln_sd, psi, matrix, w = p[self._sd], p[-1], self._filter(p), self._w
        residual = self._y - self._x @ p[self._beta].reshape(len(matrix), -1).T
        innovation = residual @ matrix.T
        u = innovation * np.exp(-ln_sd) * self._seen
        centre = -innovation[self._who, self._when]  # y holds zero there, which leaves the mean
        variance = np.exp(2 * ln_sd[self._when])
        m = self._left @ p[self._mis][:-1] + psi * centre
        leaving = LogisticNormal(m, psi**2 * variance, resolution)
        index = self._stayed @ p[self._mis]
        density = (w @ ((log_density(u) - ln_sd) * self._seen)).sum()
        value = density + w[self._stayer] @ log_expit(-index) + w[self._who] @ leaving.log
        return float(value), (matrix, residual, u, centre, variance, leaving, index)

    def _derivatives(self, p: Floats, terms: Any) -> Derivatives:
        matrix, residual, u, centre, variance, leaving, index = terms
        x, w, who, when, psi = self._x, self._w, self._who, self._when, p[-1]
        beta, phi, mis, (later, earlier) = self._beta, self._phi, self._mis, self._lower
        (visits, width), precision = (len(matrix), x.shape[1]), np.exp(-p[self._sd])
        sds, left = np.arange(p.size)[self._sd], np.column_stack([self._left, centre])
        first, second = (part * w[who] for part in leaving.derivatives())
        # Everything passes through the conditional means; `pull` is the derivative in each.
        seen_pull = u * precision * w[:, None]
        pull = seen_pull.copy()
        pull[who, when] = psi * first[0]
        pulled_x, squares, by_v = pull.T @ x, w @ (u * u), first[1] * variance
        by_visit, chance = np.bincount(when, by_v, visits), expit(index)
        gradient = np.concatenate(
            [
                (matrix.T @ pulled_x).ravel(),
                (pull.T @ residual)[self._lower],
                squares - w @ self._seen + 2 * psi**2 * by_visit,
                first[0] @ left - (w[self._stayer] * chance) @ self._stayed,
            ]
        )
        gradient[-1] += 2 * psi * by_v.sum()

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
                gram = (basis.T * (w * self._seen[:, t])) @ basis
                whole[outcome, outcome] -= precision[t] ** 2 * expand.T @ gram @ expand
                mixed[sds[t], outcome] = -2 * seen_pull[:, t] @ basis @ expand
                means[when == t] = basis[who[when == t]] @ expand
            cross = np.zeros((later.size, visits, width))
            cross[np.arange(later.size), earlier] = -pulled_x[later]
            mixed[phi, beta] = cross.reshape(later.size, -1)
            mixed[-1, outcome], mixed[-1, sds] = first[0] @ means, 4 * psi * by_visit
            jacobians = np.zeros((2, who.size, p.size))
            jacobians[0, :, outcome], jacobians[0, :, mis] = psi * means, left
            jacobians[1, np.arange(who.size), sds[when]] = 2 * psi**2 * variance
            jacobians[1, :, -1] = 2 * psi * variance
            whole += mixed + mixed.T + chain_hessian(second, jacobians)
            whole[sds, sds] += 4 * psi**2 * by_visit - 2 * squares
            bends = w[self._stayer] * chance * (1 - chance)
            whole[mis, mis] -= (self._stayed.T * bends) @ self._stayed
            whole[-1, -1] += 2 * by_v.sum()
            return whole

        return Derivatives(gradient, hessian)


def _default_hazard(x: Floats, at_risk: Mask, names: Names) -> tuple[Floats, Names]:
    """An intercept for each visit, and the columns of ``x`` that those do not explain."""
    subjects, visits = at_risk.shape
    z = np.dstack([np.tile(np.eye(visits), (subjects, 1, 1)), np.repeat(x[:, None], visits, 1)])
    while (is_repeat := find_repeats(z[at_risk])).any():
        k = int(is_repeat.argmax())
        z, names = np.delete(z, k, axis=2), names[:k] + names[k + 1 :]
    return z, names


def _read_hazard(z: Any, at_risk: Mask) -> tuple[Floats, Names]:
    """Subjects by later visits by columns. A constant alone has no name."""
    subjects, visits = at_risk.shape
    z = np.full(subjects, z) if np.isscalar(z) else z
    z = np.reshape(z, (-1, np.shape(z)[2])) if np.ndim(z) == 3 else z
    n_rows = len(read_matrix(z, "z", finite=False)[0])
    if n_rows not in (subjects, at_risk.size):
        raise ScoreQuantError(
            f"z has {n_rows:,} rows; give one for each of {subjects:,} subjects, or one for each "
            f"subject and each of the {visits} visits after the first"
        )
    matrix, names = read_design(z, "z", at_risk[:, 0] if n_rows == subjects else at_risk.ravel())
    matrix = np.broadcast_to(matrix.reshape(subjects, -1, len(names)), (*at_risk.shape, len(names)))
    return matrix, ("",) if (matrix[at_risk] == 1).all() else names


def _order_visits(visits: Any, name: str) -> tuple[Any, Any]:
    """Each row's place in time, and the visits' labels."""
    when, labels = visits.infer_objects().factorize(sort=True)
    texts = [label for label in labels if isinstance(label, str)]
    by_number = sorted(texts, key=lambda text: re.sub(r"\d+", lambda m: m[0].zfill(20), text))
    is_declared = visits.dtype.name == "category" and (
        visits.cat.ordered or texts != sorted(texts) or texts == by_number
    )
    if texts and not is_declared:
        raise ScoreQuantError(
            f"column {name!r} is text, which has no order in time; "
            "make it numeric, an ordered categorical or an enum"
        )
    return when, labels


def _by_subject(frame: Any, who: Any, remedy: str) -> Any:
    """The one value that each subject has in each column."""
    first = frame.groupby(who).first()
    varies = (frame.to_numpy() != first.to_numpy()[who]) & frame.notna().to_numpy()
    if varies.any():
        row, column = np.argwhere(varies)[0]
        raise ScoreQuantError(
            f"{frame.columns[column]!r} changes within a subject at row {row}; {remedy}"
        )
    return first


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
