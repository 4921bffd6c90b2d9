"""What holds for the three packages as wholes."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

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
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    for name in module.__all__:
        thing = getattr(module, name)
        assert thing.__doc__, name
        assert f"`{name}`" in reference or f"`{name}(" in reference, name
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            if not key.startswith("_") and (callable(member) or isinstance(member, property)):
                assert inspect.getdoc(getattr(thing, key)), f"{name}.{key}"
