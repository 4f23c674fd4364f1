"""A seeded generator of whole models, each written twice: at unit scale, and as a user might.

Every part is a function of the data `d`, the variable, the total `t` of its set, and for a
constraint a row scale `k`. At t = k = 1 it is the clean form, which plain CVXPY solves reliably.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import cvxpy as cp
import numpy as np

import cvxsimplex as cs

# A kind says which solvers take the part: "linear", "quadratic", "cone" or "exponential".
VECTOR_LOSSES = {
    "squares": ("quadratic", lambda d, x, t: cp.sum_squares((d.X / t) @ x - d.y)),
    "distance": ("quadratic", lambda d, x, t: cp.sum_squares(x - t * d.inside) / t**2),
    "variance": ("quadratic", lambda d, x, t: cp.quad_form(x, d.S / t**2) - (d.c / t / 5) @ x),
    "linear": ("linear", lambda d, x, t: (d.c / t) @ x),
    "trading": (
        "quadratic",
        lambda d, x, t: cp.sum_squares((d.X / t) @ x) + 0.3 / t * cp.norm1(x - t * d.inside),
    ),
    "absolute": ("linear", lambda d, x, t: cp.norm1((d.X / t) @ x - d.y) / 7),
    "deviation": ("linear", lambda d, x, t: cp.norm1((d.X / t / 50) @ x) * 10),
    "worst": ("linear", lambda d, x, t: cp.max(d.y - (d.X / t) @ x)),
    "tail": ("linear", lambda d, x, t: cp.sum_largest(-(d.X / t) @ x, min(2, len(d.y))) / 2),
    "norm": ("cone", lambda d, x, t: cp.norm((d.X / t) @ x - d.y)),
    "huber": ("quadratic", lambda d, x, t: cp.sum(cp.huber((d.X / t) @ x - d.y, 0.2))),
    "logistic": ("exponential", lambda d, x, t: cp.sum(cp.logistic((d.X / t) @ x))),
    "likelihood": ("exponential", lambda d, x, t: -cp.sum(cp.log((np.exp(d.X) / t) @ x))),
    "none": ("linear", lambda d, x, t: cp.Constant(0.0)),
}
MATRIX_LOSSES = {
    "distance": ("cone", lambda d, B, t: cp.sum_squares(B - t * d.H[0]) / t**2),
    "linear": ("cone", lambda d, B, t: real(cp.trace((d.H[0] / t) @ B))),
    "measured": ("cone", lambda d, B, t: cp.sum_squares(measured(d.H / t, B) - d.c[:3] / 3)),
    "absolute": ("cone", lambda d, B, t: cp.norm1(measured(d.H / t, B) - d.c[:3] / 3)),
}
# Each concave penalty, and its gradient at unit scale.
PENALTIES = {
    "neg_l2": (lambda d, x, t: cs.neg_l2(x) / t**2, lambda d, x: -2 * x),
    "logarithm": (
        lambda d, x, t: cp.sum(cp.log(x / t + 0.1)) / 10,
        lambda d, x: 0.1 / (x + 0.1),
    ),
    "form": (lambda d, x, t: -cp.quad_form(x, d.S / t**2), lambda d, x: -2 * d.S @ x),
    "inv_linf": (lambda d, x, t: t * cs.inv_linf(x) / 5, None),
}
# Each gives (left, right, is_equality), where left − right is k times that of the clean form.
VECTOR_CONSTRAINTS = {
    "cap": ("linear", lambda d, x, t, k: (k / t * x, k * 0.45, False)),
    "tight caps": ("linear", lambda d, x, t, k: (k / t * x, k * (1 + d.margin) / x.size, False)),
    "floor": ("linear", lambda d, x, t, k: (k * 0.02, k / t * x[1:], False)),
    "row": ("linear", lambda d, x, t, k: (k * (d.a.mean() + 0.1), (k / t * d.a) @ x, False)),
    "extreme row": (
        "linear",
        lambda d, x, t, k: (k * (d.a.max() - d.margin), (k / t * d.a) @ x, False),
    ),
    "equality": ("linear", lambda d, x, t, k: ((k / t * d.a) @ x, k * d.a @ d.inside, True)),
    "repeated": (
        "linear",
        lambda d, x, t, k: ((k / t * d.repeated) @ x, k * d.repeated @ d.inside, True),
    ),
    "zero row": (
        "linear",
        lambda d, x, t, k: (
            (k / t * np.outer([1, 0], d.a)) @ x,
            k * np.array([0.3, d.margin]),
            False,
        ),
    ),
    "projector": ("linear", lambda d, x, t, k: ((k / t * d.projector) @ x, 0.0, True)),
    "mixed units": (
        "linear",
        lambda d, x, t, k: ((k / t * d.units[:, None] * d.G) @ x, k * d.units * d.h, False),
    ),
    "turnover": ("linear", lambda d, x, t, k: (k / t * cp.norm1(x - t * d.inside), k * 0.4, False)),
    "exposure": ("linear", lambda d, x, t, k: (cp.norm_inf((k / t * d.G) @ x / 2), k * 0.2, False)),
    "drawdown": ("linear", lambda d, x, t, k: (cp.max(-(k / t * d.X) @ x), k * 0.6, False)),
    "length": ("cone", lambda d, x, t, k: (k / t * cp.norm(x), k * 0.6, False)),
    "risk": (
        "cone",
        lambda d, x, t, k: (cp.quad_form(x, k / t**2 * d.S), k * d.inside @ d.S @ d.inside, False),
    ),
    "loose": ("linear", lambda d, x, t, k: (k / t * x[0], k * 1e6, False)),
}
MATRIX_CONSTRAINTS = {
    "entry": ("cone", lambda d, B, t, k: (k / t * real(B[0, 0]), k * (0.5 + d.c[3] / 2), True)),
    "expectation": (
        "cone",
        lambda d, B, t, k: (real(cp.trace((k / t * d.H[1]) @ B)), k * d.c[3] / 3, True),
    ),
    "ceiling": ("cone", lambda d, B, t, k: (k / t * real(B[1, 1]), k * 0.2, False)),
}
SOLVERS = {
    "linear": ["CLARABEL", "SCS", "OSQP", "HIGHS", "SCIPY"],
    "quadratic": ["CLARABEL", "SCS", "OSQP"],
    "cone": ["CLARABEL", "SCS"],
    "exponential": ["CLARABEL", "SCS"],
}
KINDS = list(SOLVERS)


def real(expr):
    return cp.real(expr) if expr.is_complex() else expr


def measured(matrices, B):
    return cp.hstack([real(cp.trace(H @ B)) for H in matrices])


@dataclass
class Model:
    """`discrete` is None, "cardinality", "booleans" or "lots"; `extra` brings another variable."""

    data: SimpleNamespace
    domain: str
    loss: str
    penalty: str | None
    weight: float
    constraints: list[str]
    discrete: str | None
    extra: str | None
    total: float
    unit: float
    row_scales: list[float]
    offset: float
    sign: int
    spelling: int
    has_parameters: bool
    solver: str | None

    @property
    def is_matrix(self):
        return self.domain in ("symmetric", "hermitian")

    def variable(self, **attributes):
        p = self.data.c.size
        return (
            cp.Variable((3, 3), **{self.domain: True})
            if self.is_matrix
            else cp.Variable(p, **attributes)
        )

    def convex_part(self, x, t):
        """The loss and its own constraints, which may bring in a free scalar."""
        loss = (MATRIX_LOSSES if self.is_matrix else VECTOR_LOSSES)[self.loss][1](self.data, x, t)
        s, first = cp.Variable(), real(x[0, 0]) if self.is_matrix else x[0]
        if self.extra == "intercept":
            return loss + cp.square((s + first) / t - 3) + cp.abs(s / t) / 2, []
        if self.extra == "epigraph":
            return s / t, [t * loss <= s]
        if self.extra == "ray":
            return loss - s / t, [s >= first]
        return loss, []

    def rows(self, x, t, scales):
        table = MATRIX_CONSTRAINTS if self.is_matrix else VECTOR_CONSTRAINTS
        return [table[name][1](self.data, x, t, k) for name, k in zip(self.constraints, scales)]

    def as_users_write_it(self):
        """The problem, its variable, its set's constraints, and its rows' constraints."""
        t, by_attribute = self.total, self.spelling == 2 and not self.is_matrix
        x = self.variable(**{"nonneg": True} if by_attribute else {})
        setting = (
            (lambda value: cp.Parameter(value=value, nonneg=True)) if self.has_parameters else float
        )
        objective, others = self.convex_part(x, t)
        if self.penalty:
            objective += setting(self.weight) * PENALTIES[self.penalty][0](self.data, x, t)
        if self.spelling == 0:
            on_set = [(cs.Spectraplex if self.is_matrix else cs.Simplex)(x, setting(t))]
        elif self.is_matrix:
            on_set = [x >> 0, real(cp.trace(x)) == t]
        else:
            on_set = [x >= 0] * (not by_attribute) + [cp.sum(x) == setting(t)]
        rows = [
            a == b if is_equality else a <= b
            for a, b, is_equality in self.rows(x, t, self.row_scales)
        ]
        if self.discrete == "cardinality":
            others.append(cs.Cardinality(x, 2))
        elif self.discrete == "booleans":
            used = cp.Variable(x.size, boolean=True)
            others += [x <= t * used, cp.sum(used) <= 2]
        elif self.discrete == "lots":
            others.append(x[0] == t / 4 * cp.Variable(integer=True))
        sense = cp.Minimize if self.sign > 0 else cp.Maximize
        whole = self.sign * self.unit * (objective + self.offset)
        return cp.Problem(sense(whole), on_set + rows + others), x, on_set, rows


def draw_data(rng, is_complex):
    p, n = rng.integers(4, 6), rng.integers(2, 9)
    X, a, c = rng.standard_normal((n, p)), rng.standard_normal(p), rng.standard_normal(p)
    if rng.random() < 0.2:
        X[:, 1] = X[:, 0]
    inside, G = rng.dirichlet(np.full(p, 2.0)), rng.standard_normal((3, p))
    spanned = np.column_stack([np.eye(p)[0], inside, rng.standard_normal((p, p - 3))])
    turn = np.linalg.qr(rng.standard_normal((p - 1, p - 1)))[0]
    Q = np.linalg.qr(spanned)[0] @ turn  # row 0 of I − QQᵀ is noise
    root = rng.standard_normal((3, 3, 3)) + 1j * is_complex * rng.standard_normal((3, 3, 3))
    H = (root + root.conj().swapaxes(1, 2)) / 4
    return SimpleNamespace(
        X=X,
        y=X @ inside + rng.choice([0.0, 0.01, 0.5]) * rng.standard_normal(n),
        S=X.T @ X / n + rng.choice([0.0, 0.1]) * np.eye(p),
        a=a,
        c=c,
        G=G,
        h=G @ inside + 0.05,
        H=H if is_complex else H.real,
        inside=inside,
        margin=rng.choice([0.0, 1e-6, -1e-6, 1e-3, -1e-3]),
        repeated=np.array([a, 2 * a, np.ones(p), a - 1]),
        projector=np.eye(p) - Q @ Q.T,
        units=rng.permutation([1e-5, 1.0, 1e5]),
    )


def draw(seed):
    rng = np.random.default_rng([seed, 2])

    def pick(choices, chances=None):
        return list(choices)[rng.choice(len(choices), p=chances)]

    def magnitude(exponents):
        return float(10.0 ** pick(exponents) * pick([1.0, 3.7]))

    domain = pick(["simplex", "symmetric", "hermitian"], [0.88, 0.06, 0.06])
    is_matrix = domain != "simplex"
    losses, table = (
        (MATRIX_LOSSES, MATRIX_CONSTRAINTS) if is_matrix else (VECTOR_LOSSES, VECTOR_CONSTRAINTS)
    )
    loss, constraints = pick(losses), [pick(table) for _ in range(rng.integers(0, 3))]
    penalty = pick(["neg_l2"] if is_matrix else PENALTIES) if rng.random() < 0.35 else None
    extra = pick([None, "intercept", "epigraph", "ray"], [0.78, 0.1, 0.08, 0.04])
    kinds = [losses[loss][0], *(table[name][0] for name in constraints)]
    kinds += ["quadratic"] * (extra == "intercept") + ["cone"] * (penalty == "inv_linf")
    kinds += ["cone"] * (extra == "epigraph" and kinds[0] == "quadratic")
    kind, discrete = max(kinds, key=KINDS.index), None
    if not is_matrix and penalty is None and rng.random() < 0.3:
        discrete = pick(
            ["cardinality"] if kind == "exponential" else ["cardinality", "booleans", "lots"]
        )
    named = SOLVERS[kind]
    if discrete in ("booleans", "lots"):
        named = ["HIGHS", "SCIP", "SCIPY"] if kind == "linear" else ["SCIP"]
    return Model(
        data=draw_data(rng, domain == "hermitian"),
        domain=domain,
        loss=loss,
        penalty=penalty,
        weight=pick([0.0, 0.02, 0.5, 5.0], [0.1, 0.3, 0.4, 0.2]),
        constraints=constraints,
        discrete=discrete,
        extra=extra,
        total=magnitude([0, 0, 0, -4, 2, 6]),
        unit=magnitude([0, 0, -9, -4, 4, 9]),
        row_scales=[magnitude([0, 0, -12, -6, 6]) for _ in constraints],
        offset=pick([0.0, 0.0, -3.0, 1e6]),
        sign=pick([1, -1]),
        spelling=pick([0, 1, 2]),
        has_parameters=rng.random() < 0.3,
        solver=pick(named) if rng.random() < 0.3 else None,
    )
