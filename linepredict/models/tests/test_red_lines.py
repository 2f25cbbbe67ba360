"""Measured H-alpha and [NII], and their blend, together with the prediction."""

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable, Table
from hypothesis import given
from hypothesis import strategies as st

import linepredict as lp
from linepredict import Flag
from linepredict.tests.helpers import FLUX, area, assert_same, flags, galaxy, plain

EVERYTHING = ["dust", "sfr", "metallicity", "classes"]
models = pytest.mark.parametrize("model", ["default", "te14"])


def with_red(halpha=np.nan, nii=np.nan, snr=100, **changes):
    """Keywords, with the red lines in units of the galaxy's H-beta."""
    lines = {"halpha": halpha * 1e-15 * FLUX, "nii6584": nii * 1e-15 * FLUX}
    errors = {f"{name}_err": abs(value) / snr for name, value in lines.items()}
    return galaxy(hbeta_err=2e-17 * FLUX, oiii5007_err=2e-17 * FLUX, **lines | errors | changes)


@models
def test_good_lines_win_however_far_off_the_prediction_is(model):
    out = lp.predict(**with_red(8.0, 2.0), model=model, use_measured=True, derive=EVERYTHING)
    luminosities = np.array([8e-15, 1e-15]) * area(0.2) * u.erg / u.s
    assert plain(out["pred_sfr"]) == pytest.approx(
        lp.star_formation_rate(*luminosities).value, rel=0.015
    )
    assert plain(out["pred_oh_pp04_n2"]) == pytest.approx(8.90 + 0.57 * np.log10(0.25), abs=0.003)
    assert plain(out["pred_halpha_err_dex"]) == pytest.approx(0.01 / np.log(10), rel=0.05)
    # The dust now rests on two measurements, and has the errors of both.
    error = np.hypot(0.01, 0.02) / np.log(10)
    assert plain(out["pred_balmer_decrement_err_dex"]) == pytest.approx(error, rel=0.05)
    assert Flag.MEASURED_HALPHA | Flag.MEASURED_NII in flags(out)
    assert Flag.CONTRADICTED not in flags(out)


@models
def test_a_measured_agn_is_flagged_or_loses_its_metallicity(model):
    keywords = with_red(3.6, 5.0, model=model, derive=EVERYTHING)
    ignored, used = lp.predict(**keywords), lp.predict(**keywords, use_measured=True)
    assert (ignored["pred_class"][0], used["pred_class"][0]) == ("SF", "AGN")
    assert Flag.CONTRADICTED in flags(ignored)
    assert used["pred_oh_pp04_o3n2"].mask[0]
    assert used["pred_sfr"].mask[0]
    assert_same(
        ignored, lp.predict(**with_red(model=model, derive=EVERYTHING)), skip=["pred_flags"]
    )


@pytest.mark.parametrize("factor", [1e-17, 0.005, 200, 1e17])
def test_lines_in_a_wrong_unit_are_not_used(factor):
    out = lp.predict(**with_red(4 * factor, factor), use_measured=True)
    assert flags(out) == Flag.CONTRADICTED
    assert_same(out, lp.predict(**with_red()), 1e-6, skip=["pred_flags"])


def test_without_the_option_no_red_line_enters():
    one, other = (lp.predict(**galaxy(hbeta=0 * FLUX, nii6584=n * FLUX)) for n in (1e-17, 1e-15))
    assert_same(one, other, skip=["pred_flags"])


def test_two_equally_good_answers_are_averaged():
    alone = lp.predict(**with_red())
    halpha, error = (
        plain(alone["pred_halpha_flux"])[0] * 1e15,
        plain(alone["pred_halpha_err_dex"])[0],
    )
    out = lp.predict(
        **with_red(halpha * 10**error, snr=1 / (np.log(10) * error)), use_measured=True
    )
    moved = np.log10(plain(out["pred_halpha_flux"] / alone["pred_halpha_flux"]))
    assert moved == pytest.approx([error / 2], rel=0.35)
    assert plain(out["pred_halpha_err_dex"]) == pytest.approx([error / np.sqrt(2)], rel=0.15)
    assert flags(out) == Flag.MEASURED_HALPHA


def test_rows_without_red_lines_keep_their_prediction():
    table = lp.simulate(200, redshift=(0.05, 0.3))
    table["halpha"][::2] = table["nii6584"][::2] = np.nan * FLUX
    used, ignored = (
        lp.predict(table, use_measured=on, derive=EVERYTHING)[::2] for on in (True, False)
    )
    assert_same(used, ignored, 1e-5)


def test_an_upper_limit_counts_only_as_far_as_it_is_below_the_prediction():
    rows = [
        {"hbeta": 100, "oiii5007": 60, "halpha": "370", "nii6584": n} for n in ("", "<900", "<20")
    ]
    keywords = {"redshift": 0.2, "log_stellar_mass": 10, "flux_unit": 1e-17 * FLUX}
    out = lp.predict(Table(rows), **keywords, use_measured=True)
    without, loose, tight = plain(out["pred_log_nii_halpha"])
    assert loose == pytest.approx(without, abs=0.01)
    assert tight < np.log10(25 / 370)
    assert (out["pred_flags"] & Flag.MEASURED_NII > 0).tolist() == [False, True, True]
    assert (lp.predict(Table(rows), **keywords)["pred_flags"] & Flag.CONTRADICTED > 0).tolist() == [
        False,
        False,
        True,
    ]


def test_halpha_alone_answers_a_row_without_blue_lines():
    keywords = with_red(4.0, hbeta=np.nan * FLUX, oiii5007=np.nan * FLUX, derive="sfr")
    assert lp.predict(**keywords)["pred_run"][0] == 0
    out = lp.predict(**keywords, use_measured=True)
    assert plain(out["pred_halpha_flux"]) == pytest.approx([4e-15], rel=0.01, abs=0)
    assert 0.1 < plain(out["pred_sfr_err_dex"])[0] < 0.4


def test_the_combined_errors_cover_the_truth():
    table, rng = lp.simulate(3000, seed=1), np.random.default_rng(0)
    truth = lp.draw(lp.predict(table), 1, seed=2)
    for line in "halpha", "nii6584":
        table[f"{line}_err"] = truth["pred_halpha_flux"][:, 0] * 10 ** rng.uniform(-2.5, 0, 3000)
        table[line] = truth[f"pred_{line}_flux"][:, 0] + table[f"{line}_err"] * rng.normal(
            size=3000
        )
    out = lp.predict(table, use_measured=True)
    missed = plain(out["pred_log_nii_halpha"]) - truth["pred_log_nii_halpha"][:, 0]
    pulls = (missed / plain(out["pred_log_nii_halpha_err"]))[out["pred_run"] > 0]
    assert 0.63 < np.mean(np.abs(pulls) < 1) < 0.73
    assert abs(np.median(pulls)) < 0.08
    assert np.mean(lp.predict(table)["pred_flags"] & Flag.CONTRADICTED > 0) < 0.03


def test_the_command_points_to_the_option(command, tmp_path):
    QTable([with_red(8.0, 2.0)]).write(tmp_path / "in.fits")
    words = ("predict", tmp_path / "in.fits", "-o", tmp_path / "out.fits", "--overwrite")
    assert "Pass --use-measured" in command(*words)[1]
    assert "MEASURED_HALPHA" in command(*words, "--use-measured")[1]


def test_a_red_line_without_a_unit_does_not_stop_a_prediction():
    assert lp.predict(**galaxy(halpha=370.0))["pred_run"][0] == 8
    with pytest.raises(lp.InputError, match="no unit"):
        lp.predict(**galaxy(halpha=370.0), use_measured=True)


@given(st.floats(0.01, 2.7), st.floats(8.5, 11.5), st.floats(41, 42.5))
def test_a_blend_is_split_from_a_mass_and_a_redshift(z, mass, brightness):
    blend = 10**brightness / area(z)
    line = {"halpha_nii": blend * FLUX, "halpha_nii_err": blend / 100 * FLUX}
    out = lp.predict(**line, redshift=z, log_stellar_mass=mass, derive="sfr")
    halpha, nii = plain(out["pred_halpha_flux"]), plain(out["pred_nii6584_flux"])
    assert halpha + nii * (1 + 1 / 2.95) == pytest.approx([blend], rel=2e-3, abs=0)
    assert Flag.FROM_BLEND in flags(out)
    assert out["pred_run"][0] > 0
    assert 0.01 < plain(out["pred_halpha_err_dex"])[0] < 0.2


@pytest.mark.parametrize(
    ("z", "mass", "brightness", "ratio"), [(0.07, 10.06, 40.6, -0.48), (2.28, 9.69, 42.41, -0.91)]
)
def test_the_split_follows_the_mass_metallicity_relation(z, mass, brightness, ratio):
    # These are medians of sdss_main's star-forming galaxies, and of 49 of MOSDEF's.
    out = lp.predict(halpha_nii=10**brightness / area(z) * FLUX, redshift=z, log_stellar_mass=mass)
    assert plain(out["pred_log_nii_halpha"]) == pytest.approx([ratio], abs=0.1)


@models
def test_a_blend_is_used_beside_blue_lines(model):
    out = lp.predict(**galaxy(halpha_nii=7e-15 * FLUX, halpha_nii_err=1e-16 * FLUX), model=model)
    total = plain(out["pred_halpha_flux"]) + 1.339 * plain(out["pred_nii6584_flux"])
    assert total == pytest.approx([7e-15], abs=5e-17)  # half of its error
    assert (
        out["pred_halpha_err_dex"][0]
        < lp.predict(**galaxy(), model=model)["pred_halpha_err_dex"][0]
    )


@pytest.mark.parametrize("factor", [0.3, 10, 25])
def test_a_blend_on_another_flux_scale_moves_halpha_more_than_the_ratio(factor):
    dwarf = galaxy(hbeta_err=4e-17 * FLUX, oiii5007=1.5e-15 * FLUX, log_stellar_mass=9)
    alone = lp.predict(**dwarf)
    blend = factor * alone["pred_halpha_nii_flux"].unmasked
    out = lp.predict(**dwarf, halpha_nii=blend, halpha_nii_err=0.03 * blend)
    moved = plain(out["pred_log_nii_halpha"]) - plain(alone["pred_log_nii_halpha"])
    assert abs(moved) < abs(np.log10(factor))
    assert Flag.BEYOND_CALIBRATION in flags(out)


@pytest.mark.parametrize("name", ["halpha", "halpha_nii"])
def test_halpha_of_zero_without_an_error_was_not_observed(name):
    out = lp.predict(**galaxy(), **{name: 0 * FLUX}, use_measured=name == "halpha")
    assert_same(lp.predict(**galaxy()), out, 1e-5, skip=["pred_flags"])
