"""Stage 2: work out the right numbers, and mark the answer against them."""
