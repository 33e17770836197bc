import contextlib
import shutil
import signal
import socket
import subprocess
import sys

import attrs
import numpy as np
import psutil
import pytest
import xarray as xr
from playwright.sync_api import expect, sync_playwright

import emulib
from emulib.interfaces.explorer.curves import starting_point
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol

COLUMN = "name => Array.from(Bokeh.documents[0].get_model_by_name('curves').data[name])"
MARKUP = "<img src=x onerror=window.ran=1>$$x$$"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@contextlib.contextmanager
def explored(browser, *arguments):
    """The page of a running `emulib explore`, which must stay local and raise no errors."""
    command = [sys.executable, "-m", "emulib", "explore", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(
                word for word in server.stdout.readline().split() if word.startswith("http")
            )
            listening = [
                c.laddr.ip
                for c in psutil.Process(server.pid).net_connections()
                if c.status == "LISTEN"
            ]
            assert listening == ["127.0.0.1"]
            page, fetched, errors = browser.new_page(), [], []
            page.set_default_timeout(60_000)
            page.on("request", lambda request: fetched.append(request.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(address)
            expect(page.get_by_text("Reference:")).to_be_visible()
            yield page
            page.close()
        finally:
            server.terminate()
        assert not server.stderr.read()
    assert not errors
    assert all(url.startswith((address, "data:")) for url in fetched)


def slider(page, name):
    return page.locator(".bk-Slider").filter(
        has=page.get_by_text(f"{name}:").and_(page.locator(".bk-slider-title"))
    )


def drag(page, name, share):
    """Drag a slider to a share of its length, and return the value that it then has."""
    track = slider(page, name).locator(".noUi-base").bounding_box()
    slider(page, name).get_by_role("slider").hover()
    page.mouse.down()
    page.mouse.move(track["x"] + share * track["width"], track["y"], steps=4)
    page.mouse.up()
    return page.evaluate(
        "name => Bokeh.documents[0].get_model_by_name(`slider ${name}`).value", name
    )


def expect_column(page, name, values):
    near = "(y, i) => Math.abs(y - ys[i]) <= 1e-5 * Math.abs(ys[i]) + 1e-12"
    close = f"([name, ys]) => ({COLUMN})(name).every({near})"
    page.wait_for_function(close, arg=[name, list(values)])


def test_the_page_follows_the_sliders_pins_a_reference_and_knows_the_domain(browser):
    model = emulib.load("hmcode")
    k = model.output("power").axes[1].values
    start = starting_point(model) | {"logT_AGN": None, "mass_split": "equal"}
    with explored(browser) as page:
        expect_column(page, "line", first := model.power(k, 0, **start))
        moved, z = (
            start | {"sigma8": 10 ** drag(page, "sigma8", 0.7)},
            10 ** drag(page, "z", 0.1) - 1,
        )
        assert (moved["sigma8"], z) == pytest.approx((1.0, 1.0), abs=0.1)
        expect(slider(page, "z")).to_contain_text(f"{z:.4g}")
        expect_column(page, "line", power := model.power(k, z, **moved))
        expect_column(page, "high", power * (1 + model.power_error(k, z, **moved)))
        expect_column(page, "relative_line", power / first)

        page.get_by_role("button", name="Pin as reference").click()
        expect_column(page, "reference", power)
        expect_column(page, "relative_line", np.ones(len(k)))

        drag(page, "wa", 0.95)
        expect(page.get_by_text("Outside the domain: w0 + wa=")).to_be_visible()
        assert np.isnan(page.evaluate(COLUMN, "line")).all()
        expect(page.get_by_role("button", name="Pin as reference")).to_be_disabled()
        page.get_by_role("button", name="Back to reference").click()
        expect(page.get_by_text("Outside the domain")).to_have_count(0)
        expect_column(page, "line", power)

        page.get_by_role("combobox").first.select_option("power_feedback")
        expect(page.get_by_text("logT_AGN = 7.8")).to_be_visible()
        moved["logT_AGN"] = drag(page, "logT_AGN", 0.9)
        expect_column(page, "line", model.power(k, z, **moved))
        page.get_by_role("combobox").first.select_option("fsigma8")
        expect_column(page, "x", 1 + model.output("fsigma8").axes[0].values)


def fitted(variables):
    rate = np.linspace(1, 2, 12)
    t = np.linspace(0, 5, 30)
    data = xr.Dataset(coords={"rate": ("sample", rate), "t": ("t", t, {"units": MARKUP})})
    return emulib.ReducedBasis(Polynomial()).fit(variables(data), folds=0)


def test_any_emulator_with_an_axis_works_and_its_text_stays_text(browser, tmp_path):
    model = fitted(
        lambda data: data.assign(x=np.cos(data.rate * data.t).assign_attrs(units=MARKUP))
    )
    model.save(path := tmp_path / f"{MARKUP}.nc")
    with explored(browser, path) as page:
        expect(page.get_by_text(MARKUP)).to_be_visible()
        expect(page.get_by_text("error was not measured")).to_be_visible()
        rate = drag(page, "rate", 0.9)
        expect_column(
            page,
            "relative_line",
            model.predict(rate=rate).x.values - model.predict(rate=1.5).x.values,
        )
        assert page.evaluate("window.ran") is None


def test_each_kind_of_parameter_has_its_own_control(browser, tmp_path):
    ranges = {
        "mass": emulib.Log(1e4, 1e8),
        "layers": emulib.Integer(1, 6),
        "wind": emulib.Choice(["off", MARKUP]),
    }
    space = emulib.ParameterSpace(ranges, fixed={"solver": "exact"})
    points, t = Sobol().points(space, 32), np.linspace(0, 1, 10)
    values = np.outer(np.log10(points[:, 0]), t) + points[:, 1:2] + np.outer(points[:, 2], t**2)
    output = emulib.Output("x", [emulib.Axis("t", t)], "1")
    model = emulib.ReducedBasis(Polynomial(1))
    model = model.fit(emulib.Table(space, points, (output,), {"x": values}), folds=0)
    model.save(tmp_path / "kinds.nc")

    with explored(browser, tmp_path / "kinds.nc") as page:
        expect(page.get_by_text("mass = 1e+06, layers = 4, wind = off")).to_be_visible()
        mass, layers = 10 ** drag(page, "mass", 0.25), drag(page, "layers", 0.17)
        assert (mass, layers) == (pytest.approx(1e5, rel=0.1), 2)
        expect(slider(page, "mass")).to_contain_text(f"{float(f'{mass:.4g}'):g}")
        page.get_by_role("combobox").select_option(MARKUP)
        expected = model.predict(mass=mass, layers=2, wind=MARKUP).x.values
        expect_column(page, "line", expected)
        page.get_by_role("button", name="Pin as reference").click()
        expect(page.get_by_text(f"layers = 2, wind = {MARKUP}")).to_be_visible()
        assert page.evaluate("window.ran") is None


def test_the_sliders_start_inside_a_domain_whose_middle_is_cut():
    model = fitted(lambda data: data.assign(x=(data.rate * data.t).assign_attrs(units="1")))
    model.space = attrs.evolve(model.space, constraints=[emulib.Constraint({"rate": 1}, high=1.2)])
    assert 1.1 < starting_point(model)["rate"] <= 1.2


def test_a_model_without_an_axis_is_refused(cli, tmp_path):
    fitted(lambda data: data.assign(x=(data.rate**2).assign_attrs(units="1")).drop_vars("t")).save(
        tmp_path / "number.nc"
    )
    status, _, err = cli("explore", tmp_path / "number.nc", "--no-browser")
    assert status == 1
    assert "nothing to explore" in err


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli(
            "explore", "coyote", "--no-browser", "--port", port := taken.getsockname()[1]
        )
    assert status == 1
    assert f"port {port} can't be used" in err


def test_an_interrupt_stops_the_server_quietly():
    # A test runner in the background may ignore SIGINT, and its children would too.
    code = "import signal, emulib.cli; signal.signal(2, signal.default_int_handler); "
    code += "exit(emulib.cli.main())"
    command = [sys.executable, "-c", code, "explore", "coyote", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert (server.communicate()[1], server.returncode) == ("", 130)
