"""Drawings outside Python: in files, in notebooks, and on machines that lack something."""

import io
import os
import site
import subprocess
import sys
from base64 import b64decode

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from nbconvert import LatexExporter
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image

import nn
import viz
from viz.render import layout


def ink(png, size=(60, 20)):
    """Return how dark a picture is, in coarse patches."""
    picture = Image.open(io.BytesIO(png)).convert("RGBA")
    paper = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return 255.0 - np.asarray(paper.convert("L").resize(size, Image.Resampling.BOX)).ravel()


def test_cairosvg_draws_the_svg_and_our_png_shows_the_same(neuron, cairosvg, tmp_path):
    drawing = viz.draw(neuron.L, wrt=neuron.w)
    drawing.save(tmp_path / "g.png")
    theirs, ours = ink(cairosvg.svg2png(drawing.svg)), ink((tmp_path / "g.png").read_bytes())
    assert theirs.mean() > 3 and np.corrcoef(theirs, ours)[0, 1] > 0.9


def test_a_notebook_gets_pictures_and_no_html(neuron, see):
    bundle, _ = DisplayFormatter().format(viz.draw(neuron.L))
    assert set(bundle) == {"text/plain", "image/svg+xml", "image/png", "application/pdf"}
    assert "z = w·x + b" in see(bundle["image/svg+xml"]).titles
    assert "prefers-color-scheme:dark" in bundle["image/svg+xml"]
    assert ink(b64decode(bundle["image/png"])).mean() > 3


def test_a_latex_export_needs_no_inkscape(neuron, monkeypatch):
    bundle, _ = DisplayFormatter().format(viz.draw(neuron.L))
    notebook = new_notebook(cells=[new_code_cell("", outputs=[new_output("display_data", bundle)])])
    monkeypatch.setenv("PATH", "")
    latex, resources = LatexExporter().from_notebook_node(notebook)
    [name] = [name for name in resources["outputs"] if name in latex]
    assert resources["outputs"][name].startswith(b"%PDF")


@pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX limit on a file's size")
def test_a_save_that_fails_midway_leaves_the_old_file_whole(neuron, tmp_path):
    import resource

    drawing, path = viz.draw(neuron.L), tmp_path / "g.svg"
    path.write_text("old")
    assert len(drawing.svg) > 1000
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            drawing.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform != "linux", reason="Fontconfig finds the fonts only on Linux")
def test_without_fonts_a_png_is_refused_and_an_svg_is_not(neuron, tmp_path, monkeypatch):
    (tmp_path / "fonts.conf").write_text("<fontconfig></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    drawing = viz.draw(neuron.L)
    with pytest.raises(RuntimeError, match=r"needs a font.*apt-get install.*fonts-dejavu-core"):
        drawing.save(tmp_path / "g.png")
    assert list(drawing._repr_mimebundle_()) == ["image/svg+xml"]


def test_a_missing_library_is_named_with_the_packages_to_install(tmp_path, monkeypatch):
    message = "libX11.so.6: cannot open shared object file: No such file or directory"
    (tmp_path / "pygraphviz.py").write_text(f"raise ImportError({message!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"libX11\.so\.6.*apt-get install libx11-6"):
        layout.render(["digraph { a }"], "svg")


def test_the_child_finds_packages_that_were_appended_to_the_path(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    [python] = [*tmp_path.glob("bin/python"), *tmp_path.glob("Scripts/python.exe")]
    program = (
        f"import sys; sys.path += {[*sys.path, *site.getsitepackages()]!r}\n"
        "import autograd, viz; print(viz.draw(autograd.Value(1.0)).svg[:4])"
    )
    env = {key: x for key, x in os.environ.items() if key != "PYTHONPATH"}
    assert subprocess.check_output([python, "-c", program], env=env, text=True) == "<svg\n"


def test_a_networks_sloping_numbers_stay_on_their_edges_in_a_png(cairosvg, tmp_path):
    drawing = viz.network(nn.MLP(2, [3, 1]), [1, 2], 1, loss=nn.mse)
    drawing.save(tmp_path / "g.png")
    theirs, ours = ink(cairosvg.svg2png(drawing.svg)), ink((tmp_path / "g.png").read_bytes())
    assert np.corrcoef(theirs, ours)[0, 1] > 0.9
