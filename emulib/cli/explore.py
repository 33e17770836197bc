"""`emulib explore`."""

import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

import emulib
from emulib.cli.shell import ModelName, Plugins, load_plugins, say


def explore(
    model: ModelName = "hmcode",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 is any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    plugin: Plugins = None,
) -> None:
    """Move, compare and save a model's curves, in a browser."""
    from emulib.interfaces import explorer

    def ready(address: str) -> None:
        say(f"The explorer is at {address} (Ctrl-C stops it)")
        if browser:
            # Other users can read a browser's command line, so the token goes in a private file.
            redirect = Path(folder, "explorer.html")
            redirect.write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(redirect.as_uri(),), daemon=True).start()

    load_plugins(plugin)
    with tempfile.TemporaryDirectory() as folder:
        explorer.explore(emulib.load(model), port, ready, source=str(model))
