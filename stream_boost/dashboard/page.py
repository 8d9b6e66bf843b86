"""The one HTML page, with its styles, scripts and chart library inside it."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
from plotly.offline import get_plotlyjs

_SCRIPTS = (
    *("text.js", "tooltips.js", "charts.js"),  # what the parts share
    *(
        "health.js",
        "tiles.js",
        "performance.js",
        "catches.js",
        "alarms.js",
        "drift.js",
        "detail.js",
    ),
    *("classes.js", "booster.js", "app.js"),
)


def render(title: str, report: dict[str, Any] | None = None) -> bytes:
    """The page that shows `report`, or without one, the page that asks its server for data."""
    library = get_plotlyjs()
    script = "\n".join(map(_static, _SCRIPTS))
    # The browser runs these two scripts and no other, and contacts nobody but our server.
    policy = (
        f"default-src 'none'; script-src {_digest(library)} {_digest(script)}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_static("page.html")).substitute(
        title=html.escape(title),
        policy=policy if report else f"{policy}; connect-src 'self'",
        style=_static("page.css"),
        # With no "<" left, nothing in users' text can end the element that holds it.
        report=msgspec.json.encode(report).decode().replace("<", "\\u003c"),
        library=library,
        script=script,
    )
    return page.encode(errors="replace")  # the title may be a file name that is not UTF-8


def _static(name: str) -> str:
    return (files("stream_boost.dashboard") / "static" / name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
