"""The method of Teimoorinia & Keown 2018: networks that give the class directly."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from astropy.table import QTable

from linepredict.core import names
from linepredict.core.classes import AGN_CLASSES, CLASSES
from linepredict.core.galaxies import Galaxies
from linepredict.errors import InputError, one_of
from linepredict.inputs.advice import column_option
from linepredict.inputs.layout import Layout
from linepredict.io.progress import progress as progress_bar
from linepredict.models import scores
from linepredict.models.engine import estimate
from linepredict.models.model import Model
from linepredict.models.network import Network
from linepredict.models.options import ModelOptions
from linepredict.models.predictor import Classifier
from linepredict.physics.measured import measured_agn_classes, measured_classes
from linepredict.pipeline.options import Options
from linepredict.pipeline.sources import as_table
from linepredict.training.optimise import Weights, average, descend
from linepredict.training.sample import HELD_OUT, read_sample, require_red_lines, split_draws

STARTS, KEPT = 25, 20
MOST_OF_A_CLASS, FEWEST_OF_A_CLASS = 5000, 20
_USUAL_INPUTS = ("oiii5007/hbeta", "log_stellar_mass")
_CLASSES = {"classes": tuple(CLASSES[:3].tolist()), "seyfert": tuple(AGN_CLASSES[:2].tolist())}


@dataclass
class _Task:
    """Labelled galaxies: a balanced set to learn from, and the rest to be scored on."""

    galaxies: Galaxies
    labels: np.ndarray
    classes: tuple[str, ...]
    learning: np.ndarray
    stopping: np.ndarray
    held_out: np.ndarray

    def fit(self, inputs: tuple[str, ...], seed: int, advance: Callable) -> list[Network]:
        """The best of many starts, each stopped early, by their AUC on the stopping rows."""
        rng, rows = np.random.default_rng(seed), np.append(self.learning, self.stopping)
        x = np.stack([self.galaxies.get(name)[rows] for name in inputs])
        weights = Weights(inputs, x[:, : len(self.learning)], len(self.classes))
        truth, starts = np.equal.outer(range(len(self.classes)), self.labels[rows]), []
        for _ in range(STARTS):
            starts.append(descend(weights, x, truth, len(self.learning), rng))
            advance(1)
        return sorted(starts, key=lambda network: -self.auc(network, self.stopping))[:KEPT]

    def probabilities(self, network: Network, rows: np.ndarray) -> np.ndarray:
        return Classifier(self.classes, "", network)(self.galaxies.take(rows))

    def auc(self, network: Network, rows: np.ndarray) -> float:
        """The mean AUC as if the classes were equally common, as they are in the paper."""
        labels, probabilities = self.labels[rows], self.probabilities(network, rows)
        pairs = [(i, np.isin(labels, (i, j))) for i, j in permutations(range(len(self.classes)), 2)]
        return float(np.mean([scores.auc(labels[p] == i, probabilities[i, p]) for i, p in pairs]))


def _input_names(layout: Layout, inputs: Iterable[str] | str) -> tuple[str, ...]:
    """A column that serves an input goes by the input's name, and so passes the gate's checks."""
    served = {column: names.ALTERNATIVES.get(name, name) for name, column in layout.found.items()}

    def resolve(part: str) -> str:
        part = names.ALTERNATIVES.get(part, part)
        if part not in names.VALUES:
            return served.get(column := layout.column(part), column)
        if not layout.has(part):
            raise InputError(f"No column serves as {part}. Pass {column_option(part)}.")
        return part

    given = [inputs] if isinstance(inputs, str) else list(inputs)
    if not given:
        raise InputError("Name at least one input, such as 'oiii5007/hbeta'.")
    return tuple("/".join(map(resolve, name.split("/", 1))) for name in given)


def _task(layout: Layout, options: Options, inputs: set[str], target: str, seed: int) -> _Task:
    require_red_lines(layout, "A classifier", ("halpha", "nii6584"), ("ew_halpha", "ew_nii6584"))
    galaxies, classes = read_sample(layout, options, inputs), _CLASSES[target]
    if target == "seyfert":
        labels = measured_agn_classes(galaxies)
    else:
        labels = measured_classes(galaxies, options.scheme)
    usable = galaxies.have(inputs) & (labels < len(classes))
    held_out = usable & (split_draws(layout, seed) < HELD_OUT)
    members = [np.flatnonzero(usable & ~held_out & (labels == i)) for i in range(len(classes))]
    for i, name in enumerate(classes):
        if len(members[i]) < FEWEST_OF_A_CLASS or not (labels[held_out] == i).any():
            raise InputError(
                f"Only {np.sum(usable & (labels == i))} galaxies with these inputs are {name} by "
                f"their measured lines; a classifier needs {2 * FEWEST_OF_A_CLASS} of each class. "
                "Add galaxies, use fewer inputs, or lower min_snr (--min-snr)."
            )
    rng, size = np.random.default_rng(seed), min(MOST_OF_A_CLASS, *map(len, members))
    balanced = np.stack([rng.permutation(rows)[:size] for rows in members])
    learning, stopping = (part.ravel() for part in np.split(balanced, [int(0.7 * size)], axis=1))
    return _Task(galaxies, labels, classes, learning, stopping, np.flatnonzero(held_out))


def train_classifier(
    layout: Layout, options: Options, given: Any, target: str, seed: int, progress: bool
) -> Model:
    """The default model, with the probabilities of a classifier in the place of its own."""
    inputs = _input_names(layout, _USUAL_INPUTS if given is None else given)
    task = _task(layout, options, set(inputs), target, seed)
    with progress_bar(STARTS, progress) as advance:
        network = average(task.fit(inputs, seed, advance), np.eye(len(task.classes)))
    true, count = task.labels[task.held_out], len(task.classes)
    probabilities = task.probabilities(network, task.held_out)
    # Balanced classes find too many rare ones, so predictions take the table's own mix.
    mix = np.bincount(task.labels[task.galaxies.have(inputs)], minlength=count)[:count]
    natural = replace(network, offsets=network.offsets + np.log(mix / mix.sum()))

    found: Any = estimate(task.galaxies.take(task.held_out), ModelOptions(scheme=options.scheme))
    theirs = found.probabilities[:3] if count == 3 else [p := found.probabilities[3], 1 - p]
    ours, rates = task.probabilities(natural, task.held_out), np.linspace(0, 1, 201)
    provenance = {
        "scores": [
            {"inputs": " ".join(inputs), "model": "trained"} | _scores(true, ours),
            {"inputs": "all", "model": "default"} | _scores(true, np.array(theirs)),
        ],
        "balanced_auc": task.auc(network, task.held_out),
        "confusion": scores.confusion(true, probabilities.argmax(axis=0), count).tolist(),
        "roc": {
            name: np.interp(rates, *scores.roc_curve(true == i, probabilities[i])).tolist()
            for i, name in enumerate(task.classes)
        },
    }
    classifier = Classifier(task.classes, options.scheme, natural)
    return replace(Model.load("default"), provenance=provenance, classifier=classifier)


def _scores(true: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    known = np.isfinite(probabilities[0])
    true, probabilities, count = true[known], probabilities[:, known], len(probabilities)
    row: dict[str, Any] = {"rows": len(true)}
    if len(set(true.tolist())) == count:
        right, balanced = scores.accuracy(scores.confusion(true, probabilities.argmax(0), count))
        auc = scores.mean_auc(true, probabilities)
        row |= {"accuracy": right, "balanced_accuracy": balanced, "mean_auc": auc}
    return row


def rank_inputs(
    source: Any,
    input_sets: Iterable[Sequence[str] | str],
    *,
    target: str = "classes",
    seed: int = 0,
    progress: bool = True,
    hdu: int | str | None = None,
    **table_options: Any,
) -> QTable:
    """Rank sets of inputs by how well they classify, as in Figure 9 of TK18.

    Parameters
    ----------
    source : table, DataFrame or path-like
        Galaxies with measured H-alpha and [NII]. Only rows that have every input are used.
    input_sets : list of list of str
        Each entry names inputs, other columns, or ratios of two such as ``"oiii5007/hbeta"``.
    target : {"classes", "seyfert"}
    seed, progress, hdu, **table_options
        As for `train`.

    Returns
    -------
    `~astropy.table.QTable`
        The best set first, with the mean and the standard deviation over 20 networks of the AUC
        on held-out galaxies, for balanced classes.

    Examples
    --------
    >>> import linepredict as lp
    >>> nearby = lp.simulate(1500, redshift=(0.05, 0.3))
    >>> sets = [["oiii5007/hbeta"], ["oiii5007/hbeta", "log_stellar_mass"]]
    >>> print(lp.rank_inputs(nearby, sets)["inputs"][0])
    oiii5007/hbeta, log_stellar_mass
    """
    options = Options.for_reading(model="te14", **table_options)
    layout = options.layout(as_table(source, hdu).columns)
    sets = [_input_names(layout, inputs) for inputs in input_sets] or [_input_names(layout, ())]
    every = {name for inputs in sets for name in inputs}
    task = _task(layout, options, every, one_of("target", target, _CLASSES), seed)
    rows = []
    with progress_bar(STARTS * len(sets), progress) as advance:
        for inputs in sets:
            aucs = [task.auc(network, task.held_out) for network in task.fit(inputs, seed, advance)]
            rows.append((", ".join(inputs), np.mean(aucs), np.std(aucs), len(task.held_out)))
    rows.sort(key=lambda row: -row[1])
    return QTable(rows=rows, names=("inputs", "mean_auc", "mean_auc_std", "rows"))
