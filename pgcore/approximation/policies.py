"""Policy classes of the form ``pi(a|s) = softmax_a f(s, a)`` (equation 18)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgcore.numerics.inputs import Array, as_array, as_count, as_generator, limit_dense
from pgcore.numerics.jit import kernel
from pgcore.numerics.simplex import softmax, softmax_rows
from pgcore.numerics.vectors import add_multiple, dot

__all__ = ["LogLinear", "NeuralPolicy", "PolicyClass"]

#: ``features[s, a, :]``, or a function from one state to its ``(A, d)`` matrix.
FeatureMap: TypeAlias = ArrayLike | Callable[[Any], ArrayLike]


class PolicyClass(ABC):
    """Policies with parameters ``theta``, a vector of length ``d``. Subclass it to add your own.

    Each method takes a sequence of ``n`` states: ``np.arange(S)`` on an MDP, and a list of
    whatever a simulator returns otherwise.
    """

    #: A proved ``beta`` for which every ``log pi(a|s)`` is ``beta``-smooth (Assumption 6.4).
    smoothness: float | None = None

    @abstractmethod
    def initial(self, states: Any) -> Array:
        """The first ``theta``. The theorems want its policy to be uniform."""

    @abstractmethod
    def logits(self, theta: Array, states: Any) -> Array:
        """``f(s, a)``, of shape ``(n, A)``."""

    @abstractmethod
    def gradients(self, theta: Array, states: Any) -> Array:
        """The gradient of ``f(s, a)`` in ``theta``, of shape ``(n, A, d)``."""

    def probabilities(self, theta: Array, states: Any) -> Array:
        """``pi(a|s)``, of shape ``(n, A)``."""
        logits = as_array("logits", self.logits(theta, states))
        if logits.ndim != 2 or len(logits) != len(states):
            raise ValueError(f"logits must have shape ({len(states)}, A), not {logits.shape}")
        return softmax(logits)

    def scores(self, theta: Array, states: Any) -> Array:
        """The gradient of ``log pi(a|s)`` in ``theta``, of shape ``(n, A, d)``."""
        return self.regressors(theta, states, centred=True)

    def regressors(self, theta: Array, states: Any, *, centred: bool) -> Array:
        """What NPG fits on if ``centred``, and otherwise what Q-NPG does."""
        policy = self.probabilities(theta, states)
        limit_dense("This policy's gradient", *policy.shape, len(theta))
        gradients = as_array(
            "gradients", self.gradients(theta, states), (*policy.shape, len(theta))
        )
        return centre(gradients, policy) if centred else gradients


class LogLinear(PolicyClass):
    """``f(s, a) = theta @ features[s, a]``, from ``theta = 0``.

    Parameters
    ----------
    features
        An array of shape ``(S, A, d)``, or a function from one state to its ``(A, d)`` matrix.

    Examples
    --------
    >>> LogLinear([[[1.0], [0.0]]]).scores(np.zeros(1), [0]).tolist()
    [[[0.5], [-0.5]]]
    """

    def __init__(self, features: FeatureMap) -> None:
        self.features = features if callable(features) else as_features(features)
        if isinstance(self.features, np.ndarray):
            self.smoothness = longest_row(self.features) ** 2  # Remark 6.7

    def initial(self, states: Any) -> Array:
        return np.zeros(_look_up(self.features, states[:1]).shape[2])

    def logits(self, theta: Array, states: Any) -> Array:
        return _look_up(self.features, states) @ theta

    def gradients(self, theta: Array, states: Any) -> Array:
        return _look_up(self.features, states)


class NeuralPolicy(PolicyClass):
    """One smooth hidden layer: ``g(s, a) = v @ tanh(U @ features[s, a] + b) / sqrt(hidden)``.

    The logits are ``g`` minus its initial value, so the first policy is uniform although the
    weights are random. ``theta`` lists the rows of ``(U, b, v)``. No ``beta`` holds for every
    ``theta``, since the curvature grows with ``v``.

    Parameters
    ----------
    features
        The network's inputs, given as for `LogLinear`.
    hidden
        The number of hidden units.
    seed
        The seed of the initial weights, which are standard normal.
    """

    def __init__(self, features: FeatureMap, *, hidden: int = 8, seed: int = 0) -> None:
        self.features = features if callable(features) else as_features(features)
        self.hidden, self.seed = as_count("hidden", hidden, at_least=1), as_count("seed", seed)
        self._first: Array | None = None

    def initial(self, states: Any) -> Array:
        return self._first_theta(_look_up(self.features, states[:1])).copy()

    def logits(self, theta: Array, states: Any) -> Array:
        inputs = _look_up(self.features, states)
        now, first = (
            self._layers(weights, inputs) for weights in (theta, self._first_theta(inputs))
        )
        return now[0] @ now[1] - first[0] @ first[1]

    def gradients(self, theta: Array, states: Any) -> Array:
        inputs = _look_up(self.features, states)
        units, outputs = self._layers(theta, inputs)
        slopes = ((1 - units**2) * outputs)[..., None]
        by_unit = slopes * inputs[:, :, None], slopes, units[..., None] / math.sqrt(self.hidden)
        return np.concatenate(by_unit, axis=-1).reshape(*inputs.shape[:2], -1)

    def _layers(self, theta: Array, inputs: Array) -> tuple[Array, Array]:
        rows = np.reshape(theta, (self.hidden, -1))
        return np.tanh(inputs @ rows[:, :-2].T + rows[:, -2]), rows[:, -1] / math.sqrt(self.hidden)

    def _first_theta(self, inputs: Array) -> Array:
        if self._first is None:
            limit_dense("This network", self.hidden, inputs.shape[2] + 2)
            self._first = as_generator(self.seed).normal(size=self.hidden * (inputs.shape[2] + 2))
        return self._first


def as_policy_class(features: FeatureMap | PolicyClass) -> PolicyClass:
    """A policy class as it is; features as their log-linear class."""
    return features if isinstance(features, PolicyClass) else LogLinear(features)


def as_features(features: Any, shape: tuple[int, int] | None = None) -> Array:
    """Validate ``features[s, a, :]``, for an MDP of the given shape if one is given."""
    array = as_array("features", features)
    check_feature_shape(array, shape)
    return array


def check_feature_shape(array: Array, shape: tuple[int, int] | None) -> None:
    """Refuse features that are not one vector for each state and action."""
    if array.ndim != 3 or not array.size or shape not in (None, array.shape[:2]):
        wanted = "(S, A, d)" if shape is None else f"(S, A, d) = ({shape[0]}, {shape[1]}, d)"
        raise ValueError(f"features must have shape {wanted} with d at least 1, not {array.shape}")


def longest_row(table: Any) -> float:
    """The largest norm along the last axis: the paper's ``B``."""
    with np.errstate(over="ignore"):
        squares = np.vecdot(table, table) if isinstance(table, np.ndarray) else (table**2).sum(1)
    if not (largest := squares.max()) < 1e300:
        raise ValueError("the features are too large to square in double precision; rescale them")
    return math.sqrt(largest)


@kernel
def centre(gradients: Array, policy: Array) -> Array:
    """Subtract each state's mean under the policy. What all its actions share cancels exactly."""
    centred = np.empty(gradients.shape)
    write_centred(gradients, policy, centred)
    return centred


@kernel(reorder=True)
def write_centred(gradients: Array, policy: Array, centred: Array) -> None:
    """`centre`, for a loop that would otherwise allocate a large table at each step."""
    (S, A, d), mean = gradients.shape, np.empty(gradients.shape[2])
    for s in range(S):
        for j in range(d):
            mean[j] = 0
        for a in range(A):
            for j in range(d):
                centred[s, a, j] = gradients[s, a, j] - gradients[s, 0, j]
            add_multiple(mean, policy[s, a], centred[s, a])
        for a in range(A):
            add_multiple(centred[s, a], -1.0, mean)


@kernel(allocates=False, reorder=True)
def write_policy(features: Array, theta: Array, policy: Array) -> None:
    """The log-linear policy of ``theta``."""
    for s in range(policy.shape[0]):
        for a in range(policy.shape[1]):
            policy[s, a] = dot(features[s, a], theta)
    normalize(policy)


@kernel(allocates=False)
def normalize(logits: Array) -> None:
    """Turn logits into probabilities, in place."""
    if not softmax_rows(logits, logits):
        raise ValueError("the logits are no longer finite: eta * radius is too large")


def _look_up(features: Any, states: Any) -> Array:
    if callable(features):
        return as_features([features(state) for state in states])
    try:
        return features[np.asarray(states)]
    except IndexError:
        raise ValueError(
            f"features must be a function of the state, unless states are 0 to {len(features) - 1}"
        ) from None
