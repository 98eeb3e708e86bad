"""What the theorems of Section 6 share: their defaults, their work budget, and measured runs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax

from pgcore.approximation.compatible import FittedRun, fit_and_step, regret_step
from pgcore.approximation.errors import Comparison, Iterate
from pgcore.approximation.features import named
from pgcore.approximation.regression import best_fit
from pgcore.approximation.setting import Setting, initial_smoothness
from pgcore.mdp.evaluation import evaluate
from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import Array, Indices, as_count, as_number
from pgcore.theorems.hypotheses import BUDGET, affordable_steps, require, value_noise

MAX_PAIRS = 50_000
MAX_TABULAR_PAIRS = 4000
# Costs here are in rough microseconds, though no clock is read. This is a budget's unit in them.
_STEP = 0.35


class Choices(TypedDict, total=False):
    """The options that these theorems share; `instance_of` describes them."""

    features: Any
    radius: float | None
    nu: ArrayLike | None
    comparator: ArrayLike | None
    seed: int
    budget: int


@dataclass(frozen=True)
class Instance:
    """A policy class on an MDP whose rewards lie in [0, 1], with a ball and a comparator."""

    setting: Setting
    radius: float
    beta: float
    comparator: Array
    seed: int
    #: What one theorem may cost.
    work: float

    @property
    def mdp(self) -> MDP:
        return self.setting.mdp

    @property
    def caveat(self) -> str:
        """What a check must say about ``beta``."""
        proved = self.setting.policies.smoothness is not None
        return "" if proved else "β is estimated along the run, not proved"

    @property
    def noise(self) -> float:
        """The rounding error of a gap, or of ``h`` times a prediction."""
        return value_noise(self.mdp) + 1e-12 * self.mdp.horizon * self.radius * self.beta**0.5

    @property
    def loss_noise(self) -> float:
        """The error of a loss, since a fit drops directions too faint for its normal equations."""
        return 1e-9 * (self.radius * self.beta**0.5 + self.mdp.horizon) ** 2

    def cost(self, batch: int | None = None, *, measured: bool = True) -> float:
        """The work of one iteration, with or without solving its regression afresh."""
        n, d = self.mdp.r.size, len(self.setting.initial)
        rank, fixed = min(n, d), self.setting.features is not None and not self.setting.centred
        fit = 150 + (n * d * (rank + 50) + 10 * rank**3) / 1e4
        if sparse.issparse(self.setting.features):
            fit = 1000 + n / 2
        fit *= 1 if fixed else 3 if measured else 1.5
        samples = (batch or 0) * (8 * self.mdp.horizon + d) / 1000
        return fit * (1.3 if measured else 0.3) + samples + 1e6 / affordable_steps(self.mdp, 10**6)

    def steps(self, wanted: int | None, batch: int | None = None, *, runs: float = 1) -> int:
        """``wanted``, or else up to 1,000 iterations, as the budget allows for each of ``runs``."""
        if wanted is not None:
            return as_count("steps", wanted, at_least=1)
        cost = runs * self.cost(batch)
        require(cost < 2 * self.work, "one iteration is past the work budget; give steps to insist")
        return int(np.clip(self.work / cost, 3, 1000))

    @cached_property
    def brisk_step(self) -> float:
        """A step that moves the logits by about 1/2, far more than the theorems' own."""
        largest = np.abs(evaluate(self.mdp, self.mdp.uniform_policy()).advantage).max()
        return 0.5 / max(largest, 1e-3 * self.mdp.horizon)

    def run(self, steps: int, *, eta: float | None = None, **options: Any) -> FittedRun:
        """Run the method, recording every iterate."""
        if eta is None:
            eta = regret_step(self.mdp.n_actions, self.beta, self.radius, steps)
        at, options = self.setting, {"seed": self.seed, "record": range(steps), **options}
        return fit_and_step(
            self.mdp,
            at.policies,
            radius=self.radius,
            centred=at.centred,
            nu=at.nu,
            steps=steps,
            eta=eta,
            **options,
        )

    def measure(self, steps: int, **options: Any) -> "Measured":
        """Run under Lemma 6.2's hypotheses. An unproved ``beta`` grows until the run obeys it."""
        first = self.setting.policy(self.setting.initial)
        require(
            np.allclose(first, 1 / self.mdp.n_actions, rtol=1e-12, atol=0),
            "the first policy is not uniform",
        )
        run = self.run(steps, **options)
        longest = np.linalg.norm(run.directions, axis=1).max()
        require(
            longest <= self.radius * (1 + 1e-9),
            f"the critic returned ‖w‖ = {longest:.3g}, outside the ball",
        )
        measured = Measured(self, Comparison(run, self.comparator))
        if self.caveat and (seen := measured.curvatures.max()) > self.beta:
            return replace(self, beta=1.5 * seen).measure(steps, **options)
        return measured


@dataclass(frozen=True)
class Measured:
    """A run with every iterate open to inspection."""

    instance: Instance
    against: Comparison

    @property
    def run(self) -> FittedRun:
        return self.against.run

    def series(self, *quantities: Any) -> Array:
        """A row for each quantity, an attribute of an `Iterate` or a function of one."""
        rows = [
            [q(at) if callable(q) else getattr(at, q) for q in quantities]
            for at in self.against.iterates()
        ]
        return np.transpose(rows)

    @cached_property
    def curvatures(self) -> Array:
        """For each step, the least ``beta`` that bounds every ``log pi``'s Taylor remainder."""
        return self.series(self._curvature)[0]

    def _curvature(self, at: Iterate) -> float:
        move, logits = self.run.eta * at.w, self.instance.setting.logits
        before, after = logits(at.theta), logits(at.theta + move)
        linear = self.run.eta * at.taken.reshape(before.shape)
        linear -= (at.policy * linear).sum(axis=1, keepdims=True)
        remainder = np.abs(log_softmax(after, axis=1) - log_softmax(before, axis=1) - linear).max()
        rounding = 1e-13 * (
            1 + np.abs(after).max() + np.linalg.norm(at.theta) * self.instance.beta**0.5
        )
        return float(2 * (remainder - rounding) / (move @ move)) if remainder > rounding else 0.0


def instance_of(
    mdp: MDP,
    *,
    centred: bool,
    features: Any = "tabular",
    radius: float | None = None,
    nu: ArrayLike | None = None,
    comparator: ArrayLike | None = None,
    seed: int = 0,
    budget: int = BUDGET,
) -> Instance:
    """Fill in the defaults. Rewards are shifted and scaled into [0, 1], as the paper assumes.

    ``features`` is a name that ``features.named`` knows, an array or a policy class. ``radius``
    defaults to the length of the fit to the uniform or the optimal policy's values, whichever is
    longer; ``nu`` to uniform; ``comparator`` to the optimal policy.
    """
    mdp = as_mdp(mdp).normalized()
    setting = Setting(mdp, features_of(mdp, features, seed), nu, centred=centred)
    beta = initial_smoothness(setting.policies, setting.initial, setting.states)
    target = solve(mdp).policy if comparator is None else mdp.as_policy(comparator, "comparator")
    radius = (
        _fitting_radius(setting, beta) if radius is None else as_number("radius", radius, above=0)
    )
    work = _STEP * as_count("budget", budget, at_least=1)
    return Instance(setting, radius, beta, target, as_count("seed", seed), work)


def features_of(mdp: MDP, features: Any, seed: int) -> Any:
    """Build features that are given by name, within the theorems' size limits."""
    require(mdp.r.size <= MAX_PAIRS, f"these checks take up to {MAX_PAIRS:,} pairs")
    if not isinstance(features, str):
        return features
    small = features != "tabular" or mdp.r.size <= MAX_TABULAR_PAIRS
    require(small, f"tabular features are built for up to {MAX_TABULAR_PAIRS:,} pairs")
    return named(mdp, features, seed=seed)


def _fitting_radius(setting: Setting, beta: float) -> float:
    mdp, first = setting.mdp, setting.policy(setting.initial)
    table, lengths = setting.table(setting.initial, first), []
    # Tabular features need no more than this, and nearly dependent ones would take far more.
    cap = mdp.horizon * math.sqrt(len(setting.initial) / (beta or 1.0))
    for q in (evaluate(mdp, first).q, solve(mdp).q):
        y = q - q.mean(axis=1, keepdims=True) * setting.centred
        lengths.append(np.linalg.norm(best_fit(table, y.ravel(), setting.nu.ravel(), cap)))
    return float(max(lengths)) if max(lengths) > 1e-9 * cap else 1.0


def up_to(largest: int, count: int, *, ratio: float = 3) -> Indices:
    """At most ``count`` whole numbers that rise by ``ratio`` and end at ``largest``."""
    return np.unique(np.ceil(largest / ratio ** np.arange(count))).astype(int)
