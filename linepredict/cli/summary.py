"""What the command says about its inputs and results."""

import re
import threading
from collections import Counter

import numpy as np

from linepredict.core.classes import CLASSES, UNCLASSIFIED
from linepredict.core.galaxies import Galaxies
from linepredict.core.lines import LABELS
from linepredict.core.names import LOG_MASSES
from linepredict.flags import REASONS, Flag
from linepredict.inputs.advice import column_option, unused_columns
from linepredict.models.by_runs import ByRuns
from linepredict.models.inputs import observe
from linepredict.models.predictor import HOST_PROPERTIES
from linepredict.pipeline.prediction import CORE_INPUTS, Job

#: The inputs that say what a prediction rests on, in words: "[OII] 3726" is just "[OII]".
_WORDS = dict.fromkeys(LOG_MASSES, "mass") | dict.fromkeys(("hbeta", "oiii5007", "oii"), "")
_WORDS |= {name: re.sub(r" \d[\d +]+$", "", label) for name, label in LABELS.items()}
#: The summary lists at most this many sets of lines, and counts the rarer ones together.
_MOST_SETS = 6


def describe_inputs(job: Job) -> str:
    """The column and unit that serve each input."""
    rows = [("input", "column", "unit", "error")]
    for name, source in job.gate.sources.items():
        error = source.error.column if source.error else ""
        if error and (scale := source.catalogue.error_scale.get(name.split("ew_")[-1])):
            error += f" x {scale}"
        unit = str(source.value.unit or "")
        if name.endswith("mass") and source.catalogue.mass_offset:
            unit += f" + {source.catalogue.mass_offset}"
        rows.append((name, source.value.column, unit, error))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([_catalogue(job), *table, *_absent(job)])


def _catalogue(job: Job) -> str:
    return f"Catalogue: {job.layout.catalogue.title or 'none recognised'}"


def _absent(job: Job) -> list[str]:
    layout = job.layout
    # A table of EWs lacks fluxes on purpose. A missing redshift has an error message of its own.
    wanted = CORE_INPUTS[:3] if job.engine.method.gives_lines else ()
    unused = unused_columns(layout)
    # Where a column looks like the input, a warning has given the remedy already.
    offered = {name for inputs in unused.values() for name in inputs}
    notes = [
        f"No column serves as {name}."
        + ("" if name in offered else f" Pass {column_option(name)}.")
        for name in wanted
        if not layout.has(name)
    ]
    if unused and not layout.catalogue.title:
        notes.append(f"These columns look like inputs, but are not used: {', '.join(unused)}")
    if wanted and not any(map(layout.has, HOST_PROPERTIES)):
        notes.append(
            "Without a mass, EW(Hbeta), Dn4000 or g-r, an AGN looks like a metal-poor dwarf. If "
            "the masses are roughly known, pass --log-stellar-mass and --log-stellar-mass-err."
        )
    return notes


class Summary:
    """Counts that are added up for each block of rows, as a watcher of the runner."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.heading: list[str] = []
        self.sources: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        self.reasons: Counter[Flag] = Counter()
        self.remarks: Counter[Flag] = Counter()
        #: Rows of each class, first those without predicted lines and then those with them.
        self.classes = np.zeros((2, len(CLASSES)), int)

    def add(self, job: Job, galaxies: Galaxies, columns: dict[str, np.ndarray]) -> None:
        run, flags = columns["pred_run"], columns["pred_flags"]
        answered = run > 0
        used, dropped = _use_of_inputs(job, galaxies, run, flags)
        sources = _count_sets(used, answered)
        kinds, counts = np.unique(2 * flags + answered, return_counts=True)
        classes = np.bincount(columns["pred_class"] + len(CLASSES) * answered, minlength=8)
        with self._lock:
            self.heading = self.heading or [_catalogue(job), *_absent(job)]
            self.sources += sources
            self.dropped += dropped
            self.classes += classes.reshape(2, -1)
            for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
                bits, has_lines = Flag(kind // 2), kind % 2
                if not has_lines:
                    reason = next((r for r in REASONS if r in bits), Flag.MISSING_INPUT)
                    self.reasons[reason] += count
                    bits &= Flag.CLASS_ONLY
                self.remarks.update(dict.fromkeys(bits & ~Flag.INPUT_DROPPED, count))

    def text(self) -> str:
        answered, sources = (
            self.classes[1].sum(),
            Counter(dict(self.sources.most_common(_MOST_SETS))),
        )
        sources["from other sets of lines"] = answered - sources.total()
        lines = [*self.heading, f"Predicted lines for {answered} of {self.classes.sum()} rows"]
        lines += [f"{n:>10}  {words}" for words, n in sources.items() if n]
        sections = {
            "Not predicted": {f"{f.name}: {f.meaning}": n for f, n in self.reasons.most_common()},
            "Predicted, but with an input dropped": dict(self.dropped.most_common()),
            "Flagged": {f"{f.name}: {f.meaning}": n for f, n in self.remarks.most_common()},
        }
        for title, counts in sections.items():
            lines += [title] if counts else []
            lines += [f"{n:>10}  {words}" for words, n in counts.items()]
        decided = zip(self.classes.sum(axis=0), CLASSES[:UNCLASSIFIED], strict=False)
        lines += ["Classes: " + ", ".join(f"{n} {name}" for n, name in decided)]
        without_answer, undecided = self.classes[:, UNCLASSIFIED]
        if without_answer or undecided:
            lines += [
                f"Labelled unclassified: {without_answer} without an answer, and {undecided} with "
                "predicted lines whose class is undecided"
            ]
        if self.remarks[Flag.CONTRADICTED]:
            lines += [
                "Pass --use-measured to combine the measured H-alpha and [NII] with the prediction."
            ]
        return "\n".join(lines)


def _use_of_inputs(
    job: Job, galaxies: Galaxies, run: np.ndarray, flags: np.ndarray
) -> tuple[dict[str, np.ndarray], Counter[str]]:
    """The rows that used each input, and how often each was dropped for each reason."""
    options, method = job.options, job.engine.method
    screened, _ = job.engine.screened(galaxies)
    flagged = (run > 0) & (flags & Flag.INPUT_DROPPED.value != 0)
    used, dropped, unexplained = {}, Counter[str](), flagged.copy()
    for name in sorted((method.inputs | method.red_lines) & galaxies.values.keys()):
        if isinstance(method, ByRuns):
            usable = screened.have([name])
            runs = [p.run for p in method.lines if name in p.inputs or name in method.red_lines]
            used[name] = usable & np.isin(run, runs)
            otherwise = f"it is not detected at S/N = {options.min_snr:g}"
        elif observed := list(observe(screened, [name]).values()):
            used[name] = usable = np.isfinite(observed[0].value)
            otherwise = "it is far below zero, or is undetected and has no error"
        else:
            continue
        lost = flagged & ~usable
        unexplained &= usable
        blank = np.isnan(galaxies.linear.get(name, galaxies.values[name]))
        absurd = ~blank & np.isnan(screened.linear.get(name, screened.values[name]))
        for reason, rows in (
            ("it is blank, or marked as not measured", blank),
            ("it is far outside the model's range", absurd),
            (otherwise, ~blank & ~absurd),
        ):
            dropped[f"{LABELS.get(name, name)}: {reason}"] = int(np.count_nonzero(lost & rows))
    dropped["a weak line: it contradicts the row's other lines"] = int(unexplained.sum())
    return used, dropped


def _count_sets(used: dict[str, np.ndarray], answered: np.ndarray) -> Counter[str]:
    """The number of answers that came from each set of lines and mass."""
    words = list(dict.fromkeys(word for name, word in _WORDS.items() if name in used))
    sets = np.zeros(len(answered), np.int16)
    for name in used.keys() & _WORDS.keys():
        sets |= used[name] * np.int16(1 << words.index(_WORDS[name]))
    counts, found = np.bincount(sets[answered]), Counter[str]()
    for bits in np.flatnonzero(counts):
        listed = ", ".join(word for i, word in enumerate(words) if bits >> i & 1) or "other inputs"
        found["from " + " and ".join(listed.rsplit(", ", 1))] = int(counts[bits])
    return found
