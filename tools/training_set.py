"""The nearby galaxies that the default model's network learns from."""

import numpy as np
from network.examples import Examples
from surveys import past_the_gate, read

#: The weight of each table's rows. The samples like TE14's count for more, or the dwarfs and the
#: post-starbursts would set the prior.
TABLES = {
    "sdss_main": 5.5,
    "sdss_nearby": 3.6,
    "sdss_quenched": 2.3,
    "sdss_dwarfs": 1.0,
    "sdss_z01": 1.5,
    "sdss_ew": 0.15,
    "nsa": 3.3,
    "desi_sv3": 0.42,
    "sdss_extreme": 1.5,
    "desi_dwarfs": 0.7,
}
#: These tables teach shapes, but not their zero points.
FOREIGN = ("desi_sv3",)
#: The extra weight of a galaxy at log L(Hbeta) = 41, over one at 40: bright ones are rare nearby.
BRIGHT_WEIGHT = 1.5
#: In dex, by how much these tables' masses lie above MPA/JHU's.
MASS_OFFSETS = {"nsa": 0.10, "desi_sv3": 0.2}
#: These tables' lines are dereddened, so only their ratios are labels.
DEREDDENED = ("sdss_extreme", "desi_dwarfs")
#: ``sdss_ew`` has no errors. An EW of 1 A is about S/N = 3 in SDSS spectra.
EW_ERROR = 0.33


@np.errstate(all="ignore")
def training_set(without=None):
    """The examples and their weights, from all galaxies or without those of one fold."""
    parts, weights = [], []
    for name, weight in TABLES.items():
        table = read(name)[read(name)["fold"] != without]
        if name == "sdss_ew":
            for column in [column for column in table.colnames if column.startswith("ew_")]:
                table[f"{column}_err"] = EW_ERROR
        examples = Examples.of(past_the_gate(table))
        examples = examples.take(np.flatnonzero(np.isfinite(examples.labels["ratio"])))
        observed, labels = examples.observed, examples.labels
        labels["foreign"][:] = name in FOREIGN
        observed["log_stellar_mass"].value[:] -= MASS_OFFSETS.get(name, 0)
        if name in DEREDDENED:
            labels["halpha"][:] = np.nan
        parts.append(examples)
        bright = np.clip(np.nan_to_num(labels["hbeta"]), 0, 1)
        weights.append(weight * (1 + BRIGHT_WEIGHT * bright))
    return Examples.joined(parts), np.concatenate(weights)
