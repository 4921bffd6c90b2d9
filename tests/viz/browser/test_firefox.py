"""The stepper's main test in Firefox. Playwright drives only its own build, so Selenium does it."""

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import viz
from autograd import steps


@pytest.fixture(scope="module")
def firefox(program):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("ui.prefersReducedMotion", 1)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(1300, 900)
        yield driver


class Person:
    """Clicks, presses and reads in a saved stepper."""

    def __init__(self, driver, stepper, folder):
        stepper.save(folder / "stepper.html")
        driver.get((folder / "stepper.html").as_uri())
        self.driver = driver
        self.root = driver.find_element(By.CLASS_NAME, "stepgrad-stepper").shadow_root

    def all(self, selector):
        return self.root.find_elements(By.CSS_SELECTOR, selector)

    def read(self, selector):
        return [part.get_property("textContent") for part in self.all(selector)]

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def wait_for(self, selector, text):
        WebDriverWait(self.driver, 30).until(lambda _: text in "".join(self.read(selector)))


def test_each_step_shows_what_backward_does(firefox, tmp_path, neuron):
    stepper, taken = viz.step(neuron.L), steps(neuron.L)
    person = Person(firefox, stepper, tmp_path)
    person.all("#stage")[0].click()
    person.press(Keys.HOME, *[Keys.RIGHT] * (len(stepper.frames()) - len(taken) - 1))
    for step in taken:
        person.press(Keys.RIGHT)
        person.wait_for("dd", f"= contribution {step.contribution:.4g}")
        person.wait_for("dd", f"{step.before:.4g} → {step.after:.4g}")
        assert len(person.all(".edge[data-role=active]")) == 1
    neuron.L.backward()
    expected = {f"∇ {leaf.grad:.4g}" for leaf in (neuron.w, neuron.x, neuron.b)}
    assert set(person.read(".leaf .grad")) == expected
    stage, picture = person.all("#stage")[0].rect, person.all("#stage > svg")[0].rect
    assert 0.9 * stage["width"] < picture["width"] <= stage["width"] + 1


def test_an_entry_of_an_array_shows_its_sum(firefox, tmp_path, layer):
    person = Person(firefox, viz.step(layer.L), tmp_path)
    person.press(Keys.END)
    person.wait_for("#sum", "∂L/∂b[")
    cell = person.all(".leaf .grid.grad text")[2]
    ActionChains(firefox).click(cell).perform()
    layer.L.backward()
    person.wait_for("#sum", "∂L/∂W[0,2] =")
    person.wait_for("#sum", f"= {layer.W.grad[0, 2]:.4g}")
    person.press(Keys.DOWN)
    person.wait_for("#sum", f"= {layer.W.grad[1, 2]:.4g}")
