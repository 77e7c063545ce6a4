"""The definitions, in plain `fractions`, and seeded small problems to try them on."""

import itertools
import math
import random
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

import scorequant as sq

Q = np.array([(-3, 1), (-2, -2), (0, 3), (1, -1), (2, -3), (2, 2)])


def text(labels):
    return "".join(map(str, labels))


def determinant(matrix):
    if len(matrix) == 0:
        return Fraction(1)
    minors = (determinant(np.delete(matrix[1:], j, axis=1)) for j in range(len(matrix)))
    return sum((-1) ** j * matrix[0, j] * minor for j, minor in enumerate(minors))


def inverse(matrix):
    size, whole = len(matrix), determinant(matrix)
    result = np.empty((size, size), dtype=object)
    for i, j in np.ndindex(size, size):
        minor = np.delete(np.delete(matrix, j, axis=0), i, axis=1)
        result[i, j] = (-1) ** (i + j) * determinant(minor) / whole
    return result


def partitions(n_items, n_cells, head=(0,)):
    """Every partition into exactly `n_cells` cells, numbered by first appearance."""
    if len(head) == n_items:
        if max(head) + 1 == n_cells:
            yield head
        return
    for cell in range(min(max(head) + 2, n_cells)):
        yield from partitions(n_items, n_cells, (*head, cell))


@dataclass
class Problem:
    rows: list
    weights: list
    n_bins: int
    interest: tuple | None = None
    prior: list | None = None
    fixed_total: bool = False

    def __post_init__(self):
        exact = np.frompyfunc(Fraction, 1, 1)
        self.scores = exact(np.array(self.rows, dtype=object))
        self.masses = exact(np.array(self.weights, dtype=object))
        if self.fixed_total and self.masses.any():
            self.scores = self.scores - self.masses @ self.scores / self.masses.sum()
        self.dim = self.scores.shape[1]
        zeros = [[0] * self.dim] * self.dim
        self.base = exact(np.array(self.prior or zeros, dtype=object))
        self.wanted = list(self.interest or range(self.dim))

    @property
    def arguments(self):
        options = {"prior": self.prior, "fixed_total": self.fixed_total}
        criterion = (
            sq.ProfiledDOptimality(self.interest, **options)
            if self.interest
            else sq.DOptimality(**options)
        )
        return {"weights": self.weights, "criterion": criterion}

    def cells(self, labels):
        """The weight and mean of each cell that has weight."""
        members = {cell: np.flatnonzero(np.equal(labels, cell)) for cell in sorted(set(labels))}
        return {
            cell: (mass, self.masses[rows] @ self.scores[rows] / mass)
            for cell, rows in members.items()
            if (mass := self.masses[rows].sum())
        }

    def information(self, labels):
        return self.base + sum(w * np.outer(mean, mean) for w, mean in self.cells(labels).values())

    def independent_nuisances(self, matrix):
        kept = []
        for column in (column for column in range(self.dim) if column not in self.wanted):
            if determinant(matrix[np.ix_([*kept, column], [*kept, column])]):
                kept.append(column)
        return kept

    def value(self, labels):
        matrix = self.information(labels)
        kept = self.independent_nuisances(matrix)
        both = kept + self.wanted
        return determinant(matrix[np.ix_(both, both)]) / determinant(matrix[np.ix_(kept, kept)])

    def unbinned_value(self):
        return self.value(range(len(self.rows)))

    def metrics(self, labels):
        """The inverse information, and that less the inverse of the nuisance block."""
        matrix = self.information(labels)
        kept = self.independent_nuisances(matrix)
        embedded = []
        for columns in (kept + self.wanted, kept):
            embedded.append(np.full(matrix.shape, Fraction(0)))
            embedded[-1][np.ix_(columns, columns)] = inverse(matrix[np.ix_(columns, columns)])
        return embedded[0], embedded[0] - embedded[1]

    def groups(self, labels):
        """The identical rows within each cell, if they have weight."""
        groups = {}
        for row, label in enumerate(labels):
            groups.setdefault((label, *self.scores[row]), []).append(row)
        return [rows for rows in groups.values() if self.masses[rows].any()]

    def moves(self, labels):
        groups = self.groups(labels)
        for rows, target in itertools.product(groups, self.cells(labels)):
            source = labels[rows[0]]
            if target != source and sum(labels[other[0]] == source for other in groups) > 1:
                yield rows, source, target

    def ranking(self):
        """Every partition of the distinct rows with its value, best first."""
        groups = self.groups([0] * len(self.rows))
        ranked = []
        for cells in partitions(len(groups), self.n_bins) if groups else ():
            labels = np.zeros(len(self.rows), int)
            for rows, cell in zip(groups, cells, strict=True):
                labels[rows] = cell
            ranked.append((self.value(labels), cells))
        return sorted(ranked, key=lambda entry: (-entry[0], entry[1]))

    def on_distinct_rows(self, labels):
        cells = [labels[rows[0]] for rows in self.groups([0] * len(self.rows))]
        return tuple(list(dict.fromkeys(cells)).index(cell) for cell in cells)


def random_problem(seed, n_rows=(3, 7), wild=True):
    """Small alphabets bring ties, duplicates and singular blocks; `wild` adds extreme scales."""
    rng = random.Random(seed)
    n, dim = rng.randint(*n_rows), rng.choice([1, 2, 2, 2, 3, 3, 4])
    span = rng.choice([1, 1, 2, 5, 100])
    columns = [[rng.randint(-span, span) for _ in range(n)] for _ in range(dim)]
    weights = rng.choice(
        [
            [1] * n,
            [rng.randint(0, 3) for _ in range(n - 1)] + [1],
            [Fraction(rng.randint(1, 9), rng.randint(1, 9)) for _ in range(n)],
            [rng.uniform(0.1, 2) for _ in range(n)],
        ]
    )
    quirk = rng.randrange(12)
    if quirk == 0:
        columns[-1] = [rng.choice([0, 1])] * n
    elif quirk == 1:
        columns[-1] = [2 * x for x in columns[dim // 2 - 1]]
    elif quirk == 2:
        columns = [[rng.gauss(0, 1) for _ in range(n)] for _ in range(dim)]
    elif quirk == 3:
        # Mirrored rows let cells be exactly blind to the last column.
        columns = [column[: (n + 1) // 2] * 2 for column in columns]
        columns[-1][: (n + 1) // 2] = [-x for x in columns[-1][: (n + 1) // 2]]
        columns, weights = [column[:n] for column in columns], [1] * n
    elif quirk == 4 and wild:
        columns[0] = [x + rng.choice([10**9, 10**40]) for x in columns[0][:1]] + columns[0][1:]
    elif quirk == 5 and wild:
        offset = rng.choice([10**9, 10**30])
        columns[0] = [x + offset for x in columns[0]]
    elif quirk == 6 and wild:
        weights[0] = rng.choice([1e13, 1e16, 1e-30, 1e200, 1e-200, Fraction(1, 10**400)])
    elif quirk == 7 and wild:
        step = Fraction(1, rng.choice([10**5, 10**12, 10**25]))
        columns[-1] = [x + step * rng.randint(-3, 3) for x in columns[0]]

    units = [1] * dim
    if wild and rng.random() < 0.3:
        units = [rng.choice([1, 2**30, 10**8, Fraction(1, 10**70), Fraction(3, 7)]) for _ in units]
    prior = None
    if rng.random() < 0.35:
        roots = [[rng.randint(-2, 2) * u for u in units] for _ in range(rng.randint(1, dim))]
        strength = rng.choice([1, Fraction(1, 3), 10**18 if wild else 5])
        prior = [
            [strength * sum(root[i] * root[j] for root in roots) for j in range(dim)]
            for i in range(dim)
        ]
    interest = None
    if dim > 1 and rng.random() < 0.6:
        interest = tuple(rng.sample(range(dim), rng.choice([1, rng.randint(1, dim - 1)])))
        interest = (0,) if quirk in (0, 1, 3) else interest
    rows = [
        list(map(math.prod, zip(row, units, strict=True))) for row in zip(*columns, strict=True)
    ]
    n_bins = min(n, rng.choice([1, 2, 3, 3, 4, dim, dim + 1, dim + 1]))
    return Problem(rows, weights, n_bins, interest, prior, rng.random() < 0.25)
