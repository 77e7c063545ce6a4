"""Linear algebra of one step: the quadratic programme and positive definite curvature."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..options import OPTIONS
from ..types import Floats, Mask


@cache
def _lapack() -> Any:
    """SciPy is slow to import, and every report imports this module."""
    from scipy.linalg import lapack

    return lapack


class Limits(NamedTuple):
    """What a step ``d`` must satisfy: ``down <= d <= up`` and ``slack + jacobian @ d >= 0``."""

    down: Floats
    up: Floats
    slack: Floats
    jacobian: Floats
    is_equality: Mask


class Step(NamedTuple):
    """A solved step. ``push`` is the slope held back by each bound, positive at an upper one."""

    direction: Floats
    gain: float
    multipliers: Floats
    push: Floats


def cholesky(matrix: Floats) -> Floats | None:
    """The lower Cholesky factor, or None unless the matrix is positive definite."""
    factor, info = _lapack().dpotrf(matrix, lower=True)
    return np.asarray(factor) if info == 0 and math.isfinite(factor[-1, -1]) else None


def whitening(matrix: Floats) -> Floats:
    """Columns ``D`` with ``D.T @ matrix @ D = 1``, for a matrix definite up to rounding."""
    factor, jitter = cholesky(matrix), 1e-14
    while factor is None and jitter < 1:
        factor, jitter = cholesky(matrix + np.diag(jitter * matrix.diagonal())), jitter * 100
    if factor is None:
        return np.diag(1 / np.sqrt(np.abs(matrix.diagonal())))
    return np.asarray(_lapack().dtrtri(factor, lower=True)[0]).T


def solve_step(gradient: Floats, curvature: Floats, limits: Limits) -> Step | None:
    """Maximise ``gradient @ d - d @ curvature @ d / 2`` within the limits; None if they clash.

    In whitened coordinates this is the nearest point of a polyhedron, whose dual is a
    non-negative least-squares problem (Lawson and Hanson's least-distance programming).
    """
    n, m, equal = gradient.size, limits.slack.size, limits.is_equality
    _, direction, failed = _lapack().dposv(curvature, gradient)
    if not (m or failed) and ((direction >= limits.down) & (direction <= limits.up)).all():
        return Step(direction, 0.5 * float(gradient @ direction), limits.slack, np.zeros(n))

    basis = whitening(curvature)
    centre = gradient @ basis
    normals = limits.jacobian @ basis
    if m and (onto := _project(centre, normals[equal], limits.slack[equal])) is not None:
        point, direction = onto[0], basis @ onto[0]
        is_allowed = (direction >= limits.down).all() and (direction <= limits.up).all()
        if is_allowed and ((limits.slack + normals @ point >= 0) | equal).all():
            multipliers = np.zeros(m)
            multipliers[equal] = onto[1]
            return Step(direction, float(point @ (centre - point / 2)), multipliers, np.zeros(n))

    from scipy.optimize import nnls

    rows = np.vstack([basis, -basis, normals, -normals[equal]])
    room = np.concatenate([-limits.down, limits.up, limits.slack, -limits.slack[equal]])
    lengths = np.linalg.norm(rows, axis=1)
    is_broken = not np.isfinite(lengths).all() or np.isnan(room).any()
    if is_broken or (room[lengths == 0] < -OPTIONS.feasible).any():
        return None
    used = np.flatnonzero(np.isfinite(room) & (lengths > 0))
    rows, room = rows[used] / lengths[used, None], room[used] / lengths[used]
    excess = -room - rows @ centre
    duals = np.zeros(lengths.size)
    point = centre
    if not np.isfinite(excess).all():
        return None
    if (worst := excess.max(initial=0.0)) > 0:
        system = np.vstack([rows.T, np.maximum(excess / worst, -1e30)])
        try:
            weights, residual = nnls(system, np.eye(n + 1)[n], maxiter=100 * (used.size + n))
        except RuntimeError:  # it cycles on limits that are all but contradictory
            return None
        if residual < 1e-7:
            return None
        weights *= worst / residual**2
        duals[used] = weights / lengths[used]
        point = centre + weights @ rows
        # The sum above cancels when a limit holds back a long step: land on the limits exactly.
        active = weights > 0
        point += np.linalg.lstsq(rows[active], -room[active] - rows[active] @ point, rcond=1e-12)[0]
    direction = np.clip(basis @ point, limits.down, limits.up)
    push = duals[n : 2 * n] - duals[:n]
    direction = np.where(push > 0, limits.up, np.where(push < 0, limits.down, direction))
    multipliers = duals[2 * n : 2 * n + m]
    multipliers[equal] -= duals[2 * n + m :]
    gain = gradient @ direction - 0.5 * direction @ curvature @ direction
    return Step(direction, float(gain), multipliers, push)


def _project(centre: Floats, normals: Floats, slack: Floats) -> tuple[Floats, Floats] | None:
    """The nearest point on the equalities and their multipliers, unless they nearly coincide."""
    if not slack.size:
        return centre, slack
    gram = normals @ normals.T
    factor = cholesky(gram)
    if factor is None or (factor.diagonal() ** 2 < 1e-6 * gram.diagonal()).any():
        return None
    multipliers = _lapack().dpotrs(factor, -slack - normals @ centre, lower=True)[0]
    point = centre + multipliers @ normals
    remainder = _lapack().dpotrs(factor, -slack - normals @ point, lower=True)[0]  # of cancellation
    return point + remainder @ normals, multipliers


def split_directions(normals: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Orthonormal coordinates in ``basis`` across, and along, the given active limits."""
    rows = normals @ basis
    lengths = np.linalg.norm(rows, axis=1)
    rows = rows[lengths > 0] / lengths[lengths > 0, None]
    if not rows.size:
        return np.empty((len(basis), 0)), np.eye(len(basis))
    _, singular, directions = np.linalg.svd(rows)
    rank = int((singular > 1e-9).sum())
    return directions[:rank].T, directions[rank:].T


def make_definite(information: Floats, basis: Floats, normals: Floats, floor: float) -> Floats:
    """Reflect negative curvature, and raise it to ``floor`` per column of ``basis``.

    Directions along the active limits are treated apart from those across them, so that the
    curvature which decides a constrained maximum is left as it is.
    """
    scaled = basis.T @ information @ basis
    if cholesky(scaled - floor * np.eye(len(scaled))) is not None:
        return information
    inverse = np.linalg.inv(basis)
    definite = np.zeros_like(information)
    for part in split_directions(normals, basis):
        values, vectors = np.linalg.eigh(part.T @ scaled @ part)
        rows = (part @ vectors).T @ inverse
        definite += rows.T @ (np.maximum(np.abs(values), floor)[:, None] * rows)
    return definite


def update_curvature(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update for a fall ``change`` of the gradient, with Powell's damping."""
    expected = curvature @ step
    modelled, seen = step @ expected, step @ change
    if not (modelled > 0 and np.isfinite(seen)):
        return curvature
    if seen < (least := OPTIONS.damping * modelled):
        share = (modelled - least) / (modelled - seen)
        change, seen = share * change + (1 - share) * expected, least
    updated: Floats = curvature + np.outer(change, change / seen)
    updated -= np.outer(expected, expected / modelled)
    return updated if cholesky(updated) is not None else curvature
