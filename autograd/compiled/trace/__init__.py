"""Stage 1: run the user's function once, and record its graph."""
