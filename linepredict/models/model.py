"""A model: its predictors, the range in which it holds, and its file."""

import json
import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from linepredict.core.galaxies import Galaxies
from linepredict.core.resources import DATA
from linepredict.errors import InputError, suggestion
from linepredict.models import format_1
from linepredict.models.joint import JointNetwork
from linepredict.models.predictor import Classifier, Predictor
from linepredict.models.storage import build, migrated, to_json
from linepredict.models.zero_points import ZeroPoints

FORMAT = 3
SHIPPED = ("default", "te14")
SAMPLES = ("mixed", "star_forming")
MAX_FILE_BYTES = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `predict` uses and `train` returns.

    Attributes
    ----------
    name : str
        Recorded in the meta of every result.
    range : dict
        For each input, or log ratio of two, four limits in rising order. Between the inner two
        the model was calibrated; beyond the outer two it gives no answer.
    predictors : tuple
        Formulae or networks, one for each set of inputs, the most accurate first.
    network, zero_points
        The joint model, which takes any set of inputs, and its offsets by redshift and survey.
    provenance : dict
        How the model was made.

    Examples
    --------
    >>> import linepredict as lp
    >>> lp.Model.load("te14").range["hbeta"]
    (36.0, 37.5, 42.0, 43.5)
    """

    name: str
    range: dict[str, tuple[float, ...]]
    predictors: tuple[Predictor, ...]
    provenance: dict[str, Any] = field(default_factory=dict)
    #: Keep the decrement and [NII]/Halpha within what galaxies can have.
    physical: bool = False
    classifier: Classifier | None = None
    network: JointNetwork | None = None
    zero_points: ZeroPoints | None = None

    def __repr__(self) -> str:
        inputs = "any inputs" if self.network else f"{len(self.predictors)} sets of inputs"
        return f"<Model {self.name!r} for {inputs}>"

    @property
    def scores(self) -> Table:
        """A trained model's scores on held-out galaxies, beside the default model's."""
        rows = self.provenance.get("scores", [])
        names = list({key: 0 for row in rows for key in row})
        table = Table(rows=rows, names=names) if rows else Table()
        for column in table.itercols():
            column.format = ".3f" if column.dtype.kind == "f" else None
        return table

    @staticmethod
    def load(source: "str | os.PathLike[str] | Model") -> "Model":
        """Return ``"default"``, ``"te14"``, or the model in a file. No code in it is run."""
        if isinstance(source, Model):
            return source
        if source in SHIPPED:
            return _read_once(DATA / "models" / f"{source}.json")
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(
                f"There is no model {str(source)!r}.{suggestion(source, SHIPPED)} Use 'default', "
                "'te14', or the path of a file that `linepredict train` wrote."
            )
        return _read(path)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model as JSON."""
        from linepredict.io.atomic import replacing

        text = to_json({"linepredict_model_format": FORMAT, "model": self})
        with replacing(path, overwrite) as temporary:
            temporary.write_text(text, encoding="utf-8")


def _read(path: Path) -> Model:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is no model: those are under {MAX_FILE_BYTES // 10**6} MB.")
    try:
        document = json.loads(path.read_bytes())
        version = document["linepredict_model_format"]
        if version in range(1, FORMAT + 1):
            return _checked(build(Model, migrated(document["model"], version)))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a linepredict model, or is damaged ({type(error).__name__}: {error}). "
            "Make one with `linepredict train`."
        ) from None
    raise InputError(
        f"{path} has model format {version!r}, and this version of linepredict reads formats "
        f"up to {FORMAT}. Upgrade linepredict."
    )


_read_once = cache(_read)


def _checked(model: Model) -> Model:
    """Try each part on a blank galaxy, so that none can fail in the middle of a survey."""
    nothing = Galaxies(np.zeros(1, np.int32))
    for part in filter(None, (*model.predictors, model.classifier)):
        part(nothing)
    for predictor in (p for p in model.predictors if p.gives_probabilities):
        format_1.chances(predictor, nothing, slice(None), "kauffmann2003")
    if not (model.network or model.predictors) or bool(model.network) != bool(model.zero_points):
        raise ValueError("it needs predictors, or a network with its zero points")
    if any(len(limits) != 4 for limits in model.range.values()):
        raise ValueError("a range does not have four limits")
    return model
