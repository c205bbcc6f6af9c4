"""The model file: a safetensors container of arrays, one of which is JSON that describes the rest."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from weald.errors import InputError, require_intact
from weald.model.migrations import upgrade
from weald.model.model import Model
from weald.model.records import from_plain, to_plain
from weald.runtime.atomic import replacing

FORMAT_VERSION = 2
_DESCRIPTION = "description"
_ARRAY = "__array__"
_BLOCK_WORDS = 512

PathLike = str | os.PathLike[str]


def save_model(model: Model, path: PathLike, estimator: dict[str, Any] | None = None) -> None:
    """Writes the model, and plain data that describes the estimator which made it."""
    arrays: dict[str, np.ndarray] = {}

    def store_array(array: Any) -> dict[str, str]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"A {type(array).__name__} cannot be stored in a model file.")
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(array)
        return {_ARRAY: name}

    described = {"model": to_plain(model), "estimator": estimator}
    text = json.dumps(described, default=store_array, separators=(",", ":"))
    arrays[_DESCRIPTION] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            # One entry, since safetensors orders several at random and equal models should give equal files.
            save_file(arrays, draft, {"weald": f"{FORMAT_VERSION} {checksum(arrays)}"})
        except SafetensorError as error:
            raise OSError(f"Cannot write {str(path)!r}: {error}") from None
        draft.chmod(mode)  # safetensors makes its files private.


def load_model(path: PathLike) -> Model:
    return read_file(path)[0]


def read_file(path: PathLike) -> tuple[Model, Any]:
    """The model, checked throughout, and the description of its estimator."""
    version, arrays = _read_arrays(Path(path).expanduser())

    def fetch(record: dict[str, Any]) -> Any:
        return arrays[record[_ARRAY]] if _ARRAY in record else record

    try:
        described = json.loads((text := arrays[_DESCRIPTION].tobytes()).decode(), object_hook=fetch)
        upgrade(described, version)
        plain, estimator = described["model"], described["estimator"]
        if b"\\ud" in text.lower():  # JSON can spell half of a surrogate pair, which is no text at all.
            json.dumps(described, ensure_ascii=False, default=id).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        plain = estimator = None
    model = from_plain(Model, plain, "its description")
    model.check()
    return model, estimator


def _read_arrays(path: Path) -> tuple[int, dict[str, np.ndarray]]:
    """The version of the file's format, and its arrays."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file {str(path)!r}.")
    try:
        with safe_open(path, "numpy") as container:
            version, _, stated = (container.metadata() or {}).get("weald", "").partition(" ")
            if not version.isdecimal():
                raise SafetensorError("it has no format version")
            if version not in map(str, range(1, FORMAT_VERSION + 1)):
                raise InputError(
                    f"{str(path)!r} is in format {version}, and this weald reads formats 1 to "
                    f"{FORMAT_VERSION}. Upgrade weald."
                )
            arrays = {name: container.get_tensor(name) for name in container.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, AttributeError) as error:  # The last two: types that NumPy lacks.
        raise InputError(
            f"{str(path)!r} is not a weald model, or is damaged or cut short ({error})."
        ) from None
    require_intact(all(array.dtype.kind in "biuf" for array in arrays.values()), "an array's type")
    require_intact(stated == checksum(arrays), "its checksum")
    return int(version), arrays


def checksum(arrays: dict[str, np.ndarray]) -> str:
    """SHA-256 over the sums of 4 kB blocks: any changed byte shows, and it runs at the speed of memory."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        raw = array.reshape(-1).view(np.uint8)
        whole = len(raw) - len(raw) % (8 * _BLOCK_WORDS)
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(raw[:whole].view("<u8").reshape(-1, _BLOCK_WORDS).sum(axis=1).astype("<u8").tobytes())
        digest.update(raw[whole:].tobytes())
    return digest.hexdigest()
