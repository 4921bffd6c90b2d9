"""Running Graphviz, in a child process: in ours it would hold the GIL and ignore Ctrl-C."""

import json
import subprocess
import sys
from base64 import b64decode
from collections.abc import Sequence

_PATIENCE = 30  # seconds for one drawing; the limits on size keep far below it

_CHILD = """
import base64, json, sys
import pygraphviz
for source in json.load(sys.stdin):
    graph = pygraphviz.AGraph().from_string(source)
    print(base64.b64encode(graph.draw(format=sys.argv[1], prog="dot", args=sys.argv[2])).decode())
"""


def render(sources: Sequence[str], kind: str, options: str = "") -> list[bytes]:
    """Lay out each DOT source, and return it as "svg", "png" or "pdf"."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", _CHILD, kind, options],
            input=json.dumps(list(sources)).encode(),
            capture_output=True,
            timeout=_PATIENCE + len(sources),
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"Graphviz found no layout in {_PATIENCE} s. Narrow the drawing with depth= or fold="
        ) from None
    complaints = child.stderr.decode(errors="replace").strip()
    if child.returncode or "Error:" in complaints:  # a bad label is dropped, with no exit code
        raise RuntimeError(f"Graphviz failed to draw: {complaints[-600:]}")
    return [b64decode(line) for line in child.stdout.splitlines()]
