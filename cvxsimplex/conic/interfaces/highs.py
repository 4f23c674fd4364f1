"""HiGHS through our interruptible call, with its answer in the form that CVXPY reads."""

from dataclasses import replace

from cvxsimplex.conic.compiled import RawAnswer
from cvxsimplex.conic.cone_program import ConeProgram
from cvxsimplex.conic.settings import Settings
from cvxsimplex.core.options import Options
from cvxsimplex.solvers import highs

_INTEGER_COST_SCALE = 2.0**10  # so that HiGHS's tolerance hides no difference between like costs
_CVXPY_KEYWORDS = ("highs_options", "use_quad_obj")  # which HiGHS does not know
_STOPPED = ("kTimeLimit", "kInterrupt")


def run(program: ConeProgram, settings: Settings, options: Options) -> RawAnswer:
    programme = program.for_highs()
    cost_scale = _INTEGER_COST_SCALE if programme.is_integer.any() else 1.0
    scaled = replace(programme, cost=cost_scale * programme.cost)
    solver = highs.run(scaled, _flattened(settings), options)
    solution = solver.getSolution()
    info = solver.getInfo()
    info.objective_function_value /= cost_scale
    info.mip_dual_bound /= cost_scale
    return {
        "model_status": _status_for_cvxpy(solver.getModelStatus().name, solution.value_valid),
        "solution": solution,
        "info": info,
        "run_time": solver.getRunTime(),
        "dual_ray": highs.dual_ray(solver),
    }


def integer_lower_bound(raw: RawAnswer, program: ConeProgram) -> float:
    return raw["info"].mip_dual_bound + program.offset


def _flattened(settings: Settings) -> Settings:
    merged = {**settings, **settings.get("highs_options", {})}
    return {name: value for name, value in merged.items() if name not in _CVXPY_KEYWORDS}


def _status_for_cvxpy(status: str, has_point: bool) -> str:
    """Our interrupt stands for the time limit, which is a failure if it leaves no point."""
    if status not in _STOPPED:
        return status
    return "kTimeLimit" if has_point else "kNotset"
