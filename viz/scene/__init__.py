"""Stage 1: decide which boxes and arrows a drawing has, and what they say."""
