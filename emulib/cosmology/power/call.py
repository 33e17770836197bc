"""A request for a spectrum, joined to the names that its cosmology comes in. Only their values are still to come."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.cosmology.power.gradients import Gradient
from emulib.cosmology.power.request import Request
from emulib.cosmology.power.translation import Translation
from emulib.numerics.arrays import Array, RowFunction


class Call:
    """Each method checks a cosmology, and gives arrays shaped `parameters.shape + request.shape`."""

    def __init__(self, request: Request, translation: Translation) -> None:
        self.request, self.translation, self._single = request, translation, translation.single
        self._flat_spectrum: RowFunction | None = None

    def power(self, cosmology: Mapping[str, Any]) -> Array:
        request, single = self.request, self._single
        if (floats := single.values(cosmology)) is None:
            points, shape, values = self._checked(cosmology)
            return (
                request.power(points, values).reshape(shape)
                if math.prod(shape)
                else np.empty(shape)
            )
        if (spectrum := self._flat_spectrum) is None:
            if not math.prod(request.shape):
                return np.empty(request.shape)
            if not request.as_stored:
                return request.converted(single.point(floats), single.h(floats))
            spectrum = self._flat_spectrum = request.point_function
        power = spectrum(single.point(floats))
        return power if len(request.shape) == 1 else power.reshape(request.shape)

    def error(self, cosmology: Mapping[str, Any]) -> Array:
        points, shape, values = self._checked(cosmology)
        return (
            self.request.error(points, values).reshape(shape)
            if math.prod(shape)
            else np.empty(shape)
        )

    def gradient(self, gradient: Gradient, cosmology: Mapping[str, Any]) -> dict[str, Array]:
        points, shape, values = self._checked(cosmology)
        if not math.prod(shape) or not gradient.names:
            return {name: np.empty(shape) for name in gradient.names}
        slopes = gradient(self.request, points, values)
        return {name: slopes[:, i].reshape(shape) for i, name in enumerate(gradient.names)}

    def _checked(
        self, cosmology: Mapping[str, Any]
    ) -> tuple[Array, tuple[int, ...], dict[str, Any]]:
        """The points, the shape of the result, and the values by name."""
        points, shape, values = self.translation.points(cosmology)
        if len(points):
            self.request.check(values)
        return points, shape + self.request.shape, values
