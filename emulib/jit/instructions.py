"""The instructions of a recorded formula: what `recording` writes and `kernels` carries out.

An instruction is a row of integers. It applies one kernel at each place of an outer loop of two
levels. Its result and its two operands each lie at an offset into one of five areas of memory, and
have a stride for each level and one within the kernel. All are counted in float64 numbers.
"""

# The columns of an instruction.
KERNEL, OUTER, MIDDLE, LENGTH, TABLE = range(5)
RESULT, FIRST, SECOND = 5, 10, 15
WIDTH = 20

# The columns of an operand, from its own first.
AREA, OFFSET, OUTER_STRIDE, MIDDLE_STRIDE, STRIDE = range(5)

# The areas. A constant's offset is its whole address.
CONSTANTS, WORKSPACE, AXES, ROWS, RESULTS = range(5)

# The kernels that work element by element, and then the others. EXP_PLUS is exp(a) + b, and
# UFUNC calls one of NumPy's own loops.
EXP_PLUS, ADD, MULTIPLY, SUBTRACT, DIVIDE, MAXIMUM, MINIMUM, LESS = range(8)
LESS_EQUAL, LOG, KEEP, DROP, REQUIRE, COPY, UFUNC, GATHER, SCATTER = range(8, 17)
VECTOR_PRODUCT, MATRIX_PRODUCT, PANELS, SOLVE, PIECEWISE, LEAF_SUMS, SKIP_IF_ZERO = range(17, 24)

SINGLE, ARITHMETIC = 32, (ADD, MULTIPLY, SUBTRACT, DIVIDE, COPY)
"""The first is added to one of these kernels where it works on single numbers."""

POINTS_AT_ONCE = 128
"""A spline's weights are worked out for so many points, which then serve every row."""

PANEL = 24
"""A matrix of constants is cut into panels of so many columns, which fill vector registers."""

# The first row is a header, with these columns. `COUNT_ONCE` instructions serve all the blocks.
COUNT, COUNT_ONCE, WORKSPACE_SIZE, SCRATCH_SIZE, ROWS_PER_BLOCK, RESULT_PER_BLOCK = range(6)
