"""Fit the joint network: by Muon for the hidden layers, and Adam for the rest."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from linepredict.core.estimates import QUANTITIES
from linepredict.models.joint import JointNetwork
from network.degrading import degrade
from network.examples import Examples
from network.loss import Batch, loss, prepare

_LAYERS = ("first", "second", "readout")
_ORTHOGONAL_RATE = 2.0
_BATCH, _BATCHES_AT_ONCE = 512, 32


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    #: Weight decay.
    decay: float
    #: The number of batches of noisy copies that are made. The steps go through them in any order.
    batches: int


@np.errstate(all="ignore")
def noisy_batches(
    examples: Examples,
    weights: np.ndarray,
    inputs: tuple[str, ...],
    count: int,
    rng: np.random.Generator,
) -> list[Batch]:
    """Draw examples by their ``weights``, and degrade them."""
    cumulative, batches = np.cumsum(weights, dtype=float), []
    while len(batches) < count:
        draws = np.sort(rng.random(_BATCH * _BATCHES_AT_ONCE)) * cumulative[-1]
        rows = rng.permutation(np.searchsorted(cumulative, draws))
        arrays = prepare(degrade(examples.take(rows), rng), inputs, rng)
        for start in range(0, arrays["x"].shape[1] - _BATCH + 1, _BATCH):
            batches.append({n: a[..., start : start + _BATCH].copy() for n, a in arrays.items()})
    return batches


def fit_network(
    start: JointNetwork,
    examples: Examples,
    weights: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
) -> JointNetwork:
    """Foreign examples get offsets of their own, which are then thrown away."""
    values = {name: getattr(start, name).astype(np.float32) for name in _LAYERS}
    values["foreign"] = np.zeros((len(QUANTITIES), 1), np.float32)
    state = {name: (array, 0 * array, 0 * array) for name, array in values.items()}
    batches = noisy_batches(examples, weights, start.inputs, schedule.batches, rng)
    gates = [np.array(list(map(start.rows.index, owners))) for owners in start.owners]
    for step, place in enumerate(rng.integers(len(batches), size=schedule.steps), 1):
        rate = schedule.rate * min(step / 100, 1) * np.cos(np.pi / 2 * step / schedule.steps) ** 2
        state = _step(state, batches[place], gates, step, rate, schedule.decay)
    return replace(start, **{name: np.array(state[name][0], float).round(6) for name in _LAYERS})


@jax.jit
def _step(
    state: dict[str, Any], batch: Batch, gates: Any, step: int, rate: float, decay: float
) -> Any:
    """The state holds each array, and the running means of its gradient and of that squared."""
    values, moved = {name: own[0] for name, own in state.items()}, {}
    for name, gradient in jax.grad(loss)(values, batch, gates).items():
        value, momentum, square = state[name]
        momentum += 0.1 * (gradient - momentum)
        square += 0.01 * (gradient**2 - square)
        if name in ("first", "second"):
            move = _ORTHOGONAL_RATE * _orthogonal(0.9 * momentum + 0.1 * gradient)
        else:
            move = momentum / (1 - 0.9**step) / (jnp.sqrt(square / (1 - 0.99**step)) + 1e-8)
        moved[name] = value - rate * (move + decay * value), momentum, square
    return moved


def _orthogonal(momentum: Any) -> Any:
    """Muon's step: every direction moves equally far, so rare sets of inputs are learnt too."""
    if len(momentum) > len(momentum.T):
        return _orthogonal(momentum.T).T
    x = momentum / (jnp.linalg.norm(momentum) + 1e-12)
    # This iteration of Jordan et al. (2024) takes each singular value to about 1.
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (2.0315 * square @ square - 4.7750 * square) @ x
    return x
