"""Serves the explorer to this computer alone."""

import asyncio
from collections.abc import Callable
from socket import socket
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.document import Document
from bokeh.server.tornado import BokehTornado
from bokeh.server.util import bind_sockets
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop

from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.interfaces.explorer.curves import plottable
from emulib.interfaces.explorer.page import Page

_LOOPBACK = "127.0.0.1"


def explore(model: Emulator, port: int = 0, ready: Callable[[str], Any] = print) -> None:
    """Serve a page with a control for each parameter, on 127.0.0.1, until interrupted.

    Parameters
    ----------
    model : Emulator
        A fitted emulator with an output that runs along an axis.
    port : int
        0 is any free one.
    ready : callable
        Called with the page's address, once it can be opened.

    Examples
    --------
    >>> explore(emulib.load("hmcode"), port=8000)
    http://127.0.0.1:8000/
    """
    plottable(model)
    try:
        sockets, port = bind_sockets(_LOOPBACK, port)
    except OSError as error:
        raise SettingError(
            f"port {port} can't be used ({error.strerror}); choose another, or leave it out"
        ) from None
    asyncio.run(_serve(model, sockets, port, ready))


async def _serve(
    model: Emulator, sockets: list[socket], port: int, ready: Callable[[str], Any]
) -> None:
    def fill(document: Document) -> None:
        Page(model, document)

    # Whatever the user's own Bokeh settings are, nothing comes from the network.
    settings.resources = "server"
    origins = [f"{host}:{port}" for host in (_LOOPBACK, "localhost")]
    application = BokehTornado(Application(FunctionHandler(fill)), extra_websocket_origins=origins)
    application.initialize(IOLoop.current())
    application.start()
    server = HTTPServer(application)
    server.add_sockets(sockets)
    try:
        ready(f"http://{_LOOPBACK}:{port}/")
        await asyncio.Event().wait()
    finally:
        server.stop()
        application.stop(wait=False)
