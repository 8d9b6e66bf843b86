"""A time that an option gives."""

from stream_boost.encoding import spellings


def read_time(option: str, text: str, dates: str | None) -> float:
    return spellings.read_time(option, text, [dates] if dates else [])
