"""Stage 2: lay a scene out with Graphviz, as SVG."""
