"""Score a trained model beside the default one, on galaxies that it did not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linepredict.core.estimates import Estimates
from linepredict.core.galaxies import Galaxies
from linepredict.models import scores
from linepredict.physics.measured import measured_classes
from linepredict.training.comparison import brightness, compare

#: In dex. Misfits use one error for every model, or a model could win by stating wider errors.
_USUAL_ERROR = 0.1


def score_rows(
    found: Sequence[Estimates], truth: Galaxies, scheme: str, run: Any, inputs: Sequence[str]
) -> list[dict[str, Any]]:
    """The rows of `Model.scores` for the trained model and, if it has answers, the default."""
    heading = {"run": run, "inputs": " ".join(inputs)}
    rows = zip(("trained", "default"), (_score(one, truth, scheme) for one in found), strict=True)
    return [heading | {"model": label} | numbers for label, numbers in rows if numbers]


@np.errstate(all="ignore")
def _score(found: Estimates, truth: Galaxies, scheme: str) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    if found.decrement_from_widths is not None and not found.run.any():
        residual = found.decrement_from_widths - truth.get("halpha/hbeta")
        rows, offset = int(np.isfinite(residual).sum()), float(np.nanmedian(residual))
        return {"rows": rows, "decrement_rms": _rms(residual), "decrement_offset": offset}
    compared = compare(found, truth)
    for name, one in compared.items():
        if np.isfinite(one.residual).any():
            numbers.setdefault("rows", int(brightness(compared).observed.sum()))
            numbers |= {f"{name}_rms": _rms(one.residual), f"{name}_offset": one.offset()[0]}
    counts = scores.confusion(measured_classes(truth, scheme), found.classes)
    if numbers and counts.any():
        numbers["accuracy"] = scores.accuracy(counts)[0]
    for name, one in ("brightness", brightness(compared)), ("ratio", compared["nii_halpha"]):
        if one.observed.any():
            numbers[f"{name}_misfit"] = _USUAL_ERROR * _rms(one.pulls(np.array(_USUAL_ERROR)))
    return numbers


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(values**2)))


def misfits(row: Any) -> np.ndarray:
    """Those of a row of scores. Each is an rms in dex, in which noisy rows count for less."""
    return np.array([value for name, value in dict(row).items() if name.endswith("_misfit")])
