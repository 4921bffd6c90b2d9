"""The fast path: trace a function on one sample, flatten it into a tape, run that on batches.

trace.py records the graph, lower.py turns it and its gradient into instructions, tape.py packs
those into integer arrays, and kernel.py runs them. program.py ties these together.
"""
