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
from stream_boost.dashboard.metrics import SnapshotCollector
from stream_boost.dashboard.page import render
from stream_boost.dashboard.view import list_keys, view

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
        revision = f"{instance}-{follower.revision}"
        body = _progress(follower) | {"revision": revision}
        if request.query_params.get("revision") != revision:
            body |= _content(follower, request.query_params.get("key", ""))
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return Response(msgspec.json.encode(body), media_type="application/json", headers=headers)

    async def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    return Starlette(
        routes=[Route("/", home), Route("/state", state), Route("/metrics", metrics)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )


def _progress(follower: Follower) -> dict[str, Any]:
    notices = [f"Cannot read {problem}." for problem in follower.unreadable[:3]]
    if follower.n_skipped:
        notices.append(f"Lines skipped: {follower.n_skipped:,}. Last: {follower.last_skipped}.")
    return {
        "loading": not follower.caught_up,
        "age": follower.written_at and time.time() - follower.written_at,
        # A file's name need not be UTF-8.
        "notices": [notice.encode(errors="replace").decode() for notice in notices],
    }


def _content(follower: Follower, name: str) -> dict[str, Any]:
    history = follower.history
    keys = list_keys(history)
    if not keys:
        return {"keys": [], "view": None}
    return {"keys": keys, "view": view(history.keys.get(name) or history.keys[keys[0][0]])}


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
