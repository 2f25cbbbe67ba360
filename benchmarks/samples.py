"""Fractions, sums, medians and validations of samples of unseen galaxies.

python benchmarks/samples.py FOLDER [PART ...]

FOLDER holds the four models that benchmarks/accuracy.py keeps. The part ``floors`` measures the
constants of linepredict/analysis/expectations.py.
"""

import sys
import time
import warnings
from functools import cache, partial
from pathlib import Path

import astropy.units as u
import numpy as np
from astropy.table import vstack
from unseen import BLUE, CLASSES, MASS, MODELS, SDSS, having, plain, read, scored, sdss

import linepredict as lp
from linepredict.analysis import expectations
from linepredict.models.zero_points import NEARBY
from linepredict.pipeline.stored import Stored

INPUTS = {
    "three lines and a mass": (MASS, "oii3726", *BLUE),
    "three lines": ("oii3726", *BLUE),
    "[OII] and mass": (MASS, "oii3726"),
}
DERIVE = ("sfr", "metallicity")
#: The medians that are judged, and whether their errors are in dex.
MEDIANS = {"halpha_lum": True, "log_nii_halpha": False, "sfr": True, "oh_pp04_o3n2": False}


@cache
def predicted(inputs, **options):
    """Each galaxy by the model that did not see it, beside its measured values as ``true_*``."""
    table, parts = scored(*SDSS), []
    for fold, model in MODELS.items():
        part = table[table["fold"] == fold]
        used = [n for n in part.colnames if n.removesuffix("_err") in ("redshift", *INPUTS[inputs])]
        out = lp.predict(part[used], derive=DERIVE, **{"model": model} | options)
        x, y = (np.log10(plain(part[a] / part[b])) for a, b in (("nii6584", "halpha"), BLUE[::-1]))
        strong = np.all([part[n] > 3 * part[f"{n}_err"] for n in BLUE], axis=0)
        out["true_class"] = np.where(strong, lp.bpt_class(x, y, "kauffmann2003"), "")
        area = plain(out["pred_halpha_lum"]) / plain(out["pred_halpha_flux"]) * 1e-17
        halpha, hbeta, oiii = (plain(part[n]) * area for n in ("halpha", *BLUE))
        rate = lp.star_formation_rate(halpha * u.erg / u.s, hbeta * u.erg / u.s)
        out["true_halpha_lum"], out["true_log_nii_halpha"] = halpha, x
        out["true_sfr"] = np.where(out["true_class"] == "AGN", np.nan, plain(rate))
        out["true_oh_pp04_o3n2"] = 8.73 - 0.32 * (y - x)
        out["table"], out["true_mass"] = part["table"], part[MASS]
        out["log_luminosity_5007"], out["excitation"] = np.log10(oiii), y
        parts.append(out[out["pred_run"] > 0])
    out = vstack(parts, metadata_conflicts="silent")
    out.meta["LPMODEL"] = options.get("model", "default")
    return out


def classified(inputs, tables=SDSS[:3], **options):
    out = predicted(inputs, **options)
    return out[(out["true_class"] != "") & np.isin(out["table"], tables)]


def pulls(found, rows):
    """For each class, the fraction less the truth, over its error."""
    names = [f"f_{name.lower()}" for name in CLASSES]
    true = [np.mean(rows["true_class"] == name) for name in CLASSES]
    return np.array([(found[n] - t) / found[f"{n}_err"] for n, t in zip(names, true, strict=True)])


def mixes():
    print("600 galaxies with 2%, 30% and 60% AGN, 20 times")
    cases = [(name, {}) for name in INPUTS]
    for inputs, options in *cases, (next(iter(INPUTS)), {"model": "te14", "scheme": "kauffmann"}):
        out, rng, found = classified(inputs, **options), np.random.default_rng(0), []
        agn = out["true_class"] == "AGN"
        for count in [12, 180, 360] * 20:
            parts = (agn, count), (~agn, 600 - count)
            rows = out[np.hstack([rng.choice(np.flatnonzero(k), n, False) for k, n in parts])]
            row = lp.population(rows)[0]
            found.append([row["f_agn"], row["f_agn_err"], *np.abs(pulls(row, rows))])
        found = np.reshape(found, (20, 3, -1))
        shares, errors = found[..., :2].mean(axis=0).T
        print(
            f"  {inputs} {options.get('model', '')}: {shares.round(3)} +- {errors.round(3)}; "
            f"recovered {(np.diff(shares) / [0.28, 0.3]).round(2)}; worst pulls of SF, composite, "
            f"AGN {found[..., 2:].max(axis=(0, 1)).round(1)}"
        )


def bins():
    print("f_agn less the truth, in quartiles; three lines and a mass")
    out = classified("three lines and a mass")
    for by in MASS, "log_luminosity_5007", "excitation", "pred_log_nii_halpha", "pred_halpha_lum":
        values = plain(out[by])
        edges = np.quantile(values, np.linspace(0, 1, 5))
        values = plain(out["true_halpha_lum"]) if by == "pred_halpha_lum" else values
        agn = np.histogram(values[out["true_class"] == "AGN"], edges)[0]
        counts, found = np.histogram(values, edges)[0], lp.population(out, by, edges)
        print(f"  {by}: {plain(found['f_agn'] - agn / counts).round(3)}", end=" ")
        print(
            f"+- {plain(found['f_agn_err']).round(3)}; counts",
            plain(found["count"] / counts).round(2),
        )


def tables():
    print("Each table as a sample: pulls of the fractions; pulls of the medians; sums over truth")
    for inputs in INPUTS:
        print(f"  {inputs}; medians of {', '.join(MEDIANS)}; sums of halpha_lum, sfr")
        for name, names in (
            {name: (name,) for name in SDSS} | {"the first three": SDSS[:3]}
        ).items():
            rows = classified(inputs, names)
            if len(rows) < 100:
                continue
            row = lp.population(rows)[0]
            medians = [
                plain(row[f"median_{n}"] / row[f"median_{n}_err"])
                * (1 - true_median(rows, n) / plain(row[f"median_{n}"]))
                for n in MEDIANS
            ]
            everything = predicted(inputs)[np.isin(predicted(inputs)["table"], names)]
            whole = lp.population(everything)[0]["sum_halpha_lum"].value
            sums = (
                whole / everything["true_halpha_lum"].sum(),
                row["sum_sfr"].value / np.nansum(rows["true_sfr"]),
            )
            print(
                f"    {name:16}", pulls(row, rows).round(1), np.round(medians, 1), np.round(sums, 2)
            )


def true_median(rows, name):
    values = plain(rows[f"true_{name}"])
    if name.startswith("oh_"):
        values = values[np.isfinite(plain(rows[f"pred_{name}"]))]
    return np.nanmedian(values)


def floors():
    """The rms between the tables. The floor of the medians is that of the worst quantity."""
    for inputs in INPUTS:
        samples = [rows for name in SDSS if len(rows := classified(inputs, (name,))) > 100]
        odds = rms([log_odds_missed(rows) for rows in samples])
        shared = rms([[median_missed(rows, name) for name in MEDIANS] for rows in samples])
        print(f"{inputs}: ODDS_FLOORS {odds.round(2)}, SHARED_ERROR {shared.max():.2f}")
    # Half of each shift with redshift is taken as its error.
    table, growth = read("mosdef"), []
    for lines in BLUE, BLUE[1:]:
        blue = table[[n for n in table.colnames if n.removesuffix("_err") in (MASS, *lines)]]
        out, nearby = (
            lp.predict(blue, redshift=table["redshift"], derive=DERIVE, evolution=evolution)
            for evolution in (True, False)
        )
        for name in MEDIANS:
            out[f"true_{name}"] = plain(nearby[f"pred_{name}"])
            growth.append(median_missed(out, name) / 2 / expectations.SHARED_ERROR)
    distance = np.log10((1 + np.median(plain(table["redshift"]))) / (1 + NEARBY))
    print(f"MOSDEF, with and without Hbeta: GROWTH {rms(growth) / distance:.1f}")
    names = ("ODDS_FLOORS", "SHARED_ERROR", "GROWTH", "WITHOUT_MASS")
    print("In use:", *(f"{name} {getattr(expectations, name)};" for name in names))


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


def median_missed(rows, name):
    """In units of the mean stated error."""
    median, true = np.nanmedian(plain(rows[f"pred_{name}"])), true_median(rows, name)
    missed = np.log10(median / true) if MEDIANS[name] else median - true
    error = f"pred_{name.removesuffix('_lum')}_err" + "_dex" * MEDIANS[name]
    return missed / np.nanmean(plain(rows[error]))


def log_odds_missed(rows):
    """The factors that make the probabilities add up to the truth, less those for the priors."""
    true = np.array([np.mean(rows["true_class"] == name) for name in CLASSES])
    full = np.array([plain(rows[f"pred_p_{name.lower()}"]) for name in CLASSES])
    logs = []
    for odds in full, expectations.expectations(Stored(rows), full).priors:
        factors = np.ones(3)
        for _ in range(200):
            factors *= true / np.mean(factors[:, None] * odds / (factors @ odds), axis=1)
        logs.append(np.log(factors[1:] / factors[0]))
    return logs[0] - logs[1]


def shallow():
    print("Offsets of Halpha and the ratio, as measured and at a median Halpha S/N of 1.5")
    for name in SDSS[:4]:
        table, rng = having(sdss(name), MASS, "halpha", "nii6584"), np.random.default_rng(0)
        table = table[
            lp.predict(table[[n for n in table.colnames if "halpha" not in n]])["pred_run"] > 0
        ]
        noisy, noise = table.copy(), np.median(plain(table["halpha"])) / 1.5
        for line in "halpha", "nii6584":
            noisy[line] += rng.normal(0, noise, len(table))
            noisy[f"{line}_err"][:] = np.hypot(plain(table[f"{line}_err"]), noise)
        for check in map(lp.validate, (table, noisy)):
            print(
                f"  {name:14}",
                plain(check.scores["offset"][:3:2]).round(3),
                [problem[:40] for problem in check.problems],
                check.train_command,
            )


def speed():
    def seconds(call):
        start = time.process_time()
        return call(), time.process_time() - start

    for size in 200_000, 1_000_000:
        table = lp.simulate(size, redshift=(0.05, 0.3))
        table["halpha"] *= 1.2  # so that the trainings are tried
        for derive in (), ("dust", "sfr", "metallicity"):
            out, base = seconds(partial(lp.predict, table, derive=derive))
            calls = {"by mass": partial(lp.population, out, MASS, 8)}
            calls["by luminosity"] = partial(
                lp.population, out, "pred_halpha_lum", np.logspace(39.5, 42.5, 9)
            )
            if not derive:
                calls["validate"] = partial(lp.validate, table)
            ratios = [f"{name} {seconds(call)[1] / base:.1f}x" for name, call in calls.items()]
            print(
                f"{size} rows {derive}: predict {base:.2f} s of processor time;", ", ".join(ratios)
            )


if __name__ == "__main__":
    np.seterr(all="ignore")
    warnings.simplefilter("ignore")
    MODELS.update({n: lp.Model.load(Path(sys.argv[1]) / f"without_{n}.json") for n in range(4)})
    for part in sys.argv[2:] or ("floors", "mixes", "bins", "tables", "shallow", "speed"):
        globals()[part]()
