"""The part of accuracy.py that asks whether answers follow from the evidence."""

from itertools import product

import numpy as np
from unseen import (
    BLUE,
    MASS,
    MODELS,
    RUN8,
    UNIT,
    above,
    having,
    misses,
    row,
    scored,
    summary,
    true_classes,
    unseen,
)

# isort: split
from surveys import SDSS, plain, read

import linepredict as lp
from linepredict.physics.dust import Curve

THREE = (*RUN8, "oii3726")


def rms(out):
    return np.sqrt(np.nanmean(misses(out)[0][:2] ** 2, axis=1))


def with_other_lines(table, rng):
    """The sums, and the lines that few of these tables have, from the lines that they do have."""
    line = {
        name: plain(table[name]) for name in ("hbeta", "oiii5007", "oii3726", "halpha", "nii6584")
    }
    curve = Curve()
    ebv = curve.excess(np.log10(line["halpha"] / line["hbeta"]))
    for name, case_b in ("hgamma", 0.468), ("hdelta", 0.259):
        line[name] = (
            case_b * line["hbeta"] * 10 ** (curve.loss("hbeta", ebv) - curve.loss(name, ebv))
        )
    line["neiii3869"] = 0.09 * line["oiii5007"] * 10 ** rng.normal(0, 0.2, len(table))
    line["sii6717"] = plain(table["sii6717"])
    line["halpha_nii"] = line["halpha"] + 1.339 * line["nii6584"]
    line["hbeta_oiii"] = line["hbeta"] + 1.336 * line["oiii5007"]
    return line


def added_lines():
    table, rng = scored(), np.random.default_rng(0)
    table.sort("fold")  # as `unseen` returns it
    lines = with_other_lines(table, rng)
    extra = ("hgamma", "hdelta", "neiii3869", "sii6717", "halpha_nii")
    print("A line added at S/N 0.03, 0.3, 1 and 3: the most that an rms grows, and the least cover")
    for inputs, names in (
        (THREE, extra),
        (RUN8, ("oii3726",)),
        ((MASS, "oii3726"), (*BLUE, *extra, "hbeta_oiii")),
        (THREE[1:], extra),
    ):
        before = unseen(table, inputs)
        rows = before["pred_run"] > 0
        print("  to", *inputs, summary(before))
        for name in names:
            growth, cover, has = [], [], rows & np.isfinite(lines[name])
            for snr in 0.03, 0.3, 1, 3:
                noise = np.nanmedian(lines[name]) / snr * 10 ** rng.normal(0, 0.1, len(table))
                noisy = table.copy()
                noisy[name] = (lines[name] + noise * rng.normal(size=len(table))) * UNIT
                noisy[f"{name}_err"] = noise * UNIT
                after = unseen(noisy, (*inputs, name))[has]
                residuals, errors = (x[:2, after["pred_run"] > 0] for x in misses(after))
                growth.append(np.max(rms(after) - rms(before[has])))
                cover.append(np.mean(np.abs(residuals) < errors, axis=1).min())
            print(f"    {name:11}", row(growth, "+.4f"), " ", row(cover, ".0%"))


def precise_balmer_lines():
    table, rng = above(scored(), 3, *BLUE), np.random.default_rng(0)
    lines = with_other_lines(table, rng)
    for name in "hbeta", "hgamma":
        table[name] = lines[name] * rng.normal(1, 0.01, len(table)) * UNIT
        table[f"{name}_err"] = 0.01 * lines[name] * UNIT
    without, given = (unseen(table, (*THREE, *more)) for more in ((), ("hgamma",)))
    print(f"Hbeta and Hgamma to 1%: {rms(given)[0] / rms(without)[0]:.2f}", summary(given))


def few_lines():
    for line, run in ("oii3726", 6), ("oiii5007", 5):
        for name in SDSS[:4]:
            table = above(scored(name), 3, line)
            printed = unseen(table, (MASS, line), model="te14", run=run)
            ours = unseen(table, (MASS, line))[printed["pred_run"] > 0]
            print(f"{line} and mass, {name:13}", summary(ours), " printed", row(rms(printed)))
    table = above(scored(), 3, *THREE[1:])
    for inputs in THREE, (MASS, "oii3726"), THREE[1:]:
        out = unseen(table, inputs)
        out = out[out["pred_run"] > 0]
        true = np.mean(true_classes(out, "kauffmann2003") == "AGN")
        print(f"AGN share {true:.3f}, found {out['pred_p_agn'].mean():.3f} from", *inputs)
    table = above(scored(), 3, "oiii5007")
    table["hbeta_oiii"] = with_other_lines(table, np.random.default_rng(0))["hbeta_oiii"] * UNIT
    table["hbeta_oiii_err"] = np.hypot(table["hbeta_err"], 1.336 * table["oiii5007_err"])
    alone, summed = (unseen(table, (MASS, line)) for line in ("oiii5007", "hbeta_oiii"))
    print(f"hbeta_oiii over [OIII]: {rms(summed)[0] / rms(alone)[0]:.2f}", summary(summed))


def distant_agn():
    table = above(scored(), 3, *BLUE)
    area = 10 ** lp.log_luminosity(1 * UNIT, table["redshift"]).filled(np.nan)
    # Real galaxies of one mass brighten by about the fifth power, from a fibre to all their light.
    for inputs, power in product((THREE, THREE[1:]), (3, 5)):
        shares = []
        for z in 0.1, 0.8, 1.3, 2.2:
            moved = table.copy()
            for name in (n for line in THREE[1:] for n in (line, f"{line}_err")):
                moved[name] = plain(table[name]) * area * (1 + z) ** power
                moved[name].unit = "erg / s"
            moved["redshift"] = z
            shares.append(np.nanmean(unseen(moved, inputs)["pred_p_agn"]))
        print(f"Mean P(AGN) times (1+z)^{power}, z = 0.1, 0.8, 1.3, 2.2:", row(shares), *inputs)


def whole_galaxies():
    """No model has seen these two tables, so each of the four predicts a quarter of the rows."""
    grism = read("cosmos_grism").copy()
    grism["fold"] = np.arange(len(grism)) % len(MODELS)
    for name, table in ("any", grism), ("detected", above(grism, 3, "halpha_nii")):
        out = unseen(table, (MASS, "oiii"))
        out = out[out["pred_run"] > 0]
        blend = out["halpha_nii"].quantity.to_value("erg / (s cm2)")
        missed = np.log10(plain(out["pred_halpha_nii_flux"]) / blend)
        print(
            f"cosmos_grism, {len(out)} with {name} blend: offset {np.nanmedian(missed):+.3f}, "
            f"rms {np.sqrt(np.nanmean(missed**2)):.3f}"
        )
    table = above(above(having(read("ecalifa"), MASS), 5, "halpha"), 3, "nii6584")
    for inputs in (*RUN8, "oii"), (MASS, "oii"):
        print("ecalifa", summary(unseen(table, inputs)), *inputs)


PARTS = (added_lines, precise_balmer_lines, few_lines, distant_agn, whole_galaxies)
