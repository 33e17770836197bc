import numpy as np
from scipy.optimize import approx_fprime

from emulib.testing import check_learner
from emulib_backends.learners import MaternProcess
from emulib_backends.learners.matern_process import _cost


def test_it_keeps_the_contract():
    check_learner(MaternProcess())


def test_far_from_its_rows_it_gives_zero_and_says_so():
    x = np.linspace(-2, 2, 12)[:, None]
    learner, at = MaternProcess().fit(x, 1 + np.sin(x)), np.array([[0.5], [1e3]])
    np.testing.assert_allclose(learner.predict(at)[:, 0], [1 + np.sin(0.5), 0], atol=0.01)
    near, far = learner.std(at)[:, 0]
    assert near < 0.05 < 0.5 < far


def test_the_search_has_the_true_gradient():
    rng = np.random.default_rng(0)
    x, y, logs = rng.normal(size=(20, 3)), rng.normal(size=(20, 4)), np.array([0.1, 1, 2, -2])
    expected = approx_fprime(logs, lambda logs: _cost(logs, x, y)[0])
    np.testing.assert_allclose(_cost(logs, x, y)[1], expected, rtol=1e-4, atol=1e-4)
