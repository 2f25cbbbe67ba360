"""The options that say which model answers, and how."""

from dataclasses import dataclass
from typing import Any

from linepredict.errors import InputError, one_of
from linepredict.models.model import SAMPLES, Model
from linepredict.physics.bpt import scheme_name

_RUNS = ("auto", *map(str, range(1, 13)))


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """See `linepredict.predict` for the meaning of each."""

    model: Any = "default"
    run: Any = "auto"
    sample: Any = None
    scheme: Any = None
    extrapolate: bool = False
    use_measured: bool = False
    evolution: bool = True

    def __post_init__(self) -> None:
        model = Model.load(self.model)
        sample = str(self.sample or model.provenance.get("sample", "mixed")).replace("-", "_")
        if (run := str("auto" if self.run is None else self.run)) not in _RUNS:
            raise InputError(f"run must be 'auto' or a whole number from 1 to 12, not {run}.")
        checked = {
            "model": model,
            "run": None if run == "auto" else int(run),
            "sample": one_of("sample", sample, SAMPLES),
            "scheme": scheme_name(self.scheme or model.provenance.get("scheme", "stasinska2006")),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def red_lines(self) -> tuple[str, ...]:
        """Those that enter an answer."""
        return ("halpha_nii", "halpha", "nii6584") if self.use_measured else ("halpha_nii",)
