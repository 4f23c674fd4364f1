import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from references import assert_on_simplex, clarabel

from cvxsimplex.estimators import SimplexRegression

TRUTH = np.r_[0.5, 0.3, 0.2, np.zeros(37)]
robust_losses = pytest.mark.parametrize("loss", ["huber", "absolute_error"])


def contaminated(seed, outlier=10.0, noise=0.05):
    """A tenth of the targets are far too large."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, TRUTH.size))
    return X, X @ TRUTH + noise * rng.standard_normal(100) + outlier * (np.arange(100) < 10)


@robust_losses
@pytest.mark.parametrize("has_intercept", [False, True])
def test_erm_minimises_the_weighted_loss(loss, has_intercept):
    X, y = contaminated(0)
    weights = np.random.default_rng(1).integers(0, 4, 100)
    model = SimplexRegression("erm", loss=loss, fit_intercept=has_intercept).fit(X, y, weights)
    beta, level = cp.Variable(TRUTH.size), cp.Variable()

    def risk(r):
        return weights @ (cp.huber(r, 1.345 * model.sigma_) if loss == "huber" else cp.abs(r))

    expected = clarabel(risk(X @ beta + has_intercept * level - y), [beta >= 0, cp.sum(beta) == 1])
    assert risk(model.predict(X) - y).value == pytest.approx(expected, rel=1e-8)


@robust_losses
@pytest.mark.parametrize("seed", range(4))
def test_outliers_leave_the_support_and_the_noise_level(loss, seed):
    model = SimplexRegression(loss=loss).fit(*contaminated(seed))
    np.testing.assert_allclose(model.coef_, TRUTH, atol=0.03)
    assert model.support_.size <= 5 and 0.035 < model.sigma_ < 0.08


@robust_losses
def test_the_size_of_an_outlier_does_not_matter(loss):
    near, far = (SimplexRegression(loss=loss).fit(*contaminated(5, size)) for size in (10, 1e9))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-6)


@robust_losses
@pytest.mark.parametrize("noise", [0.0, 1e-6])
def test_exact_data_with_outliers_is_recovered(loss, noise):
    X, y = contaminated(6, noise=noise)
    model = SimplexRegression(loss=loss, fit_intercept=True).fit(X, y + 7)
    assert_on_simplex(model.coef_)
    np.testing.assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[TRUTH, 7], atol=1e-5)


@robust_losses
def test_units_offsets_sparse_designs_and_many_targets_give_one_fit(loss):
    X, y = contaminated(7)
    model = SimplexRegression(loss=loss)
    expected = model.fit(X, y).coef_
    np.testing.assert_allclose(model.fit(1e-6 * X, 1e-6 * y).coef_, expected, atol=1e-8)
    np.testing.assert_allclose(model.fit(X + 2000, y + 2000).coef_, expected, atol=1e-8)
    np.testing.assert_allclose(model.fit(sp.csr_array(X), y).coef_, expected, atol=1e-8)
    np.testing.assert_allclose(model.fit(X, np.c_[y, y]).coef_, [expected] * 2, atol=1e-8)


def test_a_limit_on_the_size_holds():
    model = SimplexRegression(max_nonzeros=2, loss="huber").fit(*contaminated(8))
    assert model.support_.tolist() == [0, 1]


def test_an_unknown_loss_is_named():
    with pytest.raises(ValueError, match="loss.*huber"):
        SimplexRegression(loss="hinge").fit(*contaminated(9))


@robust_losses
def test_an_irrelevant_column_in_other_units_gets_no_weight(loss):
    X, y = contaminated(10)
    X[:, -1] *= 1e7
    np.testing.assert_allclose(SimplexRegression(loss=loss).fit(X, y).coef_, TRUTH, atol=0.03)
