"""Users' names, at a length that is safe to keep and to export."""

import hashlib

MAX_NAME_LENGTH = 100


def short_name(name: str) -> str:
    """Cut a long name, keeping it apart from others that begin alike."""
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}…{hashlib.sha256(name.encode()).hexdigest()[:8]}"
