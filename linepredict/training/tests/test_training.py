"""Training, and the files that it writes."""

import json
import warnings

import numpy as np
import pytest
from astropy.table import Table
from sklearn.metrics import roc_auc_score

import linepredict as lp
from linepredict.models import scores
from linepredict.tests.helpers import (
    LUM,
    SDSS,
    assert_same,
    galaxy,
    measured,
    plain,
    residuals,
    rms,
)

RATIO = "oiii5007/hbeta"


def nearby(size=1000, seed=0):
    return lp.simulate(size, redshift=(0.05, 0.3), seed=seed)


@pytest.fixture(scope="module")
def model():
    return lp.train(nearby(), run=8)


@pytest.mark.parametrize("method", ["default", "offsets", "te14", "quadratic"])
def test_it_learns_a_surveys_own_offset(method):
    table, unseen = nearby(600), nearby(1000, seed=1)
    for survey in table, unseen:
        survey["nii6584"] *= 1.6
    model = lp.train(table, method=method, run=8)
    ours, default = model.scores["nii6584_rms"]
    assert ours < 0.6 * default
    out = lp.predict(unseen, model=model, run=8)
    out = out[(out["pred_run"] > 0) & (out["nii6584"] > 0)]
    missed = np.log10(plain(out["pred_nii6584_flux"] / out["nii6584"]))
    assert abs(np.median(missed)) < 0.02
    assert 0.58 < np.mean(np.abs(missed) < plain(out["pred_nii6584_err_dex"])) < 0.78


def shifted(size, redshift, seed, scatter=0.15):
    """A survey whose red lines are the default model's, but for offsets and more scatter."""
    table, rng = lp.simulate(size, redshift=redshift, seed=seed), np.random.default_rng(seed)
    out = lp.predict(table, extrapolate=True)
    halpha, ratio = rng.normal([[0.1], [-0.2]], scatter, (2, size))
    table["halpha"] = out["pred_halpha_flux"].unmasked * 10**halpha
    table["nii6584"] = out["pred_nii6584_flux"].unmasked * 10 ** (halpha + ratio)
    return table


@pytest.mark.parametrize("redshift", [(0.05, 0.3), (1.6, 2.0)])
def test_offsets_from_few_galaxies_are_shrunk_and_from_many_are_exact(redshift):
    def found(size, seed, scatter=0.15):
        return lp.train(
            shifted(size, redshift, seed, scatter), method="offsets"
        ).zero_points.offsets

    assert found(3000, 0) == pytest.approx((0.1, -0.2), abs=0.01)
    with warnings.catch_warnings(action="ignore"):  # by chance, some are worse than the default
        few = np.mean([found(22, seed, 0.4)[1] for seed in range(30)])
    assert -0.19 < few < -0.1
    with pytest.raises(lp.InputError, match="needs 20"):
        found(15, 0)


@pytest.mark.parametrize("method", ["default", "offsets"])
def test_an_offset_holds_beside_weighed_lines_and_leaves_the_dust(method):
    table = nearby(600)
    table["sii6717"], table["sii6717_err"] = 0.15 * table["halpha"], 0.003 * table["halpha"]
    table = table["redshift", "log_stellar_mass", "oii3726", "sii6717", "sii6717_err", "halpha"]
    table["halpha"] *= 1.6
    model = lp.train(table, method=method)
    assert abs(model.scores["halpha_offset"][0]) < 0.03
    ours, default = (
        lp.predict(table, model=m)["pred_balmer_decrement"] for m in (model, "default")
    )
    assert abs(np.nanmedian(np.log10(plain(ours) / plain(default)))) < 0.1


def test_offsets_bring_the_surveys_scatter():
    model, unseen = (
        lp.train(shifted(1000, (0.05, 0.3), 0), method="offsets"),
        shifted(2000, (0.05, 0.3), 1),
    )
    before, after = (lp.validate(unseen, model=m).scores["coverage"][0] for m in ("default", model))
    assert before < 0.5
    assert after == pytest.approx(0.68, abs=0.04)


@pytest.mark.parametrize("method", ["default", "offsets"])
def test_galaxies_at_any_redshift_train_and_are_then_answered(method):
    table = shifted(400, (2.8, 3.0), 0)
    model = lp.train(table, method=method)
    assert model.scores["rows"][0] > 90
    assert (lp.predict(table, model=model)["pred_run"] > 0).mean() > 0.9


def test_garbage_does_not_stop_a_training():
    table, rng = nearby(), np.random.default_rng(0)
    table["ew_hbeta"], table["ew_oii"] = rng.uniform(2, 20, (2, 1000))
    for name in table.colnames[2:]:
        np.asarray(table[name])[rng.integers(1000, size=30)] *= 10 ** rng.uniform(-25, 25, 30)
    trained, default = lp.train(table).scores["halpha_offset"]
    assert abs(trained) < max(0.02, abs(default))


def test_the_network_learns_a_trend_that_offsets_cannot():
    table = nearby(4000)
    table["halpha"] *= 10 ** (0.25 * (table["log_stellar_mass"].value - 10))
    network, offsets = (
        lp.train(table, method=m).scores["halpha_rms"][0] for m in ("default", "offsets")
    )
    assert network < 0.7 * offsets


def test_the_quadratic_fit_recovers_a_printed_formula():
    rng = np.random.default_rng(0)
    hbeta = 10 ** rng.uniform(39, 41, 500) * LUM
    table = Table({"hbeta": hbeta, "oiii5007": hbeta * 10 ** rng.uniform(-0.7, 0.7, 500)})
    table["log_stellar_mass"] = rng.uniform(9, 11, 500)
    out = lp.predict(table, model="te14")
    table["halpha"], table["nii6584"] = (out[f"pred_{n}_lum"] for n in ("halpha", "nii6584"))
    formula = lp.train(table, method="quadratic").predictors[0].formulae[1]
    np.testing.assert_allclose(formula.quadratic[0], [0.02838, 0.16541, -0.21083], atol=1e-8)
    np.testing.assert_allclose(formula.linear, [3.45256, 2.15154, -1.58771], atol=1e-6)
    assert formula.constant == pytest.approx(-8.74722, abs=1e-5)


@pytest.mark.parametrize("run", range(1, 7))
def test_the_six_decrement_runs(run):
    rng, table = np.random.default_rng(run), nearby(500)
    decrement = plain(table["halpha"] / table["hbeta"]).clip(2, 9)
    table["raw_ew_hbeta"] = rng.uniform(2, 20, 500)
    table["raw_ew_halpha"] = 1.2 * decrement * table["raw_ew_hbeta"]
    table["log_fibre_mass"] = table["log_stellar_mass"] - 0.5
    for band in "ugriz":
        table[f"fibre_abs_{band}"] = rng.normal(-19, 1, 500)
    method = "te14" if run == 5 else "quadratic"
    model = lp.train(table, method=method, target="balmer_decrement", run=run)
    found = plain(lp.predict(table, model=model)["pred_balmer_decrement_ew"])
    assert np.nanmedian(np.abs(found / decrement - 1)) < 0.005
    assert model.scores["decrement_rms"][0] < 0.01


def test_fibre_mass_and_the_star_forming_sample():
    table = nearby()
    table["log_fibre_mass"] = table["log_stellar_mass"] - 0.5
    model = lp.train(table, method="quadratic", run=7, mass="fibre", sample="star_forming")
    out = lp.predict(**galaxy(log_stellar_mass=None, log_fibre_mass=9.5), model=model)
    assert (out["pred_run"][0], out.meta["LPSAMPLE"]) == (7, "star_forming")
    assert model.scores["model"].tolist() == ["trained", "default"]
    with pytest.raises(lp.InputError, match="needs log_fibre_mass"):
        lp.predict(**galaxy(), model=model)


def test_a_seed_repeats_and_a_file_keeps_the_model(model, survey, tmp_path):
    model.save(tmp_path / "a.json")
    for seed in 0, 1:
        lp.train(nearby(), run=8, seed=seed).save(tmp_path / f"{seed}.json")
    a, same, other = ((tmp_path / f"{name}.json").read_text() for name in ("a", 0, 1))
    assert a == same != other
    assert_same(
        lp.predict(survey, model=model), lp.predict(survey, model=tmp_path / "a.json"), 1e-12
    )
    with pytest.raises(lp.InputError, match="overwrite"):
        model.save(tmp_path / "a.json")


def test_beyond_its_own_galaxies_a_model_gives_a_value_and_a_flag(model):
    out = lp.predict(hbeta=1e42 * LUM, oiii5007=1e42 * LUM, log_stellar_mass=10.5, model=model)
    assert out["pred_run"][0] == 8
    assert out["pred_flags"][0] & lp.Flag.BEYOND_CALIBRATION


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(linepredict_model_format=4), "Upgrade"),
        (lambda d: d["model"].update(zero_points=None), "damaged"),
        (lambda d: d["model"]["zero_points"]["evolution"].pop("ratio"), "damaged"),
        (lambda d: d["model"].update(run_this="print()"), "damaged"),
        (lambda d: d["model"]["network"]["second"].pop(), "damaged"),
        (lambda d: d["model"]["predictors"][0].update(correlation=float("nan")), "damaged"),
    ],
)
def test_a_damaged_model_is_refused(model, tmp_path, damage, message):
    model.save(path := tmp_path / "model.json")
    damage(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    with pytest.raises(lp.InputError, match=message):
        lp.Model.load(path)


def test_too_few_rows_or_an_absent_class():
    with pytest.raises(lp.InputError, match="Too few rows"):
        lp.train(nearby(100))
    dwarfs = nearby()[nearby()["log_stellar_mass"] < 9.6]
    with pytest.raises(lp.InputError, match=r"Only \d+ galaxies.*(composite|AGN)"):
        lp.train(dwarfs, method="tk18")


def test_a_classifier_can_use_any_column(command, tmp_path):
    table = nearby(1500)
    table["hint"] = np.log10(np.abs(plain(table["nii6584"] / table["halpha"])))
    table.write(tmp_path / "in.fits")
    words = ("--method", "tk18", "--inputs", RATIO, "hint", "-o", tmp_path / "m.json")
    assert "mean_auc" in command("train", tmp_path / "in.fits", *words)[1]
    out = lp.predict(table, model=tmp_path / "m.json", derive="classes")
    out = out[out["measured_bpt_class"] != "unclassified"]
    assert roc_auc_score(out["measured_bpt_class"] == "composite", out["pred_p_composite"]) > 0.99
    assert_same(
        out[:5], lp.predict(out[:5], model=tmp_path / "m.json", overwrite=True, derive="classes")
    )


def test_our_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    member = rng.random(300) < 0.3
    tied = np.round(member + rng.normal(size=300))
    assert scores.auc(member, tied) == pytest.approx(roc_auc_score(member, tied))


def test_trained_on_faint_galaxies_it_holds_for_bright_ones(catalogue):
    table = catalogue(*SDSS)
    hbeta = measured(table, "hbeta", 0)
    model, bright = lp.train(table[hbeta < 39.3], run=8), table[hbeta > 40]
    ours, printed = (residuals(bright, model=m, run=8)[1] for m in (model, "te14"))
    assert (rms(ours) < 1.05 * rms(printed)).all()


def test_tk18s_ranking(catalogue):
    table = catalogue("sdss_main", "sdss_nearby", "sdss_z01")
    ranks = lp.rank_inputs(table, [[RATIO], [RATIO, "lgm_tot_p50"]])
    assert ranks["inputs"].tolist() == [f"{RATIO}, log_stellar_mass", RATIO]
    # The paper has 0.944 and 0.82, for other galaxies.
    assert ranks["mean_auc"].tolist() == pytest.approx([0.944, 0.82], abs=0.03)


def test_seyferts_against_liners(catalogue):
    model = lp.train(
        catalogue("sdss_nearby"), method="tk18", target="seyfert", inputs=[RATIO, "dn4000"]
    )
    assert model.scores["mean_auc"][0] > 0.88
    assert list(model.provenance["roc"]) == ["Seyfert", "LINER"]


@pytest.mark.parametrize("run", [1, 2, 8])
def test_the_errors_of_a_fitted_formula_cover_other_galaxies(run):
    seen, unseen = (lp.simulate(3000, redshift=(0.05, 0.3), seed=seed) for seed in (0, 1))
    out = lp.predict(unseen, model=lp.train(seen, method="quadratic", run=run), run=run)
    out = out[out["pred_run"] > 0]
    missed = np.abs(np.log10(plain(out["pred_halpha_flux"] / out["halpha"])))
    assert np.mean(missed < plain(out["pred_halpha_err_dex"])) == pytest.approx(0.68, abs=0.06)
