"""What the texts in a column mean, judged by the company that they keep."""

import logging
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from stream_boost.cli.files.request import Request
from stream_boost.cli.files.spellings import (
    DATE_ORDERS,
    DECIMALS,
    MISSING_WORDS,
    PLAIN,
    Readings,
    readings,
)

Value = float | str | None

_MEMORY = 100  # distinct values of earlier batches that count towards a column's kind
_MAX_REMEMBERED = 50_000  # columns; JSON events may bring new names for ever
_STRAY_NUMBER = re.compile(r"(?![^\W\d]+[-_]?\d).*\d")  # "about 12" or "<5", but no code like "A7"

log = logging.getLogger("stream_boost")


class SpellingError(ValueError):
    """A text that cannot be read without a guess."""

    def __init__(self, name: str, text: str, problem: str) -> None:
        super().__init__(f"{text[:80]!r} in column {name!r} {problem}")
        self.name, self.text = name, text


class Columns:
    """Reads the texts of one file's columns, batch after batch.

    A column in which most distinct values are numbers or dates is numeric. Its values rule out
    conventions: after 12,5 the text 1.234 is over a thousand, and after 31/01/2024 the text
    01/02/2024 is in February. What a column leaves open, the file's other columns may settle.
    What a model has learned comes first: its categories stay categories, and numbers stay numbers.
    """

    def __init__(self, request: Request, points_are_usual: bool) -> None:
        decimal, dates = request.decimal, request.dates
        self._learned = request.categories
        self._allowed = {PLAIN, *([decimal] if decimal else DECIMALS)}
        self._allowed.update([dates] if dates else DATE_ORDERS)
        self._points_are_usual = points_are_usual
        self._shown: set[str] = set()  # conventions that some column has proved
        self._columns: dict[str, _Column] = {}

    def read(self, distinct: Mapping[str, Sequence[str]]) -> dict[str, list[Value]]:
        """Return the value of each column's distinct, stripped texts."""
        surveyed = {name: self._survey(name, texts) for name, texts in distinct.items()}
        return {
            name: [self._value(name, column, text, options) for text, options in found.items()]
            for name, (column, found) in surveyed.items()
        }

    def has_decimal_points(self, name: str) -> bool:
        """Whether the column is known to write its numbers as programs do."""
        return self._column(name).possible.intersection(DECIMALS) == {"point"}

    def holds_categories(self, name: str) -> bool:
        """Whether the column has shown, over many values, that it is not numeric."""
        column = self._column(name)
        return column.seen >= _MEMORY and not column.numeric

    def note_evidence(self, name: str, texts: Sequence[str]) -> None:
        """Rule out the conventions that these numbers of the column contradict."""
        for text in texts:
            self._narrow(self._column(name), readings(text) or {})
            if self.has_decimal_points(name):
                return

    def _column(self, name: str) -> "_Column":
        if name not in self._columns:
            if len(self._columns) == _MAX_REMEMBERED:
                self._columns.clear()
            self._columns[name] = _Column(set(self._allowed), self._learned.get(name))
        return self._columns[name]

    def _survey(
        self, name: str, texts: Sequence[str]
    ) -> tuple["_Column", dict[str, Readings | None]]:
        column = self._column(name)
        found = {
            text: None if text in MISSING_WORDS or text in column.categories else readings(text)
            for text in texts
        }
        numbers = [options for options in found.values() if options is not None]
        column.count(len(numbers), len(found) - len(MISSING_WORDS.intersection(found)))
        if column.reads_numbers:
            for options in numbers:
                self._narrow(column, options)
        return column, found

    def _narrow(self, column: "_Column", options: Readings) -> None:
        if column.keep_only(fitting := column.possible.intersection(options)) and len(fitting) == 1:
            self._shown |= fitting

    def _value(self, name: str, column: "_Column", text: str, options: Readings | None) -> Value:
        if text in column.categories:
            return text
        if text in MISSING_WORDS:
            return None
        if options and column.reads_numbers:
            return self._choose(name, column, text, options)
        if options and column.learned and len(values := set(options.values())) == 1:
            return values.pop()  # as it would be read with no other rows
        if column.numeric and (options is not None or _STRAY_NUMBER.match(text)):
            raise SpellingError(
                name,
                text,
                "is no plain number or date; correct it, or pass the column's name to "
                "--nominal (its values are categories) or --ignore",
            )
        if column.numeric and not column.mixed:
            column.mixed = True
            log.warning("column %r holds numbers and also text, such as %r", name, text[:80])
        return unicodedata.normalize("NFC", text)

    def _choose(self, name: str, column: "_Column", text: str, options: Readings) -> float:
        fitting = column.possible.intersection(options)
        values = {options[convention] for convention in fitting}
        if len(values) == 1:
            return values.pop()
        is_date = options.keys() <= set(DATE_ORDERS)
        if not fitting:
            used = " or ".join(sorted(column.possible & set(DATE_ORDERS if is_date else DECIMALS)))
            style = f"{used} dates" if is_date else f"a decimal {used}"
            raise SpellingError(name, text, f"does not fit: the column is read with {style}")

        likely = fitting & self._shown
        if self._points_are_usual and "." in text:
            likely |= fitting & {"point"}
        if len(likely) != 1:
            flag = "--dates" if is_date else "--decimal"
            choices = " or ".join(f"{flag} {convention}" for convention in sorted(fitting))
            raise SpellingError(name, text, f"is ambiguous; say which it is with {choices}")
        column.keep_only(likely)  # so that a later value that proves us wrong is an error
        return options[likely.pop()]


class _Column:
    def __init__(self, possible: set[str], categories: Collection[str] | None) -> None:
        self.possible = possible
        self.learned = categories is not None
        self.categories = categories or ()
        self.mixed = False
        self._numeric_share = 1.0
        self.seen = 0

    @property
    def numeric(self) -> bool:
        return self._numeric_share >= 0.5

    @property
    def reads_numbers(self) -> bool:
        return self.numeric or (self.learned and not self.categories)

    def count(self, numbers: int, values: int) -> None:
        if values:
            earlier = min(self.seen, _MEMORY)
            self._numeric_share = (self._numeric_share * earlier + numbers) / (earlier + values)
            self.seen += values

    def keep_only(self, conventions: set[str]) -> bool:
        """Rule out the rivals of `conventions`. Return whether they have any."""
        for family in (DECIMALS, DATE_ORDERS):
            if not conventions.isdisjoint(family):
                self.possible -= set(family) - conventions
                return True
        return False
