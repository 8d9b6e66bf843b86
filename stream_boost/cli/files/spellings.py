"""The ways in which people write numbers and dates, and every value that a text could spell."""

import contextlib
import datetime as dt
import math
import re

from stream_boost.encoding.values import interpret

DECIMALS = ("point", "comma")
DATE_ORDERS = ("day-first", "month-first", "year-first")
PLAIN = "plain"  # the convention of a text that everyone reads alike

# "None" and "-" are not here: they are real categories too often.
MISSING_WORDS = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "0000-00-00"}
)

Readings = dict[str, float]  # the value under each convention that can read the text

_TYPOGRAPHY = str.maketrans("−–－．，’\u00a0\u2009\u202f", "---.,'   ")
_DIGIT = re.compile(r"\d")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_NUMBER = r"[+-]?(\d+|[1-9]\d{{0,2}}({thousands})+)?({decimal}\d*)?(?<=\d)([eE][+-]?\d+)?"
_NUMBERS = {
    "point": re.compile(_NUMBER.format(thousands=r"(,\d\d)*[, ']\d{3}", decimal=r"\.")),
    "comma": re.compile(_NUMBER.format(thousands=r"[. ']\d{3}", decimal=",")),
}
_TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
_QUANTITY = re.compile(
    r"[-+(]?(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF) ?[-+]?[\d.,' ]+\)?"
    r"|[-+]?[\d.,' ]*\d(?: ?[%‰$€£¥₹°]\w?| [^\W\d]\S*|[kmc]?[gmls]|h|min|k|[kKMG]B)"
    r"|(?:[<>]=?|[≤≥~≈]) ?[-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?"  # a bound or an estimate
    r"|P(?:\d+D)?T(?:[\d.]+[HMS])+|(?:\d+ ?(?:[dhms]|min|ms) ?){2,}"  # PT12M5S, 1h 30m
)
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas saves
# Spellings that are a common one in disguise.
_REWRITES = [
    (re.compile(pattern, re.I), common)
    for pattern, common in [
        ('\'(.+)|="(.+)"', r"\1\2"),  # kept as text for a spreadsheet
        (r"([+-]?\d*[.,]\d+)D([+-]?\d+)", r"\1e\2"),  # Fortran
        (r"(\d{4})(\d\d)(\d\d)(T\d{4}.*)", r"\1-\2-\3\4"),  # ISO 8601's basic format
        (r"([a-z]{3} [a-z]{3}) +(\d\d?) (\d\d:.+) (\d{4})", r"\1 \2 \4 \3"),  # C's ctime
    ]
]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:"
    rf"(\d{{1,4}})\.?[-/ ]?({_MONTH})\.?,?[-/ ]?(\d{{1,4}})"
    rf"|({_MONTH})\.?[-/ ](\d\d?)(?:st|nd|rd|th)?,?[-/ ](\d{{2,4}})"
    r"|(\d{1,4})[-/](\d\d?)[-/](\d{1,4})"
    r"|(\d{4}|\d\d?(?=\.\d\d?\.\d{4})|\d\d(?=\.\d\d\.\d\d))\.(\d\d?)\.(\d{1,4})"  # not 1.2.10
    r")(?:(?:,? +|[T:])(?P<clock>\d\d?:.+))?",
    re.I,
)
_CLOCK = re.compile(r"(\d\d?)([\d:.]+) ?([ap]m)? ?(?:Z|UTC|GMT)?([+-][\d:]+)?", re.I)
_COMPACT = re.compile(r"(19[7-9]\d|20\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?")
_LONGEST = 64  # characters, of any number or date
_CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, and 69 is 1969
RECENT = (6e8, 4e9)  # seconds since 1970: from 1989 to 2096


def readings(text: str) -> Readings | None:
    """Return the numbers that `text` could mean, or None if it is ordinary text.

    The result is empty for what looks like a number or a date but is none, such as "12 kg".

    >>> readings("1,234")
    {'point': 1234.0, 'comma': 1.234}
    """
    if len(text) > _LONGEST:
        return None
    if _DIGIT.search(text):
        text = text if text.isascii() else text.translate(_TYPOGRAPHY)
        if found := _number_readings(text):
            return found
        for pattern, common in _REWRITES:
            if disguised := pattern.fullmatch(text):
                return readings(disguised.expand(common))
        if duration := _DURATION.fullmatch(text):
            days, hours, minutes, seconds = map(float, duration.groups())
            return {PLAIN: ((days * 24 + hours) * 60 + minutes) * 60 + seconds}
    if isinstance(value := interpret("", text), float):
        return {PLAIN: value}
    if date := _DATE.fullmatch(text):
        return _date_readings(date)
    return {} if _QUANTITY.fullmatch(text) else None


def read_time(option: str, text: str, dates: str | None) -> float:
    """Return the seconds that an option's value spells. `dates` is the order of a date's parts."""
    found = readings(text.strip()) or {}
    allowed = (PLAIN, "point", *([dates] if dates else DATE_ORDERS))
    times = {found[name] for name in allowed if math.isfinite(found.get(name, math.nan))}
    if len(times) > 1:
        raise ValueError(f"{option} {text} is ambiguous; write it as 2024-01-31, or pass --dates")
    if not times:
        raise ValueError(f"{option} must be a time, as in 2024-01-31T12:00; got {text!r}")
    return in_seconds(times.pop())


def in_seconds(time: float) -> float:
    """Read a number in a column of times: seconds, finer ticks, or a date and clock run together.

    >>> in_seconds(1_700_000_000), in_seconds(1_700_000_000_000), in_seconds(20231114221320)
    (1700000000, 1700000000.0, 1700000000.0)
    """
    least, most = RECENT
    if not time >= most:
        return time
    for ticks in (10**3, 10**6, 10**9):
        if least * ticks <= time < most * ticks:
            return time / ticks
    return compact_date(time) or time


def compact_date(number: float) -> float | None:
    """Return the seconds of a number such as 20240131 or 202401310930, if it is a date."""
    if 1e7 < number < 1e14 and number % 1 == 0 and (parts := _COMPACT.fullmatch(str(int(number)))):
        with contextlib.suppress(ValueError):
            year, month, day, hour, minute, second = map(int, parts.groups(0))
            return dt.datetime(year, month, day, hour, minute, second, tzinfo=dt.UTC).timestamp()
    return None


def _number_readings(text: str) -> Readings:
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    return {
        convention: float(text.translate(_TO_PLAIN[convention]))
        for convention, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def _date_readings(date: re.Match[str]) -> Readings | None:
    a, b, c = (part for part in date.groups()[:-1] if part)
    orders = {"day-first": (c, b, a), "month-first": (c, a, b), "year-first": (a, b, c)}
    if a.isalpha():
        orders = {PLAIN: (c, a, b)}
    elif len(a) == 4:
        orders = {PLAIN: (a, b, c)}
    elif b.isalpha():
        orders = {PLAIN: (c, b, a)}
    found = {}
    for convention, (year, month, day) in orders.items():
        with contextlib.suppress(ValueError):
            found[convention] = _seconds(year, month, day, date["clock"] or "0:00")
    return found if found or 4 in (len(a), len(c)) else None  # 20-45-77 is a code


def _seconds(year: str, month: str, day: str, clock: str) -> float:
    time = _CLOCK.fullmatch(clock)
    if not time or len(year) not in (2, 4) or len(day) > 2:
        raise ValueError("not a date")
    hour, rest, half, zone = time.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_PIVOT else 1900
    months = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
    date = dt.date(century + int(year), months, int(day))
    return dt.datetime.fromisoformat(f"{date}T{hours:02}{rest}{zone or 'Z'}").timestamp()
