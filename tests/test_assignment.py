"""The folder examples/assignment, copied and run as a teacher would."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples" / "assignment", tmp_path / "assignment")


def grade(folder, *options):
    """Return what pytest prints, and the marks that it writes."""
    command = [sys.executable, "-X", "utf8", "-m", "pytest", "--marks=out.csv", *options]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    with open(folder / "out.csv", encoding="utf-8") as file:
        return done.stdout, {row["question"]: row for row in csv.DictReader(file)}


def test_the_handout_gets_no_marks_and_the_solution_all(folder):
    assert "Marks: 0 of 10" in grade(folder)[0]
    printed, _ = grade(folder, "--submission=solution.py", "--seed=2718")
    assert "Marks: 10 of 10" in printed and "4 passed" in printed


def test_each_question_is_marked_by_itself(folder):
    code = (folder / "solution.py").read_text(encoding="utf-8")
    code = code.replace("dW = x.T", "dW = -x.T").replace("def relu_backward", "def misspelt")
    code = code.replace("batch_norm_backward(dout, cache)", "batch_norm_backward(dout)")
    (folder / "17.py").write_text(code, encoding="utf-8")
    printed, rows = grade(folder, "--submission=17.py")
    marks = {question: row["marks"] for question, row in rows.items()}
    assert marks == {"affine": "1.0", "relu": "0", "batch_norm": "0", "network": "4"}
    assert "sign" in rows["affine"]["feedback"]
    assert "Marks: 5 of 10" in printed and "No verdict" not in printed


def test_a_fault_in_the_teachers_code_gives_no_verdict(folder):
    code = (folder / "layers.py").read_text(encoding="utf-8")
    code = code.replace("return out, (xhat, std, gamma)", "return out")
    (folder / "layers.py").write_text(code, encoding="utf-8")
    printed, rows = grade(folder, "--submission=solution.py")
    assert rows["batch_norm"]["marks"] == "" and "No verdict on: batch_norm" in printed


def test_a_file_that_does_not_run_gets_no_marks(folder):
    (folder / "homework.py").write_text("def affine_backward(dout cache):", encoding="utf-8")
    printed, rows = grade(folder)
    assert "Marks: 0 of 10" in printed and "SyntaxError" in rows["network"]["feedback"]
