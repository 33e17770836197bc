"""How far the explorer's curve lags behind a slider.

    python benchmarks/explorer.py [MODEL] [--picture FILE.png]

It needs playwright, and chromium on the PATH. The page moves a slider once for each frame,
and notes the time from each move to the first frame after the curve for that value,
or a later one, has come.
"""

import argparse
import shutil
import subprocess
import sys

import numpy as np
from playwright.sync_api import sync_playwright

import emulib
from emulib.interfaces.explorer.models import Models

DRAG = """async slider => {
    const frame = () => new Promise(requestAnimationFrame), moves = [], frames = []
    const curves = Bokeh.documents[0].get_model_by_name("curves")
    curves.properties.data.change.connect(() => {
        const height = curves.data.line[0]
        frame().then(() => frames.push([performance.now(), height]))
    })
    for (let move = 0; move < 90; move++) {
        slider.value -= 2
        slider.dispatchEvent(new Event("input"))
        moves.push([performance.now(), +slider.nextSibling.value])
        await frame()
    }
    await new Promise(done => setTimeout(done, 1000))
    return [moves, frames]
}"""
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
PICTURED = "?show-model=nbody&As=2.1e-9&ref.As=2.1e-9&mnu=0.3"


def lags(model, moves, frames):
    """In ms. The spectrum falls as sigma8 does, so its height tells which move a frame shows."""
    start = Models(model).first.start
    times, heights = np.transpose(frames)
    wanted = model.evaluate("power", **start | {"sigma8": np.transpose(moves)[1]})[:, 0]
    return [
        times[heights <= height * (1 + 1e-7)][0] - time
        for (time, _), height in zip(moves, wanted, strict=True)
    ]


def take_picture(page, path):
    page.goto(page.url.partition("?")[0] + PICTURED)
    page.wait_for_selector("body[aria-busy=false]")
    page.wait_for_timeout(500)
    page.mouse.move(871, 450, steps=2)
    page.wait_for_timeout(500)
    page.screenshot(path=path)


def measure(page, model):
    slider = page.get_by_label("slider sigma8")
    slider.wait_for()
    page.wait_for_timeout(1000)
    moves, frames = slider.evaluate(DRAG)
    median, worst = np.percentile(lags(model, moves, frames), [50, 100])
    frame_time = np.median(np.diff([time for time, _ in moves]))
    print(f"{len(moves)} moves, {len(frames)} curves")
    print(f"lag: median {median:.0f} ms, worst {worst:.0f} ms")
    print(f"the browser drew a frame every {frame_time:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="hmcode")
    parser.add_argument("--picture")
    options = parser.parse_args()
    command = [sys.executable, "-m", "emulib", "explore", options.model, "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            words = server.stdout.readline().split()
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=OFFLINE
            )
            page = browser.new_page(viewport={"width": 1100, "height": 800})
            page.goto(next(word for word in words if word.startswith("http")))
            measure(page, emulib.load(options.model))
            if options.picture:
                take_picture(page, options.picture)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
