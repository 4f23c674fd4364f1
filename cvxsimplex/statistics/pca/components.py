"""Several sparse components, each from the covariance that the earlier ones leave."""

from cvxsimplex.runtime.parallel import progress
from cvxsimplex.solvers.factored.sparse_pca.covariance import Component, Covariance
from cvxsimplex.solvers.factored.sparse_pca.search import ComponentSearch
from cvxsimplex.statistics.pca.size import component_of_chosen_size


def sparse_components(
    S: Covariance, sizes: list[int | None], n_samples: int | None, verbose: bool
) -> list[Component]:
    """One for each limit on the nonzeros; None leaves the size to be chosen.

    Each variance is what the component adds to those before it.
    """
    components: list[Component] = []
    for size in progress(sizes, "components" if verbose else None):
        if components:
            S = S.deflated(components[-1].vector)
        if size is None:
            components.append(component_of_chosen_size(S, n_samples))
        else:
            components.append(ComponentSearch(S).best(size))
    return components
