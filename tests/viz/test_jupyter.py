"""Drawings and steppers inside a real JupyterLab, which the tests start on loopback."""

import io
import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from playwright.sync_api import expect

import viz

PATIENCE = 90_000  # ms: JupyterLab is slow to load on a busy machine
KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    folders = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"]
    env = os.environ | {f"{name}_DIR": str(home / name) for name in folders}
    env |= {"IPYTHONDIR": str(home / "ipython"), "PYTHONPATH": os.pathsep.join(sys.path)}
    token = secrets.token_hex()
    options = [
        *["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"],
        f"--IdentityProvider.token={token}",
        # Nothing may reach beyond this machine.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
    try:
        info = home / "JUPYTER_RUNTIME" / f"jpserver-{server.pid}.json"
        deadline = time.monotonic() + PATIENCE / 1000
        while "is running at" not in (home / "log").read_text():
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.2)
        port = json.loads(info.read_text())["port"]

        def visit(page, name, cells):
            nbformat.write(new_notebook(cells=cells, metadata=KERNEL), home / f"{name}.ipynb")
            page.set_default_timeout(PATIENCE)
            page.set_viewport_size({"width": 1400, "height": 2000})
            page.goto(
                f"http://127.0.0.1:{port}/lab/workspaces/{name}/tree/{name}.ipynb?token={token}"
            )
            page.locator(".jp-Notebook .jp-Cell").first.wait_for()

        yield SimpleNamespace(visit=visit)
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):  # it can hang on a kernel that is just starting
            server.wait(10)
        server.kill()
        server.wait()


def command(page, name, **args):
    page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then()", [name, args])


def corner(image):
    """Return the brightness of an image's background, as it is on the screen."""
    return Image.open(io.BytesIO(image.screenshot())).convert("L").getpixel((3, 3))


def test_two_steppers_in_one_notebook(page, lab, neuron, hostile):
    cells = [
        "import viz\nfrom autograd import Value, total\n"
        "w, x, b = Value(0.5), Value(2.0), Value(-0.3)\n"
        "L = ((w * x + b).sigmoid() - 1) ** 2 + 0.1 * w**2\nviz.step(L)",
        f"viz.step(total([Value(1, label=s) for s in {hostile.labels!r}]), quiz=True)",
        "viz.draw(L, wrt=w)",
    ]
    lab.visit(page, "live", [new_code_cell(cell) for cell in cells])
    page.wait_for_function(
        "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    command(page, "notebook:run-all-cells")
    drawing = page.locator(".jp-RenderedHTML > img")
    drawing.wait_for()
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")  # none is needed
    first, second = page.locator(".stepgrad-stepper").all()

    first.get_by_role("button", name="Next step").click()
    for key in "Enter", "Space", "ArrowRight", "ArrowLeft", "ArrowLeft":
        page.keyboard.press(key)
    expect(first.get_by_role("slider")).to_have_value("2")
    expect(second.get_by_role("slider")).to_have_value("0")
    page.keyboard.press("End")
    neuron.L.backward()
    for leaf in neuron.w, neuron.x, neuron.b:
        box = first.locator(".node").filter(has=page.get_by_text(leaf.label, exact=True))
        expect(box.locator(".grad")).to_have_text(f"∇ {leaf.grad:.4g}")

    assert set(hostile.labels) <= set(second.locator(".node .title").all_text_contents())
    assert page.evaluate("window.hacked") is None
    for _ in range(3):
        second.get_by_role("button", name="Next step").click()
    page.keyboard.type("1\n")  # to JupyterLab, 1 would turn the cell into a heading
    expect(second.get_by_role("status")).to_contain_text("Right")
    assert page.locator(".jp-CodeCell").count() == 3

    assert corner(drawing) > 240
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(first.locator(".stepper")).to_have_css(
        "background-color", "rgb(17, 17, 17)", timeout=PATIENCE
    )
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    assert corner(drawing) < 30


def test_an_untrusted_notebook_still_shows_pictures(page, lab, neuron):
    shown = viz.draw(neuron.L), viz.step(neuron.L)
    outputs = [new_output("display_data", {"text/html": x._repr_html_()}) for x in shown]
    lab.visit(page, "untrusted", [new_code_cell("", outputs=outputs)])
    page.get_by_text("trust the notebook").wait_for()
    images = page.locator(".jp-OutputArea img")
    expect(images).to_have_count(2)
    assert all(width > 500 for width in images.evaluate_all("all => all.map(i => i.naturalWidth)"))
    assert len(page.locator(".jp-OutputArea").inner_text()) < 200  # no script spilt as text
