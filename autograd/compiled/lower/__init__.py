"""Stage 2: turn the graph and its gradient into a tape of instructions."""
