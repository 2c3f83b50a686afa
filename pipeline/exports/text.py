"""Users' text inside file names and markup, where it must stay text."""

import re
import unicodedata
from collections import Counter
from xml.etree import ElementTree

_MAX_PART_BYTES = 80
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
# Line breaks, and what XML cannot hold even when escaped.
_NOT_ONE_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


class FileNames:
    """Names for the files of one folder: safe on any system, and distinct even without case."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def new(self, *parts: str, suffix: str) -> str:
        stem = "_".join(map(_safe_part, parts))
        if stem[0] in ".- " or _WINDOWS_DEVICE.match(stem):
            stem = f"_{stem}"
        key = unicodedata.normalize("NFC", f"{stem}{suffix}".casefold())
        self._uses[key] += 1
        # No part holds a tilde, so a numbered name is never somebody else's.
        return f"{stem}~{self._uses[key]}{suffix}" if self._uses[key] > 1 else f"{stem}{suffix}"


def _safe_part(text: str) -> str:
    """Letters, digits and harmless marks. Of a long path the end is kept, which says most."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c in " .-" else "_" for c in text)
    return kept.encode()[-_MAX_PART_BYTES:].decode(errors="ignore") or "_"


def one_line(text: str) -> str:
    return _NOT_ONE_LINE.sub(" ", text)


def xml_bytes(root: ElementTree.Element, *, declaration: bool) -> bytes:
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="UTF-8", xml_declaration=declaration) + b"\n"
