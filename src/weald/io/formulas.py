"""Keeping text from running as a formula when our CSV is opened in a spreadsheet.

Such text is written after an apostrophe, which reading takes off again. Text that already opens with
apostrophes before such a sign gets one more, so that every label comes back unchanged.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

SIGNS = r"[=+\-@\t\r]"
_FORMULA = f"'*{SIGNS}"
_NEGATIVE_NUMBER = r"^-[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"


def escape_formulas(text: pa.Array) -> pa.Array:
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return (
        text
        if escaped == text
        else pc.if_else(pc.match_substring_regex(text, _NEGATIVE_NUMBER), text, escaped)
    )


def may_hold_formulas(csv: bytes) -> bool:
    """A quick check of a whole block, which spares most files `unescape_formulas`."""
    return b"'" in csv and re.search(f"'{SIGNS}".encode(), csv) is not None


def unescape_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)


def unescape_name(name: str) -> str:
    return name[1:] if re.match(f"'{_FORMULA}", name) else name
