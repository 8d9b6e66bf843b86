"""The live page and `/metrics`. Needs the `dashboard` extra."""

import asyncio
import ipaddress
import os
import secrets
import socket
import sys
import time
from typing import Any

import msgspec
import uvicorn
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from stream_boost.dashboard.follow import Follower
from stream_boost.dashboard.health import health_of_keys, list_keys
from stream_boost.dashboard.metrics import SnapshotCollector
from stream_boost.dashboard.page import render
from stream_boost.dashboard.view import view

POLL_SECONDS = 0.5
LINES_BETWEEN_REQUESTS = 50
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def serve(path: str | os.PathLike[str], host: str = "127.0.0.1", port: int = 8050) -> None:
    """Serve the snapshots in a file, a folder or a glob, as they grow, until interrupted."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        # Another site can point its own name at loopback, and so read us through a browser.
        is_local = ipaddress.ip_address(address).is_loopback
        follower = Follower(path)
        app = create_app(follower, (*LOOPBACK_NAMES, name) if is_local else ("*",))
        print(f"Showing {path} at http://{name}:{port}/", file=sys.stderr, flush=True)
        if not follower.files():
            print("There is no file there yet; waiting for one.", file=sys.stderr)
        if not is_local:
            print("The page has no login: anyone who can reach it can read it.", file=sys.stderr)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
        asyncio.run(_serve_while_reading(server, listener, follower))


def create_app(follower: Follower, hosts: tuple[str, ...] = LOOPBACK_NAMES) -> Starlette:
    """The routes are coroutines: they take turns with the reader, so the history needs no lock."""
    page = render(follower.path.name or str(follower.path))
    registry = CollectorRegistry()
    registry.register(SnapshotCollector(follower))
    instance = secrets.token_hex(4)  # an open page may outlive this server and meet the next

    async def home(request: Request) -> Response:
        return HTMLResponse(page)

    async def state(request: Request) -> Response:
        asked = request.query_params
        body = _state(follower, instance, asked.get("key", ""), asked.get("revision", ""))
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return Response(msgspec.json.encode(body), media_type="application/json", headers=headers)

    async def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    return Starlette(
        routes=[Route("/", home), Route("/state", state), Route("/metrics", metrics)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )


def _state(follower: Follower, instance: str, name: str, known_revision: str) -> dict[str, Any]:
    """What the page polls for. Health changes with the clock, and the rest only with the files."""
    now = time.time()
    keys = health_of_keys(follower.history, now)
    listed = list_keys(keys)
    revision = f"{instance}-{follower.revision}-{hash(tuple(listed))}"
    state = {"revision": revision, "loading": not follower.caught_up, "notices": _notices(follower)}
    if not keys:
        return state | {"keys": [], "view": None, "health": None, "age": None}
    key, health = next((each for each in keys if each.key.name == name), keys[0])
    state |= {"health": health, "age": key.origin and now - key.origin.written_at}
    return state if revision == known_revision else state | {"keys": listed, "view": view(key)}


def _notices(follower: Follower) -> list[str]:
    notices = [f"Cannot read {problem}." for problem in follower.unreadable[:3]]
    if follower.is_gone:
        notices.append(f"{follower.path.name} is gone. This is what it last held.")
    if follower.n_skipped:
        notices.append(f"Lines skipped: {follower.n_skipped:,}. Last: {follower.last_skipped}.")
    # A file's name need not be UTF-8.
    return [notice.encode(errors="replace").decode() for notice in notices]


async def _serve_while_reading(
    server: uvicorn.Server, listener: socket.socket, follower: Follower
) -> None:
    # In one group, a fault in the reader stops the server instead of freezing its figures.
    async with asyncio.TaskGroup() as tasks:
        reader = tasks.create_task(_keep_reading(follower))
        await server.serve([listener])
        reader.cancel()


async def _keep_reading(follower: Follower) -> None:
    while True:
        for count, _ in enumerate(follower.read_new()):
            if count % LINES_BETWEEN_REQUESTS == 0:
                await asyncio.sleep(0)
        await asyncio.sleep(POLL_SECONDS)
