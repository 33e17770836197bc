"""Formulas: pure functions of arrays, written once, that are compiled, differentiated and traced.

The contract
------------
A formula works in float64, and each row of its result depends only on that row of its table, on its
axes, and on constants such as a model's weights. What it does depends on the arrays that it gets:

=============  ============================================  ======================================
arrays         give                                          modules
=============  ============================================  ======================================
NumPy's        the values
`Recorded`     a program for the Numba kernels               `recording`, `tape`, `assembly`
`Dual`         exact derivatives, forward or in reverse      `dual`, `reverse`
JAX's tracers  `jit`, `vmap` and `grad`                      `callbacks`, `jax_bridge`, `precision`
=============  ============================================  ======================================

It may use operators, indexing by constants, any ufunc from floats to a float, `np.where`,
`np.linalg.solve`, the functions in `tracer.COMPOSITES`, and `splines`. It may not branch on a
value, convert its arrays, or change them in place. Code that JAX may reach without passing through
a `@formula` takes its functions from `xp`.

A check is a `guard`: NumPy raises there, JAX gives NaN, and a program stops and leaves the message
to NumPy. A term that is often zero goes in `unless_none`, so that a program can skip it.

What `compile` promises
-----------------------
- The result is NumPy's, to within rounding, and so are the errors.
- A process starts on NumPy, and loads the kernels after 0.25 s of calls.
- A formula is recorded once for each set of shapes. All that follows from constants is worked out
  then, so it needs no caches of its own. Axes that come 256 times in a row become constants too.
- A program's first result is compared with NumPy's.
- Whatever goes wrong in recording, loading, running or comparing, the call is made in NumPy. The
  logger "emulib" gives the reason, at level INFO.

On one CPU, JAX calls the same programs back for values and derivatives, with NaN for a guard.
It traces and compiles a formula for other devices, and one that is short or can't be recorded.

The kernels are compiled once, for all models, and Numba keeps them on disk. A new ufunc needs only
its derivative in `dual`, since the kernels call NumPy's own loop for it.
"""
