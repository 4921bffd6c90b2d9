"""Stage 2: turn the graph and its gradient into a tape of instructions.

simplify.py   finds the weighted sums and the look-ups in tables
bundles.py    groups like nodes, so that a layer is lowered at once and not node by node
forward.py    writes the instructions for each bundle, with builder.py
backward.py   writes those for the gradient, from the ops' own slope rules
tape.py       runs these passes, gives each register its memory, and packs it all into arrays
"""
