"""Loads a submission, and turns each test's outcome into marks by the table in marks.toml."""

import csv
import runpy
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from autograd.testing import DerivativeError

HERE = Path(__file__).parent
MARKS = tomllib.loads((HERE / "marks.toml").read_text(encoding="utf-8"))
rows = {}  # for each question: its marks, what they are out of, and the feedback


def pytest_addoption(parser):
    parser.addoption("--submission", default=HERE / "homework.py", help="the file to grade")
    parser.addoption("--seed", type=int, default=0, help="chooses the points to check at")
    parser.addoption("--marks", help="a CSV file to write the marks to")


def pytest_configure(config):
    if not Path(path := config.getoption("submission")).is_file():
        raise pytest.UsageError(f"there is no file {path}")


@pytest.fixture
def homework(request):
    return SimpleNamespace(**runpy.run_path(str(request.config.getoption("submission"))))


@pytest.fixture
def seed(request):
    return request.config.getoption("seed")


def pytest_runtest_makereport(item, call):
    question = item.name.removeprefix("test_")
    most, error = MARKS["questions"][question], call.excinfo and call.excinfo.value
    if isinstance(error, DerivativeError):
        share = min(MARKS["credit"].get(mistake.kind, 0) for mistake in error.mistakes)
        rows[question] = share * most, most, str(error)
    elif isinstance(error, ValueError) and call.when == "call":  # the check reached no verdict
        rows[question] = None, most, str(error)
    elif error:  # the file does not run, or lacks the function
        rows[question] = 0, most, f"{type(error).__name__}: {error}"
    elif call.when == "call":
        rows[question] = most, most, ""


def pytest_terminal_summary(terminalreporter, config):
    total = sum(marks or 0 for marks, _, _ in rows.values())
    terminalreporter.write_line(f"Marks: {total:g} of {sum(MARKS['questions'].values()):g}")
    if undecided := [question for question, row in rows.items() if row[0] is None]:
        terminalreporter.write_line(f"No verdict on: {', '.join(undecided)}")
    if path := config.getoption("marks"):
        with open(path, "w", newline="", encoding="utf-8") as file:
            table = [(question, *row) for question, row in rows.items()]
            csv.writer(file).writerows([("question", "marks", "out of", "feedback"), *table])
