"""emulib inside other programs: Cobaya, CCL, CosmoSIS, code written for CAMB, and a browser.

Each package imports its own framework, so import only the one that you need. At each point, an
adapter takes the same three steps:

1. `points.resolve` translates the framework's parameters, by that framework's table.
2. `coverage.Coverage` finds what answers there: the model, or CAMB outside the model's domain.
3. `grids` and `background` give the tables that the framework wants.
"""
