"""Serves the page, and over a WebSocket one frame for each that the page asks for."""

import asyncio
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import orjson
from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from fusiond.viewer.frames import Question

DEFAULT_PORT = 5580
HEARTBEAT = 0.25  # s after which a question is answered although nothing is new

_PAGE = Path(__file__).parent / "page"
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port, as a tunnel may change it
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Source(Protocol):
    version: int

    def has_news(self, since: int) -> bool:
        """Whether asking again is worth it, for a page whose last frame was of that `version`."""

    def frame(self, question: Question) -> dict[str, Any]: ...


def listen(port: int | None) -> socket.socket:
    """A socket on loopback. With no port given, the usual one or, if that is taken, any."""
    if port is None:
        with suppress(OSError):
            return listen(DEFAULT_PORT)
    return socket.create_server(("127.0.0.1", port or 0))


@contextmanager
def serving(source: Source, listener: socket.socket) -> Iterator[str]:
    """Serves from a thread of its own until the block is left. Gives the page's address."""
    application = web.Application(middlewares=[_own_page_only])
    application.router.add_get("/", _index)
    application.router.add_get("/frames", partial(_frames, source))
    application.router.add_static("/", _PAGE)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@web.middleware
async def _own_page_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Any site open in the browser can reach loopback: directly, or by pointing its own name at it.
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        raise web.HTTPForbidden(text="The viewer answers only as 127.0.0.1 or localhost.\n")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="The viewer answers only its own page.\n")
    response = await handler(request)
    if not response.prepared:
        response.headers.update(_HEADERS)
    return response


async def _index(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_PAGE / "index.html")


async def _frames(source: Source, request: web.Request) -> web.WebSocketResponse:
    page = web.WebSocketResponse(compress=False, max_msg_size=1024)
    await page.prepare(request)
    version = -1
    with suppress(ConnectionError):
        async for message in page:
            try:
                question = Question.model_validate_json(message.data)
            except ValidationError:
                await page.close(code=WSCloseCode.UNSUPPORTED_DATA)
                break
            deadline = time.monotonic() + HEARTBEAT
            while not source.has_news(version) and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            version = source.version
            await page.send_str(
                orjson.dumps(source.frame(question), option=orjson.OPT_SERIALIZE_NUMPY).decode()
            )
    return page
