"""Models as JSON. Reading one builds only our dataclasses, from numbers and strings."""

import json
import re
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from linepredict.models.zero_points import TERMS


def to_json(document: Any) -> str:
    def plain(value: Any) -> Any:
        return vars(value) if is_dataclass(value) else value.tolist()

    text = json.dumps(document, default=plain, indent=1, allow_nan=False)
    # A list of numbers stays on one line, so that a matrix looks like one.
    return re.sub(r"\[[-+\d.e,\s]+\]", lambda row: "".join(row[0].split()), text) + "\n"


def build(kind: Any, value: Any) -> Any:
    """Make a value of the annotated type ``kind`` from parsed JSON."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else build(parts[0], value)
    if origin is tuple:
        return tuple(build(parts[0], item) for item in value)
    if origin is dict:
        return {key: build(parts[1], item) for key, item in value.items()}
    if origin is Literal:
        return parts[parts.index(value)]
    if kind is np.ndarray or kind is float:
        numbers = np.array(value, dtype=np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError("a number is not finite")
        return float(numbers) if kind is float else numbers
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{n: build(kind.__annotations__[n], item) for n, item in value.items()})
    return value if kind is Any else kind(value)


def migrated(model: dict[str, Any], version: int) -> dict[str, Any]:
    """A stored model in today's format. Format 1 had no joint network, and is read as it is."""
    if version > 2 or not model.get("network"):
        return model
    # Format 2's network had one component, and no outputs for its weight or for [SII]. It had six
    # that corrected the class probabilities, which now follow from the mixture alone.
    inputs = (
        *("constant", "star_forming", "brightness", "hbeta", "oiii5007", "oii", "hgamma"),
        *("neiii3869", "sii", "halpha_nii", "ew_hbeta", "ew_oiii5007", "ew_oii", "ew_hgamma"),
        *("log_stellar_mass", "dn4000", "g_r"),
    )
    network = model["network"]
    linear = np.pad(network.pop("bypass"), [(0, 0), (0, 22)])
    readout = np.delete(np.vstack([linear, network["readout"]]), range(20, 26), axis=1)
    network["readout"] = np.insert(readout, [5, 10, *[20] * 6], 0, axis=1)
    owners = [["constant"] * size for size in np.shape(network["second"])]
    network |= {"inputs": inputs, "activation": "tanh", "owners": owners}
    terms = model["zero_points"]["evolution"]
    terms |= {name: (0, 0, 0) for name in TERMS if "agn" in name or "brightness_without" in name}
    return model
