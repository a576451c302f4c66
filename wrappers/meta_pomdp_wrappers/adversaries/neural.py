"""A learning adversary whose `q` comes from a small neural network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.adversaries.features import Standardiser, feature_count, flatten, is_flat
from meta_pomdp_wrappers.adversaries.heads import BoxHead, DiscreteHead
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary, State, require_one_each
from meta_pomdp_wrappers.adversaries.network import Network, parameter_count
from meta_pomdp_wrappers.policies.actions import BoxActions, DiscreteActions, actions_of

# This many rows of each minibatch are steps since the last one. They also refit the mixture.
_FRESH = 16
_MIXING_RATE = 1 / 8
# No component's weight falls below this, which bounds `-log q` and lets the weight come back.
_LEAST_WEIGHT = 0.003
# The standardisation is checked on about this many rows, after this many gradient steps.
_SCALING_ROWS, _SCALING_INTERVAL = 1024, 64
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class NeuralAdversary(LearningAdversary):
    """A learning adversary that predicts the action from the observation with a small network.

    On a `Box`, each dimension of `q` mixes the network's truncated Gaussian with the uniform
    distribution and with a half-Gaussian at each bound. An action at a bound never earns more than
    `log(2)` per dimension, the entropy of uniform actions. On discrete actions, `q` mixes the
    network's softmax with the uniform distribution. It starts as the uniform `q`, and the weights
    of the mixture follow roughly the last hundred steps.

    Args:
        action_space: A `Box`, `Discrete`, `MultiDiscrete` or `MultiBinary` space.
        observation_space: Predicts the action from observations of this space, flattened to at
            most 1,024 numbers. They need no scaling. By default observations are ignored.
        min_width: The minimum standard deviation of the Gaussians before they are truncated, on
            the action box rescaled to `[-1, 1]`.
        memory: The number of past steps that it keeps and trains on. Half of its training is on
            the newest quarter of them.
        hidden: The number of units in each hidden layer. By default the first has 32 per dimension
            of the action, but from 64 to 256, and the second has 64, or 128 if the observation has
            more than 64 numbers.
        learning_rate: That of the Adam optimiser.
        batch_size: The number of steps in a minibatch, at least 32. By default it is also 32 per
            dimension of the action, from 64 to 256.
        update_every: The number of steps between gradient steps. By default it is 16, or 8 for such
            a large observation. In the vector wrapper, a step of `n` sub-environments counts as the
            cube root of `n` steps.
        factored: Predicts each dimension of a discrete action separately. That needs far fewer
            outputs, but ignores correlation between the dimensions.
        seed: Draws the network's first weights. Nothing else in it is random.

    Example:
        >>> box = spaces.Box(-1, 1, (1,))
        >>> adversary = NeuralAdversary(box, box)
        >>> np.exp(adversary.log_prob([[0.0]], [[0.3]]))
        array([0.5])
        >>> observations = np.random.default_rng(0).uniform(-1, 1, (3000, 1))
        >>> adversary.learn(observations, np.abs(observations) - 0.6)
        >>> adversary.centres([[-0.8], [0.3], [0.8]]).round(1).ravel()
        array([ 0.2, -0.3,  0.2])
    """

    memory: int

    def __init__(
        self,
        action_space: spaces.Space[Any],
        observation_space: spaces.Space[Any] | None = None,
        *,
        min_width: float = 0.1,
        memory: int = 50_000,
        hidden: Sequence[int] | None = None,
        learning_rate: float = 3e-3,
        batch_size: int | None = None,
        update_every: int | None = None,
        factored: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(action_space, observation_space)
        # The network's float32 could overflow on a narrower Gaussian or at a higher rate.
        self.min_width = checks.number("min_width", min_width, minimum=1e-4)
        self.learning_rate = checks.positive("learning_rate", learning_rate)
        checks.number("learning_rate", learning_rate, maximum=0.1)
        self.memory = checks.integer("memory", checks.int_if_whole(memory))
        self.factored = checks.flag("factored", factored)
        self.seed = checks.integer("seed", seed, minimum=0)
        self._head = head = _head_for(action_space, self.min_width, self.factored)
        self._size = size = feature_count(observation_space)
        # A larger task has a policy that is harder to learn, and usually a slower step too.
        first = min(max(32 * math.prod(head.actions.shape), 64), 256)
        second, interval = (128, 8) if size > 64 else (64, 16)
        layers = [first, second] if hidden is None else checks.listed("hidden", hidden)
        self.hidden = [checks.integer("each of hidden", units) for units in layers]
        update_every = interval if update_every is None else update_every
        self.update_every = checks.integer("update_every", update_every)
        batch_size = first if batch_size is None else batch_size
        self.batch_size = checks.integer("batch_size", batch_size, minimum=2 * _FRESH)

        sizes = [size + 1, *self.hidden, head.outputs]
        checks.check_entries("the network that hidden describes", 4 * parameter_count(sizes))
        checks.check_entries("batch_size times the network's units", self.batch_size * sum(sizes))
        checks.check_entries("memory times a step's size", self.memory * (size + head.factors))
        self._network = Network(sizes, self.seed)
        self._standardiser = Standardiser(np.zeros(size), np.zeros(size))
        weights = np.zeros((head.components, head.factors, 1))
        weights[1] = 1
        self._set_weights(weights)
        # A ring of rows, each of which is an observation and its action.
        self._ring = np.zeros((self.memory, size + head.factors))
        self._steps = self._steps_at_update = 0
        self._credit = 0.0
        self._is_plain = self._scores_like(NeuralAdversary)
        self._is_fast = (
            self._is_plain
            and isinstance(head, BoxHead)
            and head.actions.bounded
            and len(head.actions.shape) == 1
            and is_flat(observation_space)
        )

    @property
    def settings(self) -> dict[str, Any]:
        names = "min_width memory hidden learning_rate batch_size update_every factored seed"
        return {name: getattr(self, name) for name in names.split()}

    def centres(self, observations: Any) -> FloatArray:
        """Returns the predicted `Box` action at each observation, in the environment's units."""
        if not isinstance(self._head, BoxHead):
            raise TypeError(f"only Box actions have centres, and these are {self.action_space}")
        features = flatten(self.observation_space, observations, batches.size(observations))
        return self._head.centres(self._network.predict(self._inputs(features)))

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        return self._log_prob(*self._checked(observations, actions))

    def answer(self, observation: Any, action: Any) -> float:
        # The same as `log_prob` and `learn`, with few NumPy calls, since it runs at every step.
        head: Any = self._head
        if not (
            self._is_fast
            and type(action) is np.ndarray
            and action.shape == head.actions.shape
            and action.dtype.kind == "f"
        ):
            return super().answer(observation, action)
        size = self._size
        features: Any = observation if size else ()
        inputs = np.empty(size + 1, np.float32)
        inputs[size] = 1
        self._standardiser.apply(features, inputs[:size])
        outputs = self._network.predict(inputs).tolist()
        log_q: float = head.log_prob_of_one(outputs, action, self._weight_lists)
        if not self.frozen:
            row = self._ring[self._steps % self.memory]
            row[:size] = features
            row[size:] = action
            self._advance(1, 1)
        return log_q

    def answer_batch(self, observations: Any, actions: Any) -> FloatArray:
        """Keeps every action, but trains only as much as after the cube root of their number."""
        if not self._is_plain:
            return super().answer_batch(observations, actions)
        features, rows = self._checked(observations, actions)
        log_q = self._log_prob(features, rows)
        if not self.frozen:
            self._keep(features, rows, math.cbrt(len(rows)))
        return log_q

    def _log_prob(self, features: FloatArray, rows: np.ndarray) -> FloatArray:
        targets, log_slope = self._head.targets(rows)
        densities = self._head.densities(self._network.predict(self._inputs(features)), targets)
        densities *= self._weights
        return np.add.reduce(np.log(np.add.reduce(densities))) + log_slope

    def _learn(self, observations: Any, actions: Any) -> None:
        features, rows = self._checked(observations, actions)
        while len(rows):
            taken = min(len(rows), math.ceil(self.update_every - self._credit))
            self._keep(features[:taken], rows[:taken], taken)
            features, rows = features[taken:], rows[taken:]

    def _keep(self, features: FloatArray, rows: np.ndarray, credit: float) -> None:
        start = self._steps % self.memory
        slots: Any = slice(start, start + len(rows))
        if slots.stop > self.memory:
            slots = np.arange(start, slots.stop) % self.memory
        self._ring[slots, : self._size] = features
        self._ring[slots, self._size :] = rows
        self._advance(len(rows), credit)

    def _advance(self, steps: int, credit: float) -> None:
        self._steps += steps
        self._credit += credit
        while self._credit >= self.update_every:
            self._credit -= self.update_every
            self._update()

    def _update(self) -> None:
        network, head, size = self._network, self._head, self._size
        updates = network.updates
        if updates % _SCALING_INTERVAL == 0 or updates.bit_count() == 1:
            self._restandardise()
        rows = self._minibatch()
        targets, _ = head.targets(rows[:, size:])
        values = network.forward(self._inputs(rows[:, :size]))
        outputs = values[-1]

        # A step of expectation-maximisation, on steps that the network has not been trained on.
        weights = self._weights if updates else np.full_like(self._weights, 1 / head.components)
        shares = weights * head.densities(outputs[:, :_FRESH], targets[:, :_FRESH])
        shares /= np.add.reduce(shares)
        shift = np.add.reduce(shares, axis=2, keepdims=True) / _FRESH - weights
        weights = np.maximum(weights + _MIXING_RATE * shift, _LEAST_WEIGHT)
        self._set_weights(weights / np.add.reduce(weights))

        # Under the mixture's likelihood, a badly wrong network would get no gradient.
        network.descend(network.gradient(values, head.slopes(outputs, targets)), self.learning_rate)
        self._steps_at_update = self._steps

    def _minibatch(self) -> FloatArray:
        """Returns fresh rows and then older ones, on grids of ages that shift at each update."""
        filled, older = min(self._steps, self.memory), self.batch_size - _FRESH
        fresh = min(self._steps - self._steps_at_update, filled) or filled
        ages = np.arange(-_FRESH, older) + self._network.updates * _GOLDEN_RATIO % 1
        ages[:_FRESH] += _FRESH
        ages[:_FRESH] *= fresh / _FRESH
        ages[_FRESH:] *= ages[_FRESH:] * (filled / older**2)
        return self._ring.take((self._steps - 1 - ages.astype(np.int64)) % self.memory, axis=0)

    def _restandardise(self) -> None:
        rows, head = self._ring[: self._steps], self._head
        if len(rows) > _SCALING_ROWS:  # An even stride could miss one of the sub-environments.
            rows = rows[(np.arange(_SCALING_ROWS) * _GOLDEN_RATIO % 1 * len(rows)).astype(np.int64)]
        self._standardiser = self._standardiser.refitted(rows[:, : self._size])
        head.spread = head.spread.refitted(rows[:, self._size + head.open])

    def _inputs(self, features: FloatArray) -> np.ndarray:
        """Returns the network's inputs, of which the last is constant, with a column per step."""
        inputs = np.ones((len(features), self._size + 1), np.float32)
        self._standardiser.apply(features, inputs[:, :-1])
        return inputs.T

    def _checked(self, observations: Any, actions: Any) -> tuple[FloatArray, np.ndarray]:
        rows = self._head.rows(actions)
        features = flatten(self.observation_space, observations, len(rows))
        require_one_each(len(features), len(rows))
        return features, rows

    def _set_weights(self, weights: FloatArray) -> None:
        self._weights = weights
        self._weight_lists = weights[:, :, 0].T.tolist()

    def _state(self) -> dict[str, Any]:
        return {
            "network": self._network.arrays,
            "weights": self._weights,
            "inputs": np.array([self._standardiser.centre, self._standardiser.scale]),
            "spread": np.array([self._head.spread.centre, self._head.spread.scale]),
            "ring": self._ring,
            "counts": np.array([self._network.updates, self._steps_at_update, self._steps]),
            "credit": self._credit,
        }

    def _restore(self, state: State) -> None:
        own = {name: state.pop(name) for name in NeuralAdversary._state(self)}
        ring, weights, credit = own.pop("ring"), own["weights"], float(own["credit"])
        if not (
            all(np.isfinite(array).all() for array in (*own.values(), ring[:, self._size :]))
            and all(part.min() >= 0 for part in (own["counts"], own["network"][3], weights))
            and np.allclose(weights.sum(axis=0), 1)
            and 0 <= credit < self.update_every
        ):
            raise ValueError("state must hold finite numbers, counts, and weights that sum to 1")
        self._network.arrays[...] = own["network"]
        self._network.updates, self._steps_at_update, self._steps = map(int, own["counts"])
        self._standardiser = Standardiser(*own["inputs"])
        self._head.spread = Standardiser(*own["spread"])
        self._set_weights(weights)
        self._ring, self._credit = ring, credit
        super()._restore(state)  # What a subclass has added.

    def __getstate__(self) -> dict[str, Any]:
        # Wrappers and specs copy a new adversary many times, and most of it is an empty ring.
        return vars(self) | {"_ring": self._ring[: self._steps]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._ring = np.zeros((self.memory, state["_ring"].shape[1]))
        self._ring[: self._steps] = state["_ring"]


def _head_for(space: spaces.Space[Any], min_width: float, factored: bool) -> BoxHead | DiscreteHead:
    actions = actions_of(space)
    if isinstance(actions, BoxActions):
        return BoxHead(actions, min_width)
    if isinstance(actions, DiscreteActions):
        return DiscreteHead(actions, factored)
    raise TypeError(
        f"action_space must be a Box, Discrete, MultiDiscrete or MultiBinary, got {space!r}"
    )
