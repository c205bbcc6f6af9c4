"""The unit that is written with a number: a currency, a percent sign, or a word such as bhp."""

import re

CURRENCIES = "$€£¥₹₩₽₺₪₫₴₦₱฿"
PERCENT = "%"
ONE_LETTER_UNITS = "dghklmstyCFKLMVW"  # Any other letter, right after whole numbers, makes them codes.

_INCH = ('"', "in", "inch", "inches")
_CURRENCY = re.compile(f"[A-Z]{{0,2}}[{CURRENCIES}]").fullmatch
_MULTIPLE = re.compile("(?i)[kmb]|[mb]n|(?:thousand|[mb]illion|lakh|lac|crore|cr)s?").fullmatch


def is_currency(unit: str) -> bool:
    return bool(_CURRENCY(unit))


def is_multiple(unit: str) -> bool:
    """Whether a bare number beside this unit is on another scale, as 900 is beside 1.5k."""
    return unit == PERCENT or bool(_MULTIPLE(unit.lstrip(CURRENCIES)))


def unit_key(unit: str) -> str:
    """The same for the spellings of one unit: year and Years, but not mW and MW, or Mb and MB."""
    key = "".join(unit.split()).rstrip(".").replace("US$", "$")
    if len(key) > 3 or not (key.startswith(("m", "M")) or key.endswith(("b", "B"))):
        key = key.lower()
    if key in _INCH:
        return "inch"
    return key.removesuffix("s") if len(key) > 3 or key in ("hrs", "yrs", "lbs", "kgs", "kms") else key


def unit_spellings(unit: str) -> set[str]:
    """The usual spellings of a unit, for engines that need an exact match."""
    forms = {unit, unit + "s", unit.removesuffix("s"), unit.rstrip("."), *_INCH}
    forms = {form for one in forms for form in (one, one.lower(), one.upper(), one.title())}
    return {form for form in forms if form and unit_key(form) == unit_key(unit)}


def unit_fits(unit: str, fitted: str) -> bool:
    """Whether a number in `unit` can stand in a column that was fitted in the unit `fitted`.

    A workbook shows currencies and percentages as formats of bare numbers, so a column with no unit takes them.
    """
    if not fitted:
        return unit in ("", PERCENT) or is_currency(unit)
    return not unit or unit_key(unit) == unit_key(fitted)


def wrong_unit(fitted: str) -> str:
    return f"is not in {fitted!r}, the unit in training" if fitted else "has a unit, and training had none"
