"""Stage 1: decide which boxes and arrows a drawing has, and what they say.

spec (what was asked) → partition (which nodes share a box) → numbers → labels → scene
"""
