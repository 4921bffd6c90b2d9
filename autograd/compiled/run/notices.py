"""Where word of progress goes."""

import sys
from typing import TextIO


def stream() -> TextIO:
    """Return stderr, or in a notebook stdout, since a notebook paints stderr red."""
    return sys.stdout if "ipykernel" in sys.modules else sys.stderr
