"""The settings that each conic solver is given."""

import copy
from dataclasses import dataclass
from typing import Any, TypeAlias

from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.options import GRACE, Options
from cvxsimplex.solvers.highs import TOLERANCES as HIGHS_TOLERANCES

Settings: TypeAlias = dict[str, Any]  # by the solver's names for them


@dataclass(frozen=True)
class Preset:
    """Settings for one solver.

    Attributes:
        accuracy: About what they give. It tells a descent which gains mean nothing; no bound or
            certificate rests on it.
    """

    accuracy: float
    settings: Settings


def _clarabel(aim: float, accept: float) -> Settings:
    names = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    return dict.fromkeys(names, aim) | {f"reduced_{name}": accept for name in names}


def _first_order(eps: float) -> Settings:
    return {"eps_abs": eps, "eps_rel": eps}


_PRESETS = {
    "CLARABEL": [
        Preset(1e-10, _clarabel(aim=1e-11, accept=1e-8)),
        Preset(1e-7, _clarabel(aim=1e-8, accept=1e-6)),
        Preset(1e-5, _clarabel(aim=1e-6, accept=1e-4)),
    ],
    "SCS": [
        Preset(1e-8, {**_first_order(1e-9), "max_iters": 10_000}),
        Preset(1e-5, _first_order(1e-6)),
    ],
    "OSQP": [
        Preset(1e-8, _first_order(1e-9)),
        Preset(1e-5, {"max_iter": 100_000}),
    ],
    "HIGHS": [
        Preset(1e-9, {**HIGHS_TOLERANCES, "qp_regularization_value": 1e-12}),
        Preset(1e-6, {}),
    ],
    "SCIP": [
        # Under the tighter tolerance it can branch on a cone without end, hence the limit on nodes.
        Preset(1e-7, {"numerics/feastol": 1e-7, "limits/totalnodes": 2000}),
        Preset(1e-6, {}),
    ],
}
_OTHER_SOLVERS = [Preset(1e-8, {})]
_ROUGH_ACCURACY = 1e-5  # what a solver's default tolerances are taken to give

# Where each solver takes its limit in seconds: a keyword, or a key in the dictionary under one.
_TIME_LIMIT_KEYS = {
    "CLARABEL": ["time_limit"],
    "SCS": ["time_limit_secs"],
    "OSQP": ["time_limit"],
    "HIGHS": ["time_limit"],
    "SCIP": ["limits/time"],
    "SCIPY": ["scipy_options", "time_limit"],
    "MOSEK": ["mosek_params", "MSK_DPAR_OPTIMIZER_MAX_TIME"],
    "GUROBI": ["TimeLimit"],
}
_LONGEST_TIME_LIMIT = 1e9  # seconds; some solvers refuse more
_GAP_SHARE = 0.3  # of ours, for an integer solver's gap: its objective lacks our constants
_OSQP_INFEASIBILITY = 1e-8  # by default it calls a problem infeasible that is only nearly so


def presets(name: str) -> list[Preset]:
    """To be tried in turn, the most accurate first."""
    return list(_PRESETS.get(name, _OTHER_SOLVERS))


def rough_preset(solver: SolverChoice) -> Preset:
    """The solver's default tolerances, for DCCP's steps. Their tangents are stored dense."""
    settings = {"input_sparse_dropzeros": True} if solver == "CLARABEL" else {}
    return Preset(_ROUGH_ACCURACY, settings)


def full_settings(name: str, preset: Preset, options: Options) -> Settings:
    """The preset's settings, then the user's over them, and the time that is left."""
    users_settings = copy.deepcopy(dict(options.solver_options))  # CVXPY takes nested ones apart
    settings = preset.settings | _common_settings(name, options.gap or options.tol) | users_settings
    if options.has_deadline and name in _TIME_LIMIT_KEYS:
        _limit_time(settings, _TIME_LIMIT_KEYS[name], options.time_left)
    return settings


def _common_settings(name: str, tol: float) -> Settings:
    """Those that go with every preset of a solver."""
    gap = _GAP_SHARE * tol
    by_solver: dict[str, Settings] = {
        "CLARABEL": {"max_threads": 1},  # its pool of threads would hang a process forked later
        "OSQP": {"eps_prim_inf": _OSQP_INFEASIBILITY, "eps_dual_inf": _OSQP_INFEASIBILITY},
        "HIGHS": {"mip_rel_gap": gap, "mip_abs_gap": 0.0},
        "SCIP": {"limits/gap": gap},
        "SCIPY": {"scipy_options": {"mip_rel_gap": gap}},
    }
    return by_solver.get(name, {})


def _limit_time(settings: Settings, keys: list[str], time_left: float) -> None:
    """In place. A shorter limit that is there already stays."""
    seconds = min(max(time_left, GRACE), _LONGEST_TIME_LIMIT)
    *outer_keys, key = keys
    for outer_key in outer_keys:
        settings = settings.setdefault(outer_key, {})
    settings[key] = min(seconds, settings.get(key, seconds))
