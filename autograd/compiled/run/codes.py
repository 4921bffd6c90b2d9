"""The instruction set that lower.py writes and kernel.py runs."""

# Each of these works lane by lane on up to three slots.
ADD, SUB, MUL, DIV, MAX, MIN, WHERE, GATED, GREATER, EQUAL, ABS, SQRT = range(12)
EXP, TANH, SIGMOID = range(12, 15)
# These call the C library, one lane at a time.
LOG, LOG1P, EXPM1, SIN, COS, TAN, SINH, COSH, ARCTAN, ERF, POW = range(15, 26)

SPLAT = 26  # copy a scalar (a parameter or a constant) into every lane
PICK = 27  # choose from a list of slots
ARGMAX = 28  # the place of the largest in a list of slots
DOT = 29  # Σ slot · slot
WEIGHTED = 30  # Σ scalar · slot, for several lists of scalars over one list of slots
CLEAR = 31  # zero the lanes that hold no sample
REDUCE = 32  # Σ slot · slot, also summed over the lanes, into the parameters' gradients

CHUNK = 8  # lanes in one vector: a cache line of float64
WEIGHTED_ROWS = 4  # lists of scalars that WEIGHTED runs together
REDUCE_ROWS, REDUCE_COLUMNS = 3, 4  # the tile of REDUCE: twelve sums fit in AVX2's registers
NOWHERE, CONSECUTIVE = -1, -2  # marks among the parameter indices of a REDUCE tile
