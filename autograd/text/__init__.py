"""Writing a graph as mathematics."""
