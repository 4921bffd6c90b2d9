"""The instruction set that lower/ writes and kernel.py runs.

An instruction has many results. Unless it says otherwise below, its reads are a column for each
operand, one after another, with an item for each result.
"""

# Lane by lane, on up to three operands. IF_EQUAL gives the third if the first two are equal, or 0.
ADD, SUB, MUL, DIV, MAX, MIN, WHERE, GATED, IF_EQUAL, GREATER, EQUAL, ABS, SQRT = range(13)
EXP, TANH, SIGMOID = range(13, 16)
# These call the C library, one lane at a time.
LOG, LOG1P, EXPM1, SIN, COS, TAN, SINH, COSH, ARCTAN, ERF, POW = range(16, 27)
# On any number of operands. DOT has its left factors first, and PICK its index.
SUM, DOT, LARGEST, ARGMAX, PICK = range(27, 32)

PRESENT = 32  # its operand in the rows that have this time step, and 0 in those that have ended
SPLAT = 33  # a scalar in every lane. The record has one for each result
WEIGHTED = 34  # W·x + b. It reads b and then x, and the record has the scalars of W, row by row
# An entry of a table of scalars, at the row that is read. The record has the table's place, height
# and width, and then a column for each result. SCATTER, its gradient, also reads the upstreams.
GATHER, SCATTER = 35, 36
# The gradient of a matrix of parameters gains upstreams ⊗ slopes, summed over uses and lanes. It
# reads both lists for each use. The record has their lengths, whether threads may share it,
# each use's time step, and the matrix. Both lists and the matrix are padded to whole tiles.
REDUCE = 37

CHUNK = 8  # lanes in one vector: a cache line of float64
REDUCE_ROWS, REDUCE_COLUMNS = 3, 4  # the tile of REDUCE: twelve sums fit in AVX2's registers
NOWHERE = -1  # among the parameters of a REDUCE: a weight that is not trained, or padding
LARGE = 8192  # the weights in an instruction that is worth sharing between threads
ROWS_TOGETHER = 16  # threads split a batch at multiples of this
MOST_LANES = 64  # a bit for each fits in an integer
