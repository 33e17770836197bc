"""Regression and classification on plain arrays. Libraries train them; NumPy alone predicts."""

from emulib_backends.learners.gaussian_process import GaussianProcess
from emulib_backends.learners.gradient_boosting import GradientBoosting
from emulib_backends.learners.logistic_regression import LogisticRegression
from emulib_backends.learners.matern_process import MaternProcess
from emulib_backends.learners.nearest_neighbours import NearestNeighbours
from emulib_backends.learners.neural_network import NeuralNetwork
from emulib_backends.learners.polynomial import Polynomial
from emulib_backends.learners.random_forest import RandomForest
from emulib_backends.learners.scikit_learn import ScikitLearn

__all__ = [
    "GaussianProcess",
    "GradientBoosting",
    "LogisticRegression",
    "MaternProcess",
    "NearestNeighbours",
    "NeuralNetwork",
    "Polynomial",
    "RandomForest",
    "ScikitLearn",
]
