"""What holds for the three packages as wholes."""

import ast
import importlib
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

from autograd import Value

ROOT = Path(__file__).parents[1]
PACKAGES = ["autograd", "autograd.testing", "nn", "viz"]
HEAVY = {"matplotlib", "numba", "pygraphviz", "scipy", "sympy"}


@pytest.mark.parametrize(
    ("package", "others"),
    [("autograd.testing", {"nn", "viz"}), ("nn", {"viz"}), ("viz", {"nn"})],
)
def test_an_import_loads_nothing_heavy_and_no_sibling(package, others):
    code = f"import sys, {package}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert package in loaded and (HEAVY | others).isdisjoint(loaded)


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_name_has_a_docstring_and_is_in_the_reference(package):
    module = importlib.import_module(package)
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in module.__all__:
        thing = getattr(module, name)
        assert thing.__doc__, name
        assert f"`{name}`" in reference or f"`{name}(" in reference, name
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            if not key.startswith("_") and (callable(member) or isinstance(member, property)):
                assert inspect.getdoc(getattr(thing, key)), f"{name}.{key}"


def test_no_modules_import_each_other_in_a_circle():
    packages = "autograd", "nn", "viz"
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "autograd.value" in TopologicalSorter(imports).static_order()  # raises on a cycle


def test_only_the_engine_touches_a_values_private_fields():
    private = {name for name in Value.__slots__ if name.startswith("_")}
    engine = {*ROOT.glob("autograd/*.py"), *ROOT.glob("autograd/support/*.py")}
    files = {path for package in PACKAGES for path in (ROOT / package).rglob("*.py")}

    def uses(paths):
        return [
            f"{path.relative_to(ROOT)}:{node.lineno}"
            for path in paths
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.Attribute) and node.attr in private
            if ast.unparse(node.value) != "self"
        ]

    assert uses(engine) and uses(files - engine) == []
