"""How well predictions agree with measurements, on plain arrays."""

import numpy as np

from linepredict.core.arrays import LOG10_E
from linepredict.core.estimates import Moments
from linepredict.models.evidence import RED, Line
from linepredict.models.inputs import LOG_UNIT, Measured

#: The share of a Gaussian within one sigma, and the number of sigma that is far off.
ONE_SIGMA, FAR = 0.683, 3.0
#: Above this S/N a line's error is as good as symmetric in dex.
SYMMETRIC_SNR = 7.0


def pulls(line: Measured, predicted: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Predicted less measured, in units of both errors, for a line that may be weak or negative.

    ``predicted`` and ``error`` are in dex. The scale is linear in the noise and logarithmic above.
    """
    # A strong line's error counts in dex: it is mostly a share of the flux, not a fixed noise.
    strong = line.detected(SYMMETRIC_SNR)
    width = np.where(strong, np.hypot(error / LOG10_E, line.error / line.value), error / LOG10_E)
    noise = np.where(strong, 1e-4 * line.value, line.error)
    predicted, seen = (np.arcsinh(x * width / noise) for x in (10**predicted, line.value))
    return (predicted - seen) / width


def red_prediction(found: Moments, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of a red line, in the unit of `Measured`, or of a ratio; and its error."""
    line = Line({"ratio": 1}) if name == "nii_halpha" else RED[name]
    value, slopes = line.at(found.means | {"halpha": found.halpha - LOG_UNIT})
    return value, found.error(**slopes)


def confusion(true: np.ndarray, predicted: np.ndarray, classes: int = 3) -> np.ndarray:
    """Counts with a row for each predicted class and a column for each true one, as in TE14."""
    known = (true < classes) & (predicted < classes)
    cells = predicted[known].astype(np.intp) * classes + true[known]
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def accuracy(counts: np.ndarray) -> tuple[float, float]:
    """The share of right classes in a confusion matrix, and the same with classes balanced."""
    totals = counts.sum(axis=0)
    recall = np.diag(counts)[totals > 0] / totals[totals > 0]
    return float(np.trace(counts) / totals.sum()), float(recall.mean())


def roc_curve(member: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates as the threshold falls. Both kinds must be present."""
    order = np.argsort(-probability)
    last_of_ties = np.append(np.diff(probability[order]) != 0, True)
    false, true = (np.append(0, np.cumsum(kind[order])[last_of_ties]) for kind in (~member, member))
    return false / false[-1], true / true[-1]


def auc(member: np.ndarray, probability: np.ndarray) -> float:
    false, true = roc_curve(member, probability)
    return float(np.trapezoid(true, false))


def mean_auc(true: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over the classes of the area under the ROC curve, each against the rest."""
    return float(np.mean([auc(true == i, p) for i, p in enumerate(probabilities)]))
