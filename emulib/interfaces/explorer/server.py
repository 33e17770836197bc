"""Serves the explorer to this computer alone. It keeps no state: each request holds its view."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from socket import socket
from typing import Any

from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, StaticFileHandler

from emulib.emulator import Emulator
from emulib.errors import EmulibError, SettingError
from emulib.interfaces.explorer import address
from emulib.interfaces.explorer.answer import answer
from emulib.interfaces.explorer.changes import changed
from emulib.interfaces.explorer.exports import csv_file
from emulib.interfaces.explorer.offers import Offers
from emulib.interfaces.explorer.panels import panels
from emulib.interfaces.explorer.picture import picture

_LOOPBACK = "127.0.0.1"
_HOSTS = r"(127\.0\.0\.1|localhost)$"
"""Under any other name, a web site that points its own at this computer could read the answers."""
_TYPES = {"csv": "text/csv; charset=utf-8", "png": "image/png", "pdf": "application/pdf"}


def explore(
    model: Emulator,
    port: int = 0,
    ready: Callable[[str], Any] = print,
    *,
    source: str | None = None,
) -> None:
    """Serve a page with a control for each parameter, on 127.0.0.1, until interrupted.

    Parameters
    ----------
    model : Emulator
        A fitted emulator with an output that runs along an axis.
    port : int
        0 is any free one.
    ready : callable
        Called with the page's address, once it can be opened.
    source : str, optional
        The name or path that the model was loaded from, for the page's Python lines.

    Examples
    --------
    >>> explore(emulib.load("hmcode"), port=8000)
    http://127.0.0.1:8000/
    """
    offers = Offers(model, source)
    try:
        sockets = bind_sockets(port, _LOOPBACK)
    except OSError as error:
        raise SettingError(
            f"port {port} can't be used ({error.strerror}); choose another, or leave it out"
        ) from None
    asyncio.run(_serve(offers, sockets, ready))


class _Views(RequestHandler):
    """Gives the view in the argument `address`: changed, as panels, or as a file."""

    def initialize(self, offers: Offers) -> None:
        self.offers = offers

    def get(self, wanted: str) -> None:
        self.set_header("X-Content-Type-Options", "nosniff")
        query, *change = (
            self.get_argument(key, "", strip=False) for key in ("address", "action", "name", "text")
        )
        try:
            view = address.read(query, self.offers)
            if wanted == "view":
                self.write(answer(changed(view, self.offers, *change), self.offers))
            elif wanted == "panels":
                self.write(panels(view))
            else:
                kind, view = wanted.removeprefix("emulib."), view.checked()
                self.write(csv_file(view) if kind == "csv" else picture(view, kind))
                self.set_header("Content-Type", _TYPES[kind])
                self.set_header("Content-Disposition", f"attachment; filename={wanted}")
        except EmulibError as error:
            self.set_status(400)
            self.write({"refusal": str(error)})


class _Files(StaticFileHandler):
    def set_extra_headers(self, path: str) -> None:
        self.set_header("Cache-Control", "no-cache")


async def _serve(offers: Offers, sockets: list[socket], ready: Callable[[str], Any]) -> None:
    page = {"path": Path(__file__).with_name("static"), "default_filename": "index.html"}
    routes: Any = [
        (rf"/(view|panels|emulib\.(?:{'|'.join(_TYPES)}))", _Views, {"offers": offers}),
        (r"/(bokeh\.min\.js)", _Files, {"path": settings.bokehjs_path() / "js"}),
        (r"/(|\w+\.js|\w+\.css)", _Files, page),
    ]
    application = Application(log_function=lambda handler: None)
    application.add_handlers(_HOSTS, routes)
    server = HTTPServer(application)
    server.add_sockets(sockets)
    try:
        ready(f"http://{_LOOPBACK}:{sockets[0].getsockname()[1]}/")
        await asyncio.Event().wait()
    finally:
        server.stop()
