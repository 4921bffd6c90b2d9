"""Stage 1: read the function, the answers and the points at which to compare them."""
