"""A slice of benchmarks/checker.py: random expressions, derived by SymPy, with planted mistakes."""

import runpy
from collections import Counter
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def measure():
    return runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "checker.py")["measure"]


def test_planted_mistakes_are_caught_and_named(measure):
    counts = sum(measure(range(72)).values(), Counter())
    assert counts["caught"] == counts["cases"] == 72
    assert counts["named rightly"] >= 0.95 * 72
    assert counts["false alarms"] == counts["inconclusive"] == 0


def test_other_mistakes_are_caught_and_not_guessed_at(measure):
    counts = measure(range(20), ["unknown"])["unknown"]
    assert counts["caught"] == 20
    assert counts["unknown"] >= 0.95 * 20
