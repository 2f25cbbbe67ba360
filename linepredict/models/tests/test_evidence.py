"""Every measurement counts by its error: no more, no less, and without steps."""

import astropy.units as u
import numpy as np
import pytest
from dust_extinction.parameter_averages import CCM89
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import linepredict as lp
from linepredict import Flag
from linepredict.models.evidence import weigh
from linepredict.models.inputs import Measured
from linepredict.models.mixture import Mixture
from linepredict.tests.helpers import FLUX, LUM, assert_same, flags, galaxy, plain

#: A star-forming galaxy's lines over H-beta.
LINES = {"oii3726": 1.05, "hgamma": 0.42, "hdelta": 0.22, "neiii3869": 0.08, "sii6717": 0.7}
LINES |= {"halpha_nii": 5.8}
LOGS = ("pred_log_nii_halpha", "pred_log_oiii_hbeta", "pred_halpha_err_dex", "pred_p_agn")


def logs(out):
    """The main answers, in units in which 0.01 is small."""
    linear = ("pred_halpha_lum", "pred_balmer_decrement")
    return np.array([*(plain(out[n]) for n in LOGS), *(np.log10(plain(out[n])) for n in linear)])


def reddened(wavelength, ebv):
    """What is left of a line, beside what is left of H-beta."""
    own, of_hbeta = CCM89(Rv=3.1).extinguish([wavelength, 4862.7] * u.AA, Ebv=ebv)
    return own / of_hbeta


@settings(max_examples=150)
@given(st.floats(-2.5, 30), st.floats(-1.5, 1), st.floats(0.05, 0.4))
def test_the_update_is_bayes_theorem(snr, log_noise, width):
    noise, grid = 10**log_noise, np.linspace(-6, 3, 50_001)
    weights = stats.t.pdf(grid, 5, scale=width * np.sqrt(3 / 5))
    weights *= stats.norm.pdf(snr * noise, 10**grid, noise)
    mean = np.average(grid, weights=weights)
    error = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    one = np.ones((1, 1))
    prior = Mixture({"halpha": 0 * one}, {("halpha", "halpha"): width**2 * one}, 0 * one)
    found, absurd = weigh(
        prior, {"halpha": Measured(snr * noise * one[0], noise * one[0])}, ["halpha"]
    )
    if not absurd["halpha"][0]:
        assert found.halpha[0, 0] == pytest.approx(mean, abs=0.1 * error)
        assert found.error(halpha=1)[0, 0] == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize(("snr", "most"), [(0.03, 0.01), (0.3, 0.04)])
def test_a_line_that_says_nothing_changes_nothing(name, snr, most):
    true = LINES[name] * 1e-15 * FLUX
    noisy = {name: true + np.linspace(-2, 2, 9) * true / snr, f"{name}_err": true / snr}
    assert (
        np.abs(logs(lp.predict(**galaxy(**noisy))) - logs(lp.predict(**galaxy())))
        .mean(axis=1)
        .max()
        < most
    )


def test_a_fluke_of_the_noise_does_not_oust_a_good_line():
    good = galaxy(hbeta=None, oiii5007=None, oii3726=1e-15 * FLUX, oii3726_err=1e-16 * FLUX)
    out = lp.predict(**good | {"hbeta": 1e-13 * FLUX, "hbeta_err": 3.2e-14 * FLUX})
    assert np.abs(logs(out) - logs(lp.predict(**good))).max() < 0.05


def test_precise_balmer_lines_measure_the_dust():
    true = np.array([0.0, 0.4, 1.0])
    hgamma = [0.468e-15 * reddened(4341.7, ebv) for ebv in true] * FLUX
    lines = {"hgamma": hgamma, "hgamma_err": hgamma / 100, "hbeta_err": 1e-17 * FLUX}
    out = lp.predict(**galaxy(**lines), derive="dust")
    # H-gamma's floor of 6% is worth 0.12 in E(B-V), so the other inputs keep a say.
    assert np.ptp(plain(out["pred_ebv"])) > 0.55
    assert (np.abs(plain(out["pred_ebv"]) - true) < 2.5 * plain(out["pred_ebv_err"])).all()


@pytest.mark.parametrize("name", ["hbeta", "oiii5007", *LINES])
@pytest.mark.parametrize("factor", [0.5, 1, 2])
@pytest.mark.filterwarnings("ignore:The table as a whole")
@pytest.mark.parametrize("changing", ["error", "flux"])
def test_no_answer_jumps_with_the_signal_to_noise(name, factor, changing):
    snr = np.linspace(1, 12, 551)
    flux = factor * (LINES | {"hbeta": 1, "oiii5007": 0.6})[name] * 1e-15 * FLUX
    line = (flux, flux / snr) if changing == "error" else (flux * snr / 5, flux / 5)
    out = lp.predict(**galaxy(**dict(zip((name, f"{name}_err"), line, strict=True))))
    assert np.abs(np.diff(logs(out))).max() < 0.015


@pytest.mark.parametrize("snr", [3.1, 30])
def test_a_sum_is_not_counted_beside_its_parts(snr):
    parts = {"hbeta_err": 1e-15 / snr * FLUX, "oiii5007_err": 6e-16 / snr * FLUX}
    total = {"hbeta_oiii": 1.8e-15 * FLUX, "hbeta_oiii_err": 1.28e-15 / snr * FLUX}
    both, alone = lp.predict(**galaxy(**parts, **total)), lp.predict(**galaxy(**parts))
    assert np.abs(logs(both) - logs(alone)).max() < 0.01


@given(st.floats(38.5, 42.7), st.floats(8, 11.5), st.floats(-0.8, 1), st.floats(0.01, 2.6))
def test_strong_lines_are_believed_in_any_galaxy(hbeta, mass, excitation, z):
    lines = {"hbeta": 10**hbeta * LUM, "oiii5007": 10 ** (hbeta + excitation) * LUM}
    out = lp.predict(**lines, log_stellar_mass=mass, redshift=z)
    found = np.log10(plain(out["pred_halpha_lum"]) / plain(out["pred_balmer_decrement"]))
    assert found[0] == pytest.approx(hbeta, abs=0.03)
    assert plain(out["pred_log_oiii_hbeta"])[0] == pytest.approx(excitation, abs=0.06)


@pytest.mark.parametrize("z", [0.02, 0.05, 0.1])
def test_a_nearby_galaxy_that_is_too_bright_for_a_fibre_keeps_its_dust(z):
    # In SDSS, star-forming galaxies of this mass have a decrement of 4.3.
    out = lp.predict(hbeta=1e42 * LUM, oiii5007=5e41 * LUM, log_stellar_mass=10.5, redshift=z)
    assert 3.6 < out["pred_balmer_decrement"][0] < 5


@pytest.mark.parametrize("absent", ["hbeta", "oiii5007"])
def test_a_sum_and_one_of_its_lines_give_the_other(absent):
    errors = {f"{name}_err": 1e-17 * FLUX for name in ("hbeta", "oiii5007", "hbeta_oiii")}
    whole = galaxy(**errors, hbeta_oiii=1.8e-15 * FLUX, log_stellar_mass=8.5)
    part = {name: value for name, value in whole.items() if name != f"{absent}_err"}
    assert (
        np.abs(logs(lp.predict(**part | {absent: None})) - logs(lp.predict(**whole))).max() < 0.02
    )


def test_the_summed_oiii_is_its_two_lines():
    summed = lp.predict(**galaxy(oiii5007=None, oiii=6e-16 * (1 + 1 / 2.98) * FLUX))
    np.testing.assert_allclose(logs(summed), logs(lp.predict(**galaxy())), atol=1e-3)


def test_a_prisms_sum_is_shared_between_its_lines():
    total = np.array([1e41, 1e42]) * LUM
    out = lp.predict(
        hbeta_oiii=total, hbeta_oiii_err=total / 30, log_stellar_mass=9.2, redshift=0.7
    )
    hbeta = plain(out["pred_halpha_lum"]) / plain(out["pred_balmer_decrement"])
    found = hbeta * (1 + 1.336 * 10 ** plain(out["pred_log_oiii_hbeta"]))
    np.testing.assert_allclose(found, total.value, rtol=0.15)
    assert out["pred_run"].tolist() == [13, 13]


@pytest.mark.parametrize("name", ["sii6717", "hgamma", "hdelta"])
def test_an_absurd_line_is_never_used_unmarked(name):
    out = lp.predict(**galaxy(hbeta=None, **{name: 1e-10 * FLUX}))
    assert flags(out) & (Flag.OUT_OF_RANGE | Flag.INPUT_DROPPED)


def test_without_evolution_a_distant_galaxy_is_a_nearby_one():
    lines = {"hbeta": 2e41 * LUM, "oiii5007": 3e41 * LUM, "log_stellar_mass": 10}
    still = lp.predict(**lines, redshift=[0.25, 0.8, 2.2], evolution=False)
    evolved = lp.predict(**lines, redshift=[0.25, 0.8, 2.2])
    np.testing.assert_allclose(logs(still), np.repeat(logs(evolved)[:, :1], 3, axis=1), atol=1e-5)
    assert (np.abs(logs(evolved) - logs(still)).max(axis=0)[1:] > 0.02).all()
    assert (still.meta["LPEVOLVE"], evolved.meta["LPEVOLVE"]) == (False, True)


def test_the_command_can_leave_out_the_evolution(command, survey, tmp_path):
    survey.write(tmp_path / "in.fits")
    command("predict", tmp_path / "in.fits", "-o", tmp_path / "out.fits", "--no-evolution")
    assert_same(
        lp.GalaxyTable.read(tmp_path / "out.fits"), lp.predict(survey, evolution=False), 1e-6
    )


def test_agn_are_nearly_as_common_at_high_redshift():
    table = lp.simulate(3000, redshift=(0.05, 0.15), seed=2)
    nearby = lp.predict(table)
    to_luminosity = nearby["pred_halpha_lum"].unmasked / nearby["pred_halpha_flux"].unmasked

    def share(z):
        lines = {n: table[n] * to_luminosity * (1 + z) ** 3 for n in ("hbeta", "oiii5007")}
        out = lp.predict(**lines, log_stellar_mass=table["log_stellar_mass"], redshift=z)
        return np.nanmean(plain(out["pred_p_agn"]))

    assert min(share(0.8), share(1.3)) > 0.65 * share(0.1)


@pytest.mark.parametrize("model", ["default", "te14"])
@pytest.mark.parametrize("z", [3.5, 7])
def test_a_row_whose_own_lines_suffice_is_answered_at_any_redshift(model, z):
    lines = {"hbeta": 1e42, "oiii5007": 3e42, "halpha": 3.6e42, "nii6584": 2e41}
    lines = {name: [value] * 3 * LUM for name, value in lines.items()}
    errors = {f"{name}_err": value / 100 for name, value in lines.items()}
    lines["nii6584"][1] = lines["halpha"][2] = np.nan * LUM
    options = {"use_measured": True, "model": model, "derive": "dust,sfr"}
    out = lp.predict(**lines, **errors, redshift=z, log_stellar_mass=9, **options)
    sfr = lp.star_formation_rate(3.6e42 * LUM, 1e42 * LUM).value
    np.testing.assert_allclose(plain(out["pred_sfr"]), [sfr, sfr, np.nan], rtol=0.03)
    assert out["pred_class"].tolist() == ["SF", "unclassified", "unclassified"]
    assert out["pred_nii6584_lum"].mask.tolist() == [False, True, True]
    assert (out["pred_flags"] & Flag.TOO_DISTANT > 0).tolist() == [False, True, True]


def test_draws_do_not_depend_on_what_was_derived():
    table = lp.simulate(30, noise=1.5e-17 * FLUX)
    few, many = (
        lp.draw(lp.predict(table, derive=derive), 20, seed=0) for derive in ((), "dust,metallicity")
    )
    for name in "pred_nii6584_lum", "pred_balmer_decrement", "pred_log_oiii_hbeta":
        np.testing.assert_allclose(plain(few[name]), plain(many[name]), 1e-9)


def test_the_blend_is_halpha_with_both_lines_of_nii(survey):
    out = lp.predict(survey)
    expected = plain(out["pred_halpha_flux"]) + 1.339 * plain(out["pred_nii6584_flux"])
    np.testing.assert_allclose(plain(out["pred_halpha_nii_flux"]), expected, 1e-4)


def test_bpt_class_has_the_scheme_of_predict():
    # This is between the boundaries of Stasinska and of Kauffmann.
    assert lp.bpt_class(-0.45, -0.1) == "SF"
    assert lp.bpt_class(-0.45, -0.1, "stasinska2006") == "composite"


@pytest.mark.parametrize("model", ["default", "te14"])
def test_lines_that_disagree_leave_errors_that_are_possible(model):
    rng, table = np.random.default_rng(0), lp.simulate(4000, redshift=(0.05, 1.2), red_lines=True)
    shares = {"hgamma": 0.42, "sii6717": 0.7, "hbeta_oiii": 2.3, "halpha_nii": 5.5}
    for name, share in shares.items():
        table[name] = table["hbeta"] * share * rng.lognormal(0, 0.3, len(table))
        table[f"{name}_err"] = abs(table["hbeta"]) * 10 ** rng.uniform(-2.5, 1, len(table))
    out = lp.predict(table, model=model, use_measured=True)
    out = out[out["pred_run"] > 0]
    correlations = [plain(out[name]) for name in out.colnames if "_corr_" in name]
    assert np.nanmax(np.abs(correlations)) < 1.001
    assert plain(out["pred_halpha_err_dex"]).min() > 5e-4
    assert plain(out["pred_halpha_err_dex"]).max() < 1
