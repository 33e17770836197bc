"""How wrong a model is: held-out runs, error bars and the card. `fitting` is the place to start.

A *target* is an output's values, or their logarithm if it has `log`. A *spread* is an emulator's
own uncertainty at a point, up to a factor. A *pull* is a residual over its error bar.
"""
