"""The quantities in Theorems 6.1 and 6.2, computed exactly along a run."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.compatible import FittedRun
from pgcore.approximation.regression import best_fit, relative_condition
from pgcore.approximation.setting import Setting, pair_weight, second_state
from pgcore.mdp.evaluation import density_ratio, visitation
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import Array, Indices

__all__ = ["FitErrors", "fit_errors"]


class FitErrors(NamedTuple):
    """One entry for each recorded iteration but the last, which takes no step.

    ``L(w; v)`` is the regression's mean squared error under a distribution ``v`` of pairs, ``d_t``
    is ``d^pi_nu``, and ``w*`` is the best fit under ``d_t`` within the ball. ``d*`` draws the
    comparator's states from ``rho``, then a uniform action for Q-NPG and the comparator's for NPG.
    """

    iterations: Indices
    #: The comparator's value less the iterate's, from ``rho``.
    gap: Array
    #: ``L(w; d_t) - L(w*; d_t)``: what estimation costs.
    excess_risk: Array
    #: ``L(w*; d_t)``.
    approximation_error: Array
    #: ``L(w*; d*)``.
    transfer_error: Array
    #: The relative condition number of ``d*`` against ``nu``; it may be infinite.
    kappa: Array
    #: Lemma 6.2's ``err``: the comparator's mean of ``Adv - w @ score``.
    regret_error: Array
    #: ``max d* / nu``, a single number.
    density_ratio: float


def fit_errors(run: FittedRun, *, comparator: ArrayLike | None = None) -> FitErrors:
    """Measure a run of `q_npg` or `compatible_npg` against a policy, by default the optimal one.

    Examples
    --------
    A linear MDP's own features have no transfer error:

    >>> import pgcore as pg
    >>> run = pg.q_npg(*pg.features.linear_mdp(), radius=4, batch=100)
    >>> errors = pg.fit_errors(run)
    >>> bool(errors.transfer_error.max() < 1e-20 < errors.excess_risk.min())
    True
    """
    against = Comparison(run, comparator)
    rows = [
        (
            at.gap,
            at.excess_risk,
            at.loss(at.visited),
            at.loss(against.d_star),
            at.kappa,
            at.regret_error,
        )
        for at in against.iterates()
    ]
    ratio = density_ratio(against.d_star, against.setting.nu.ravel())
    return FitErrors(run.iterations[:-1], *np.reshape(rows, (-1, 6)).T, ratio)  # type: ignore[call-arg]


def comparator_pairs(setting: Setting, comparator: Array) -> Array:
    """``d*``, flat: that of Assumption 6.5 for NPG, and of Assumption 6.1 for Q-NPG."""
    actions = comparator if setting.centred else np.full_like(comparator, 1 / comparator.shape[1])
    return (visitation(setting.mdp, comparator)[:, None] * actions).ravel()


class Comparison:
    """A run beside a comparator policy."""

    def __init__(self, run: FittedRun, comparator: ArrayLike | None) -> None:
        if not isinstance(run, FittedRun) or run.setting is None:
            raise ValueError("exact errors need a run of q_npg or compatible_npg on an MDP")
        self.run, self.setting, mdp = run, run.setting, run.setting.mdp
        self.policy = (
            solve(mdp).policy if comparator is None else mdp.as_policy(comparator, "comparator")
        )
        self.states = visitation(mdp, self.policy)
        self.pairs = self.states[:, None] * self.policy
        self.d_star = comparator_pairs(self.setting, self.policy)
        self.evaluator = evaluator_for(mdp, second_state(mdp, self.setting.nu), warm=False)

    def iterates(self) -> Iterator["Iterate"]:
        """Each recorded iterate that takes a step."""
        return map(partial(Iterate, self), self.run.thetas, self.run.directions)

    @cached_property
    def fixed_kappa(self) -> float:
        """Assumption 6.2's condition number, which for fixed features is the same at every step."""
        return relative_condition(self.setting.features, self.d_star, self.setting.nu.ravel())


class Iterate:
    """One iterate's regression, solved afresh. Vectors over pairs are flat."""

    def __init__(self, against: Comparison, theta: Array, w: Array) -> None:
        self.against, self.theta, self.w = against, theta, w
        setting, at = against.setting, against.evaluator
        self.policy = setting.policy(theta)
        at.update(self.policy)
        self.targets = (at.advantage if setting.centred else at.q).flatten()
        self.visited = pair_weight(
            setting.mdp.gamma, setting.nu, at.visitation[:, None], self.policy
        ).ravel()
        self.table = setting.table(theta, self.policy)
        #: The predictions of the direction taken.
        self.taken = self.table @ w
        self.gap = setting.mdp.horizon * self.comparator_mean(self.targets)
        self.regret_error = self.comparator_mean(self.targets - self.taken)

    @cached_property
    def best(self) -> Array:
        """The predictions of ``w*``."""
        return self.table @ best_fit(
            self.table, self.targets, self.visited, self.against.run.radius
        )

    def loss(self, weights: Array) -> float:
        """``L(w*; weights)``."""
        return float(weights @ (self.targets - self.best) ** 2)

    @property
    def excess_risk(self) -> float:
        # Expanding about w* leaves no difference of two nearly equal losses.
        miss = self.taken - self.best
        slope = 2 * self.visited @ (miss * (self.best - self.targets))
        inside = np.linalg.norm(self.w) <= self.against.run.radius * (1 + 1e-9)
        return float(self.visited @ miss**2 + (max(slope, 0) if inside else slope))

    @property
    def kappa(self) -> float:
        if self.table is self.against.setting.features:
            return self.against.fixed_kappa
        return relative_condition(self.table, self.against.d_star, self.against.setting.nu.ravel())

    def comparator_mean(self, values: Array) -> float:
        """The mean, over the comparator's pairs, of ``values`` less their mean under the policy."""
        shift = self.against.pairs - self.against.states[:, None] * self.policy
        return float(shift.ravel() @ values)
