"""The course: every notebook runs, and the committed outputs are fit to be read without running."""

import os
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
NAMES = sorted(path.name for path in FOLDER.glob("*.ipynb"))
MACHINE_PATH = re.compile(
    r"(?<![\w.:/])/(home|Users|root|tmp|var|private|usr|opt|mnt|work)/|\b[A-Z]:\\|site-packages"
)

each_notebook = pytest.mark.parametrize("name", NAMES)


def read(name):
    return nbformat.read(FOLDER / name, as_version=4)


def code_cells(notebook, tag=None):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell for cell in cells if tag is None or tag in cell.metadata.get("tags", [])]


def printed(cell):
    return "".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)


def assert_marked(notebook):
    """An exercise must not look passed before it is answered, and its solution must pass."""
    exercises, solutions = code_cells(notebook, "exercise"), code_cells(notebook, "solution")
    assert len(exercises) == len(solutions) > 0
    for cell in exercises:
        assert printed(cell) == "✗ Not answered yet.\n", cell.source
    for cell in solutions:
        assert printed(cell).startswith("✓"), cell.source


def test_the_course_has_eight_notebooks():
    assert [name[:3] for name in NAMES] == [f"0{k}_" for k in range(1, 9)]


@each_notebook
def test_runs_from_top_to_bottom(name, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    before = set(folder.rglob("*"))
    notebook = read(name)

    # The kernel must import this checkout, and plot inline whatever backend other tests chose.
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    env.pop("MPLBACKEND", None)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}})
    client.execute(env=env)

    assert_marked(notebook)
    assert set(folder.rglob("*")) == before
    for cell in code_cells(notebook):
        assert "Warning:" not in printed(cell), cell.source
        if "subprocess.run" in cell.source:  # the pytest lesson: one test passes and one fails
            assert printed(cell).startswith(".F")


@each_notebook
def test_is_committed_with_the_outputs_of_one_clean_run(name):
    notebook = read(name)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert cell.outputs or not re.search(r"^(print\(|viz\.)", cell.source, re.M), cell.source
        for output in cell.outputs:
            assert output.output_type != "error", cell.source
            assert output.get("name") != "stderr", cell.source
    assert_marked(notebook)


@each_notebook
def test_holds_no_path_of_a_machine(name):
    text = (FOLDER / name).read_text(encoding="utf-8")
    without_images = re.sub(r"[A-Za-z0-9+/]{200,}", "", text)  # base64 can spell anything
    assert not MACHINE_PATH.search(without_images)


@each_notebook
def test_is_under_a_megabyte(name):
    assert (FOLDER / name).stat().st_size < 1_000_000


@each_notebook
def test_links_lead_somewhere(name):
    prose = "\n".join(cell.source for cell in read(name).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^):]+)\)", prose)
    assert links
    assert [link for link in links if not (FOLDER / link).exists()] == []
