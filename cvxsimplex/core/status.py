"""How a solve ended."""

from enum import StrEnum


class Status(StrEnum):
    """The values are CVXPY's strings."""

    OPTIMAL = "optimal"
    INACCURATE = "optimal_inaccurate"
    USER_LIMIT = "user_limit"
    INFEASIBLE = "infeasible"
    NOT_FOUND = "infeasible_inaccurate"
    UNBOUNDED = "unbounded"
    DIVERGED = "unbounded_inaccurate"
    SOLVER_ERROR = "solver_error"
