"""Make the pictures in docs/images. The screenshot needs Playwright, and chromium on the PATH."""

import random
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import nn
import viz
from autograd import Value, grad

IMAGES = Path(__file__).parent.parent / "docs" / "images"
IMAGES.mkdir(exist_ok=True)

w, x, b = Value(0.5), Value(2.0), Value(-0.3)
z = w * x + b
a = z.sigmoid()
r = 0.1 * w**2
L = (a - 1) ** 2 + r
viz.draw(L, wrt=w).save(IMAGES / "gradient.svg")
viz.draw(grad(L, w)).save(IMAGES / "derivative.svg")

random.seed(0)
model = nn.MLP(3, [4, 4, 1], activation="tanh")
samples = [([2, 3, -1], 1), ([3, -1, 0.5], -1), ([0.5, 1, 1], -1), ([1, 1, -1], 1)]
loss = sum((model(inputs) - target) ** 2 for inputs, target in samples)
viz.draw(loss).save(IMAGES / "folded.svg")

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1100, "height": 700}, device_scale_factor=1.5)
    page.set_content(viz.step(L).html)
    page.get_by_role("slider").fill("16")  # back through the sigmoid
    page.get_by_role("slider").blur()
    page.locator("#stepper").screenshot(path=IMAGES / "stepper.png", animations="disabled")
