"""The training learns, on simulated galaxies."""

from dataclasses import replace

import numpy as np
from build_models import random_network
from surveys import past_the_gate

import linepredict as lp
from linepredict.tests.helpers import plain
from network.examples import Examples
from network.fitting import Schedule, fit_network


def test_a_short_training_gives_a_fair_model_with_fair_errors():
    seen, unseen = (lp.simulate(3000, redshift=(0.03, 0.2), seed=seed) for seed in (0, 1))
    rng, neurons = np.random.default_rng(0), {"oii": (4, 4), "constant": (24, 16)}
    start, examples = random_network(neurons, 2, rng), Examples.of(past_the_gate(seen))
    network = fit_network(start, examples, np.ones(len(seen)), Schedule(500, 1e-2, 0.025, 100), rng)
    out = lp.predict(unseen, model=replace(lp.Model.load("default"), network=network))
    out = out[out["pred_run"] > 0]
    missed = np.abs(np.log10(plain(out["pred_halpha_flux"] / out["halpha"])))
    assert np.nanmedian(missed) < 0.08
    assert 0.55 < np.mean(missed < plain(out["pred_halpha_err_dex"])) < 0.85
