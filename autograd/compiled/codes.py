"""The instruction set that lower.py writes and kernel.py runs."""

# Each of these works lane by lane on up to three slots.
ADD, SUB, MUL, DIV, MAX, MIN, WHERE, GATED, GREATER, EQUAL, ABS, SQRT = range(12)
EXP, TANH, SIGMOID = range(12, 15)
LOG, LOG1P, SIN, COS, POW = range(15, 20)  # these call the C library, one lane at a time

SPLAT = 20  # copy a scalar (a parameter or a constant) into every lane
PICK = 21  # choose from a list of slots
ARGMAX = 22  # the place of the largest in a list of slots
DOT = 23  # Σ slot · slot
WEIGHTED = 24  # Σ scalar · slot, for several lists of scalars over one list of slots
CLEAR = 25  # zero the lanes that hold no sample
REDUCE = 26  # Σ slot · slot, also summed over the lanes, into the parameters' gradients

CHUNK = 8  # lanes in one vector: a cache line of float64
WEIGHTED_ROWS = 4  # lists of scalars that WEIGHTED runs together
REDUCE_ROWS, REDUCE_COLUMNS = 3, 4  # the tile of REDUCE: twelve sums fit in AVX2's registers
NOWHERE, CONSECUTIVE = -1, -2  # marks among the parameter indices of a REDUCE tile
