"""The shipped model on the galaxies that trained it; benchmarks/accuracy.py has unseen ones."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import linepredict as lp
from linepredict.tests.helpers import LUM, MPA, SDSS, measured, plain, residuals, rms, true_classes

PROBABILITIES = ("pred_p_sf", "pred_p_composite", "pred_p_agn")


def test_rounding_offsets_are_gone(catalogue):
    for run in range(8, 13):
        _, found = residuals(catalogue("sdss_main", "sdss_nearby"), run=run)
        assert np.abs(np.nanmedian(found, axis=1)).max() < 0.025, run


@pytest.mark.parametrize(("run", "targets"), [(8, (0.89, 0.83)), (10, (0.85, 0.80))])
def test_it_beats_the_printed_formulae(catalogue, run, targets):
    def ratio(*names):
        ours, printed = (
            residuals(catalogue(*names), run=run, model=m)[1] for m in ("default", "te14")
        )
        return rms(ours) / rms(printed)

    assert (ratio(*SDSS) < targets).all()
    assert max(ratio(name).max() for name in SDSS[: 5 if run == 8 else 4]) < 1.03


def test_dn4000_and_colour_help_auto_but_not_a_numbered_run(catalogue):
    table = catalogue(*SDSS[:3])
    table.remove_columns([name for name in table.colnames if name.startswith(("oii_", "sii_"))])
    (_, auto), (numbered, alone) = residuals(table), residuals(table, run=8)
    assert (rms(auto + 0 * alone) < 0.92 * rms(alone)).all()
    table.remove_columns(["d4000_n", "abs_g"])
    np.testing.assert_array_equal(residuals(table, run=8)[0]["pred_class"], numbered["pred_class"])


def test_a_spectrums_widths_make_up_for_the_mass(catalogue):
    nsa = catalogue("nsa")
    nsa = nsa[(nsa["halpha"] > 3 * nsa["halpha_err"]) & (nsa["nii6584"] > 3 * nsa["nii6584_err"])]
    nsa = nsa[nsa["halpha_err"] > 0]
    ours = lp.predict(nsa, columns={"log_stellar_mass": None}, min_snr=5)
    printed = lp.predict(nsa, model="te14", run=8, min_snr=5)
    rows = printed["pred_run"] == 8
    for line, target in ("halpha", 0.87), ("nii6584", 0.90):
        a, b = (
            plain(out[f"pred_{line}_flux"])[rows] / nsa[line][rows].value for out in (ours, printed)
        )
        assert rms(np.log10(a / 1e-17)) < target * rms(np.log10(b / 1e-17))


@pytest.mark.parametrize("scheme", ["stasinska2006", "kauffmann2003"])
def test_probabilities_add_up_to_the_real_classes(catalogue, scheme):
    out = lp.predict(catalogue(*SDSS), run=8, scheme=scheme, derive="classes")
    out = out[(out["measured_bpt_class"] != "unclassified") & (out["pred_run"] > 0)]
    np.testing.assert_allclose(sum(plain(out[name]) for name in PROBABILITIES), 1, atol=1e-12)
    for name, column in zip(("SF", "composite", "AGN"), PROBABILITIES, strict=True):
        member = out["measured_bpt_class"] == name
        assert plain(out[column]).sum() == pytest.approx(member.sum(), rel=0.1)
        assert roc_auc_score(member, plain(out[column])) > 0.9


@pytest.mark.parametrize("name", SDSS)
def test_classes_are_no_worse_than_printed(catalogue, name):
    table = catalogue(name)
    true, options = true_classes(table, "stasinska2006"), {"run": 8, "scheme": "stasinska2006"}
    ours, printed = (
        lp.predict(table, **options, model=m)["pred_class"] for m in ("default", "te14")
    )
    known = true != "unclassified"
    assert (ours == true)[known].sum() >= (printed == true)[known].sum()


def test_seyferts_are_told_from_liners(catalogue):
    table = catalogue("sdss_nearby")
    table = table[(true_classes(table) == "AGN") & (table["sii_6731_flux"] > 0)]
    sii = np.log10((table["sii_6717_flux"] + table["sii_6731_flux"]) / table["h_alpha_flux"])
    seyfert = np.log10(table["oiii_5007_flux"] / table["h_beta_flux"]) > 1.89 * sii + 0.76
    assert roc_auc_score(seyfert, plain(lp.predict(table, run=8)["pred_p_seyfert"])) > 0.85


@pytest.mark.parametrize("columns", [{}, {"dn4000": None}, {"log_stellar_mass": None}])
def test_rows_that_lose_a_faint_oiii_are_not_biased(catalogue, columns):
    table = catalogue("sdss_main", "sdss_nearby")
    out = lp.predict(table, columns=columns)
    missed = np.log10(plain(out["pred_nii6584_lum"])) - measured(table, "nii6584", 3)
    missed -= np.log10(plain(out["pred_halpha_lum"])) - measured(table, "halpha", 3)
    assert abs(np.nanmedian(missed[out["pred_flags"] & lp.Flag.NO_OIII > 0])) < 0.025


def test_faint_galaxies_are_answered_without_bias(catalogue):
    table, rng = catalogue(*SDSS[:3]), np.random.default_rng(0)
    table = table[np.isfinite(measured(table, "halpha", 5) + measured(table, "nii6584", 3))]
    true = true_classes(table)
    noise = plain(table["h_alpha_flux"]) / (4.5 * 1.5) * 10 ** rng.normal(0, 0.35, len(table))
    for column, scale in (MPA[line] for line in ("oii3726", "hbeta", "oiii5007")):
        table[f"{column}_flux"] += noise * rng.normal(size=len(table))
        table[f"{column}_flux_err"] = np.hypot(plain(table[f"{column}_flux_err"]), noise / scale)
    out = lp.predict(table, columns=dict.fromkeys(["oii3729", "oiii4959", "sii6717", "sii6731"]))
    missed = np.log10(plain(out["pred_halpha_lum"])) - measured(table, "halpha", 5)
    assert abs(np.nanmedian(missed)) < 0.05
    assert rms(missed) < 0.165
    rows = (out["pred_run"] > 0) & (true != "unclassified")
    found = lp.population(out[rows], "lgm_tot_p50", [8, 10, 10.6, 12])
    for low, high, fraction in found["low", "high", "f_agn"]:
        part = rows & (table["lgm_tot_p50"] >= low) & (table["lgm_tot_p50"] < high)
        assert fraction == pytest.approx(np.mean(true[part] == "AGN"), abs=0.05)


def test_galaxies_that_are_moved_to_high_redshift_keep_their_agn(catalogue):
    table = catalogue(*SDSS[:3])
    lines = {name: 10 ** measured(table, name, 3) * LUM for name in ("hbeta", "oiii5007")}
    rows = np.isfinite(lines["hbeta"] + lines["oiii5007"]) & (table["lgm_tot_p50"] > 0)

    def share(z):
        moved = {name: line[rows] * (1 + z) ** 3 for name, line in lines.items()}
        out = lp.predict(**moved, log_stellar_mass=table["lgm_tot_p50"][rows], redshift=z)
        return np.nanmean(plain(out["pred_p_agn"]))

    assert min(share(0.8), share(1.3)) > 0.85 * share(0.1)


def test_distant_galaxies_without_a_mass_may_be_agn_about_as_often_as_nearby_ones(catalogue):
    # Of SDSS's galaxies with these lines, 13-19% are AGN. MOSDEF's table had most of its removed.
    table = catalogue("mosdef")
    chances = plain(lp.predict(table, columns={"log_stellar_mass": None})["pred_p_agn"])
    for rows in table["redshift"] < 1.85, table["redshift"] > 1.85:
        assert 0.1 < np.nanmean(chances[rows]) < 0.22


def test_mosdef_has_no_offset_and_its_errors_cover(catalogue):
    table = catalogue("mosdef")
    for rows in table["redshift"] < 1.85, table["redshift"] > 1.85:
        scores = lp.validate(table[rows]).scores[:3:2]
        assert np.abs(scores["offset"]).max() < 0.06
        assert ((scores["coverage"] > 0.6) & (scores["coverage"] < 0.8)).all()
