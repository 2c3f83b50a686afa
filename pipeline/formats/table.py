"""CSV and TSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from pipeline.errors import ActionreelError
from pipeline.formats.text import fold, read_text
from pipeline.storage import Location

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100

# The headings that each column goes by, best first, without spaces and punctuation.
HEADINGS = {
    "video": ("video", "videoid", "videoname", "filename", "file", "path"),
    "label": ("label", "labels", "tag", "tags", "class", "action"),
    "start": ("start", "starts", "startseconds", "starttime"),
    "end": ("end", "ends", "endseconds", "endtime"),
    "score": ("score",),
    "subset": ("subset", "split"),
    "duration": ("duration",),
}
NUMBERS = {"start", "end", "score", "duration"}


def read_table(
    source: Location, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place ("FILE, line 3") and its cells by column name, without blank rows."""
    lines = io.StringIO(read_text(source), newline="").readlines()
    header_line, separator, header = _find_header(source, lines, required)
    columns = _columns(header, (*required, *optional))
    for index in columns.values():
        if header.count(header[index]) > 1:
            raise ActionreelError(
                f'{source}, line {header_line}: two columns are headed "{header[index]}". '
                "Keep one, with one row per tag."
            )
    width = max(index for index, heading in enumerate(header) if heading) + 1
    # Spreadsheets separate by semicolon where the comma is the decimal mark.
    decimal_commas = [columns[name] for name in NUMBERS & columns.keys() if separator == ";"]
    reader = csv.reader(
        lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True
    )
    while True:
        place = f"{source}, line {header_line + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise ActionreelError(f"{place}: {error}. Check its quotation marks.") from None
        if cells is None:
            return
        if extra := "".join(cells[width:]).strip():
            raise ActionreelError(
                f'{place}: "{extra}" is in a column without a heading. Give each tag its own '
                f"row, and put a name that holds {separator!r} in quotation marks."
            )
        if "".join(cells).strip() and not _repeats(header, cells):
            cells += [""] * (width - len(cells))
            for index in decimal_commas:
                cells[index] = cells[index].replace(",", ".")
            yield place, {name: cells[index] for name, index in columns.items()}


def _find_header(
    source: Location, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The number of the first line that names the columns, its separator and its headings."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), start=1):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                header = [_heading(cell) for cell in cells]
                if len(_columns(header, required)) == len(required):
                    return number, separator, header
    found = f"It begins with {lines[0].strip()[:60]!r}" if lines else "It is empty"
    raise ActionreelError(
        f'{source} has no line that names its columns. {found}. Begin it with "'
        f'{",".join(required)}".'
    )


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", fold(cell))


def _repeats(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Files joined end to end repeat their header."""
    return len(cells) == len(header) and all(
        _heading(cell) == heading for cell, heading in zip(cells, header, strict=True)
    )


def _columns(header: list[str], names: Sequence[str]) -> dict[str, int]:
    return {
        name: header.index(heading)
        for name in names
        for heading in reversed(HEADINGS[name])
        if heading in header
    }
