"""What people write for themselves with scikit-learn: principal components, and a regressor."""

import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler


def pca_with_processes(x, y, components, restarts=0):
    """A function of new x, with a Matern 5/2 process for each component. x is in the unit cube."""
    pca = PCA(min(components, *y.shape), svd_solver="full")
    matern = kernels.Matern(np.ones(x.shape[1]), (1e-2, 1e3), nu=2.5)
    kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel(1e-2, (1e-10, 10))
    settings = dict(normalize_y=True, n_restarts_optimizer=restarts, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        processes = [
            GaussianProcessRegressor(kernel, **settings).fit(x, weights)
            for weights in pca.fit_transform(y).T
        ]
    return lambda new: pca.inverse_transform(np.column_stack([p.predict(new) for p in processes]))


def pca_with_network(x, y, components):
    """The same, with one network for all the components."""
    pca, scaler = PCA(min(components, *y.shape), svd_solver="full"), StandardScaler()
    weights = pca.fit_transform(y)
    size = weights[:, 0].std()
    network = MLPRegressor(
        hidden_layer_sizes=(64, 64),
        activation="tanh",
        solver="lbfgs",
        max_iter=2000,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        network.fit(scaler.fit_transform(x), weights / size)
    return lambda new: pca.inverse_transform(size * network.predict(scaler.transform(new)))
