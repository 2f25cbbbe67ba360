"""The runner that `predict`, the table methods, Dask and the command line all call."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from astropy.table import QTable, Table

from linepredict.core import names
from linepredict.errors import InputError, suggestion
from linepredict.inputs.gate import Gate
from linepredict.inputs.plausibility import review, warn_of_faults, warn_of_implausible
from linepredict.pipeline.attach import attach, for_qtable
from linepredict.pipeline.options import Options
from linepredict.pipeline.prediction import Job, Watcher, output_columns
from linepredict.pipeline.sources import as_table, with_keywords

#: The options that may have a value for each row.
_PER_ROW = ("ebv", "magnification", "flux_scale", "flux_scale_err")
#: What `measure` has applied already when the lines come from spectra.
_USED_BY_MEASURE = ("redshift", "flux_unit", "ebv")

Reviewer = Callable[[Gate], None] | None


class Runner:
    """Predicts for a table, or for each of its pieces, with the keywords of one call.

    Each keyword is an option or an input. ``watcher`` is shown every block of rows.
    """

    def __init__(
        self, keywords: Mapping[str, Any], spectra: bool = False, watcher: Watcher | None = None
    ) -> None:
        self.watcher, self.for_measure = watcher, {}
        self.inputs: dict[str, Any] = {}
        options: dict[str, Any] = {}
        for name, value in keywords.items():
            if spectra and name in _USED_BY_MEASURE:
                self.for_measure[name] = value
            elif name in _PER_ROW and not isinstance(value, Real | str | None):
                # An array becomes a column, so that the result keeps it beside its rows.
                options[name] = f"given_{name}"
                self.inputs[f"given_{name}"] = value
            elif name in Options.names():
                options[name] = value
            elif name not in names.INPUTS:
                hint = suggestion(name, [*names.INPUTS, *Options.names()])
                raise InputError(f"{name!r} is no input or option of predict.{hint}")
            elif value is not None:
                self.inputs[name] = value
        # A mass given as a keyword wins over the table's, be that linear or logarithmic.
        masses = {name: name for name in self.inputs if name.endswith("_mass")}
        if not isinstance(columns := options.get("columns") or {}, Mapping):
            raise InputError("columns must be a dict, such as {'hbeta': 'F_Hb'}.")
        options["columns"] = {**columns, **masses}
        self.options = Options(**options)

    def job(self, source: Table | None, reviewer: Reviewer = review) -> Job:
        """Prepare the prediction for ``source``, and let ``reviewer`` warn of the whole table."""
        table = with_keywords(source, self.inputs) if source is None or self.inputs else source
        job = Job(table.columns, self.options, self.watcher)
        if reviewer:
            reviewer(job.gate)
        return job

    def add_to(self, table: Table, source: Table | None, reviewer: Reviewer = review) -> None:
        """Add the predictions for ``source`` to ``table``. A failure leaves it unchanged."""
        earlier = self._earlier_predictions(table.colnames)
        job = self.job(source, reviewer)
        arrays = job.run()
        if earlier:
            table.remove_columns(earlier)
        for name in self.inputs:
            column = job.columns[name]
            table[name] = for_qtable(column) if isinstance(table, QTable) else column
        attach(table, arrays)
        table.meta.update(self.options.meta(job.layout))

    def over(self, pieces: Iterable[Table]) -> Iterator[Table]:
        """Yield each piece of a table with its predictions.

        Warnings about the whole table are given once, for its first piece.
        """
        for number, piece in enumerate(pieces):
            self.add_to(piece, piece, None if number else warn_of_faults)
            yield piece

    def lazily(self, frame: Any) -> Any:
        """Return a Dask DataFrame whose partitions get their predictions when it is computed."""
        from dask.dataframe.dispatch import make_meta

        if any(map(np.ndim, self.inputs.values())):
            raise InputError(
                "Beside a Dask DataFrame, give arrays as its columns, not as keywords."
            )
        # The empty frame shows a bad call now, and gives the types without computing anything.
        return frame.map_partitions(self._partition, meta=self._partition(make_meta(frame)))

    def _partition(self, frame: Any, partition_info: dict[str, Any] | None = None) -> Any:
        earlier = self._earlier_predictions([str(name) for name in frame.columns])
        # The empty frame shows how the table is read. Its values are judged by the first partition.
        is_first = partition_info is not None and partition_info["number"] == 0
        reviewer = review if partition_info is None else warn_of_implausible if is_first else None
        job = self.job(as_table(frame.reset_index(drop=True)), reviewer)
        return frame.drop(columns=earlier).assign(**job.run())

    def _earlier_predictions(self, columns: Collection[str]) -> list[str]:
        """All of these columns are removed, so that none can disagree with the new ones."""
        earlier = [name for name in columns if name.lower() in output_columns()]
        if earlier and not self.options.overwrite:
            raise InputError(
                f"The table already has predictions, such as {earlier[0]}. "
                "Pass overwrite=True (--overwrite) to replace them."
            )
        return earlier
