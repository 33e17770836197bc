"""Serves the explorer on this computer, to whoever has its token. Each request holds its view."""

import asyncio
import mimetypes
import secrets
from collections.abc import Callable
from pathlib import Path
from socket import socket
from typing import Any

from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, StaticFileHandler

from emulib.emulator import Emulator
from emulib.errors import DomainError, EmulibError, SettingError
from emulib.interfaces.explorer import address, page
from emulib.interfaces.explorer.changes import changed
from emulib.interfaces.explorer.controls import to_number
from emulib.interfaces.explorer.exports import csv_file
from emulib.interfaces.explorer.models import Models
from emulib.interfaces.explorer.panels import panels
from emulib.interfaces.explorer.picture import picture


def explore(
    model: Emulator,
    port: int = 0,
    ready: Callable[[str], Any] = print,
    *,
    source: str | None = None,
) -> None:
    """Serve a page with a control for each parameter, on 127.0.0.1, until interrupted.

    Its address holds a random token, without which the server gives nothing.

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
    http://127.0.0.1:8000/?token=...
    """
    models = Models(model, source)
    try:
        sockets = bind_sockets(port, "127.0.0.1")
    except OSError as error:
        raise SettingError(
            f"port {port} can't be used ({error.strerror}); choose another, or leave it out"
        ) from None
    asyncio.run(_serve(models, sockets, ready))


class _Guarded(RequestHandler):
    """Needs the token: in the query, or in the cookie that a request with it has left."""

    def prepare(self) -> None:
        token, cookie = self.settings["token"], self.settings["cookie"]
        given = [*self.get_query_arguments("token"), self.get_cookie(cookie) or ""]
        if any(secrets.compare_digest(text.encode(), token.encode()) for text in given):
            self.set_cookie(cookie, token, httponly=True, samesite="Strict")
            self.set_header("Cache-Control", "private, no-cache")
            self.set_header("X-Content-Type-Options", "nosniff")
        else:
            self.set_status(403)
            self.finish({"refusal": "open the address that the explorer printed, with its token"})


class _Files(_Guarded, StaticFileHandler):
    """Gives the page and its scripts."""


class _Views(_Guarded):
    """Gives the view in the argument `address`: changed, as panels, read off, or as a file."""

    def get(self, wanted: str) -> None:
        models = self.settings["models"]
        query, action, name, text = (
            self.get_argument(key, "", strip=False) for key in ("address", "action", "name", "text")
        )
        try:
            view = address.read(query, models)
            match wanted.split("."):
                case ["view"]:
                    self.write(page.contents(changed(view, models, action, name, text), models))
                case ["panels"]:
                    self.write(panels(view))
                case ["readout"]:
                    self.write(page.readout(view, to_number(text)))
                case _ if view.outside:
                    raise DomainError(view.outside)
                case [_, kind]:
                    self.write(csv_file(view) if kind == "csv" else picture(view, kind))
                    self.set_header("Content-Type", mimetypes.types_map[f".{kind}"])
        except EmulibError as error:
            self.set_status(400)
            self.write({"refusal": str(error)})


async def _serve(models: Models, sockets: list[socket], ready: Callable[[str], Any]) -> None:
    port, token = sockets[0].getsockname()[1], secrets.token_hex(24)
    static = {"path": Path(__file__).with_name("static"), "default_filename": "index.html"}
    routes: Any = [
        (r"/(view|panels|readout|emulib\.(?:csv|png|pdf))", _Views),
        (r"/(bokeh\.min\.js)", _Files, {"path": settings.bokehjs_path() / "js"}),
        (r"/(|\w+\.js|\w+\.css)", _Files, static),
    ]
    # Ports share their cookies, so each server's has its own name.
    application = Application(
        models=models, token=token, cookie=f"emulib-{port}", log_function=lambda handler: None
    )
    # Under any other name, a web site that points its own at this computer could reach the server.
    application.add_handlers(r"(127\.0\.0\.1|localhost)$", routes)
    server = HTTPServer(application)
    server.add_sockets(sockets)
    try:
        ready(f"http://127.0.0.1:{port}/?token={token}")
        await asyncio.Event().wait()
    finally:
        server.stop()
