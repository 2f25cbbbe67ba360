"""The joint model's training set: what was observed of each galaxy, and what is true."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from linepredict.core.arrays import LOG10_E
from linepredict.core.galaxies import Galaxies
from linepredict.core.lines import NII_6548_SHARE
from linepredict.models.features import SPREADS, softened
from linepredict.models.inputs import DETECTED, INPUTS, Measured, Observed, measured, observe
from linepredict.models.zero_points import analogues
from linepredict.physics.measured import BPT_LINES, measured_agn_classes

#: The lines that the network reads. Every other is weighed afterwards, and needs no training.
READ_LINES = ("hbeta", "oiii5007", "oii")
#: Only DESI has an EW of Hgamma, so other surveys' values of it would get DESI's habits: on SDSS
#: spectra it raises the ratio's rms from 0.11 to 0.14. The flux of Hgamma is weighed in its place.
READ_WIDTHS = ("ew_hbeta", "ew_oiii5007", "ew_oii", "ew_halpha_nii")
#: Halpha / Hbeta where Hbeta is undetected, and its relative scatter.
USUAL_DECREMENT, _DECREMENT_SCATTER = 4.7, 0.25


@dataclass
class Examples:
    """Galaxies with what was observed of them, and what is known to be true."""

    observed: Observed
    #: The `QUANTITIES`, with luminosities in units of `LOG_UNIT`; ``seyfert``, 1 or 0; and the
    #: variance of [SII], and of a ratio whose [NII] was undetected. NaN where unknown.
    #: ``foreign`` marks the rows of a survey whose zero points are not to be learnt.
    labels: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.labels["ratio"])

    def take(self, rows: np.ndarray) -> "Examples":
        observed = {name: Measured(v[rows], e[rows]) for name, (v, e) in self.observed.items()}
        return Examples(observed, {name: label[rows] for name, label in self.labels.items()})

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        observed = {
            name: Measured(*np.concatenate([part.observed[name] for part in parts], axis=1))
            for name in parts[0].observed
        }
        labels = {name: np.concatenate([p.labels[name] for p in parts]) for name in parts[0].labels}
        return cls(observed, labels)

    @classmethod
    def of(cls, galaxies: Galaxies, inputs: Collection[str] = INPUTS) -> "Examples":
        """Every input of the network is present, if only as NaN."""
        nothing = Measured(*np.full((2, len(galaxies)), np.nan, np.float32))
        halpha, nii = measured(galaxies, "halpha"), measured(galaxies, "nii6584")
        given, every = observe(galaxies, inputs), observe(galaxies)
        hbeta, oiii, oii = (every.get(name, nothing) for name in READ_LINES)
        labels = _labels(hbeta, oiii, halpha, nii)
        labels["oii"] = np.log10(_positive(oii)) - labels["hbeta"]
        sii = every.get("sii", nothing)
        labels["sii"] = np.log10(_positive(sii)) - labels["halpha"]
        labels["sii_variance"] = (LOG10_E * sii.error / _positive(sii)) ** 2
        widths = [measured(galaxies, f"ew_{name}") for name in BPT_LINES]
        for name, label in _labels(*widths).items():
            if name not in ("halpha", "hbeta"):
                labels[name] = np.where(np.isnan(halpha.value), label, labels[name])
        kinds = measured_agn_classes(galaxies)
        labels["seyfert"] = np.where(kinds < 2, 1 - kinds, np.nan).astype(np.float32)
        labels["foreign"] = np.zeros(len(galaxies), bool)

        given = analogues(given, galaxies.redshift(), {})
        blend = 1 + (1 + NII_6548_SHARE) * 10 ** labels["ratio"]
        given.setdefault("ew_halpha_nii", widths[2].times(blend))
        return cls(
            {n: given.get(n, nothing) for n in (*READ_LINES, *READ_WIDTHS, *SPREADS)}, labels
        )


def _positive(line: Measured) -> np.ndarray:
    return np.where(line.detected(DETECTED), line.value, softened(line))


def _labels(
    hbeta: Measured, oiii: Measured, halpha: Measured, nii: Measured
) -> dict[str, np.ndarray]:
    """Undetected lines count too: leaving them out would bias every weak line upwards."""
    red = np.where(halpha.detected(DETECTED), halpha.value, np.nan)
    expected = red / USUAL_DECREMENT
    share = 1 / (1 + (hbeta.error / (_DECREMENT_SCATTER * expected)) ** 2)
    guess = np.maximum(expected + share * (hbeta.value - expected), expected / 2)
    blue = np.where(hbeta.detected(DETECTED), hbeta.value, guess)
    ratio = _positive(nii) / red
    return {
        "ratio": np.log10(ratio),
        "ratio_variance": ~nii.detected(DETECTED) * (0.3 * nii.error / (ratio * red)) ** 2,
        "excitation": np.log10(_positive(oiii) / blue),
        "halpha": np.log10(red),
        "hbeta": np.log10(blue),
        "classified": hbeta.detected(DETECTED) & oiii.detected(DETECTED) & (ratio > 0),
    }
