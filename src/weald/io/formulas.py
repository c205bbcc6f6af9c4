"""Keeping text from running as a formula when our CSV is opened in a spreadsheet.

Such text is written after an apostrophe, which reading takes off again. Text that already opens with
apostrophes before such a sign gets one more, so that every label comes back unchanged.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SIGNS = r"[=+\-@\t\r]"
_FORMULA = f"'*{SIGNS}"
_IS_SIGN = np.array([re.match(SIGNS, chr(byte)) is not None for byte in range(256)])
_NEGATIVE_NUMBER = r"^-[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$"


def guard(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    guarded = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(text, _NEGATIVE_NUMBER), text, guarded)


def may_be_guarded(csv: bytes) -> bool:
    characters = np.frombuffer(csv, np.uint8)
    return b"'" in csv and bool(_IS_SIGN[characters[np.flatnonzero(characters[:-1] == ord("'")) + 1]].any())


def unguard(text: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.if_else(pc.match_substring_regex(text, f"^'{_FORMULA}"), pc.utf8_slice_codeunits(text, 1), text)


def unguard_name(name: str) -> str:
    return name[1:] if re.match(f"'{_FORMULA}", name) else name
