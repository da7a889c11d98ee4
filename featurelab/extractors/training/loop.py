"""The epochs: the head alone, then the head and the tails together."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split
from featurelab.base.progress import progress_bar
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.poolings import pool_in_keras
from featurelab.extractors.quiet import import_keras
from featurelab.extractors.training.branches import Branch
from featurelab.extractors.training.checkpoints import Epoch, State
from featurelab.extractors.training.head import Head, fold_head
from featurelab.extractors.training.inputs import Inputs
from featurelab.extractors.training.rows import Targets
from featurelab.extractors.training.schedule import Schedule

# Each fold's network is traced afresh, which TensorFlow takes for a mistake worth a warning.
logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in str(record.msg))


class Trainer:
    """A network under training.

    Parameters
    ----------
    split : (train, validation)
        Rows of `inputs` and `targets`.
    mixed : bool
        Whether it trains in float16.
    """

    def __init__(
        self,
        inputs: Inputs,
        targets: Targets,
        split: Split,
        head: Head,
        schedule: Schedule,
        seed: int,
        mixed: bool,
    ) -> None:
        self.inputs, self.schedule, self.seed, self.mixed = inputs, schedule, seed, mixed
        self.targets, (self.train, self.validation) = targets, split
        keras, rng = import_keras(), np.random.default_rng(seed)
        dtype = "mixed_float16" if mixed else "float32"
        tails = [branch.tail(rng, dtype) if branch.trains else None for branch in inputs.branches]
        self.tails = [tail for tail in tails if tail is not None]
        ends = [_pool(*pair, inputs.pooling) for pair in zip(inputs.branches, tails, strict=True)]
        starts, parts = map(list, zip(*ends, strict=True))
        features = keras.layers.Concatenate()(parts)
        self.body = keras.Model(starts, features)
        self.head = head.build(features.shape[1], targets.truth.shape[1], rng)
        self.whole = keras.Model(starts, self.head(features))
        for variable in self.whole.variables:
            if variable.name == "seed_generator_state":  # Dropout's, in a user's model too.
                variable.assign([rng.integers(2**30), 0])

    def run(self, state: State, started: float, verbose: bool) -> Iterator[np.ndarray]:
        """Go on from `state`, and yield each new row of its history once that is saved.

        At the end, `state` holds the trained weights.
        """
        _assign(self.whole.variables, state.variables)
        started -= Epoch(*state.history[-1]).seconds if state.history else 0
        schedule, n_batches = self.schedule, math.ceil(len(self.train) / self.schedule.batch_size)
        phases = ((True, schedule.head_epochs, schedule.epochs), (False, schedule.epochs, 0))
        total = n_batches * (schedule.head_epochs + schedule.epochs)
        with progress_bar("Training", total, verbose) as advance:
            advance(n_batches * len(state.history))
            for head_only, epochs, later in phases:
                losses = state.validation_losses(head_only)
                if len(losses) == epochs or schedule.stops(losses):
                    continue
                model = self._compile(head_only, state.optimizer if losses else [])
                while len(losses) < epochs and not schedule.stops(losses):
                    arrays = self.inputs.for_epoch(epochs - len(losses) - 1 + later)
                    number = len(state.history) + 1
                    scores = self._epoch(model, arrays, number, epochs, losses, advance)
                    scores += self._validate()
                    losses.append(scores[-2])
                    seconds = time.perf_counter() - started
                    state.history.append(np.array([number, head_only, seconds, *scores]))
                    self._remember(state, model, losses, len(losses) == epochs)
                    state.save()
                    yield state.history[-1]
                advance(n_batches * (epochs - len(losses)))
        state.variables, state.optimizer, state.best = [], [], []
        state.tails = [weight for tail in self.tails for weight in tail.get_weights()]
        state.head = [array for layer in fold_head(self.head) for array in layer]
        state.save()

    def _compile(self, head_only: bool, saved: list[np.ndarray]) -> Any:
        model, optimizer = self.head if head_only else self.whole, self.schedule.make_optimizer()
        if self.mixed:
            optimizer = import_keras().optimizers.LossScaleOptimizer(optimizer)
        model.compile(optimizer, self.schedule.loss_of, metrics=["categorical_accuracy"])
        optimizer.build(model.trainable_variables)
        _assign(optimizer.variables, saved)
        return model

    def _epoch(
        self,
        model: Any,
        arrays: list[np.ndarray],
        number: int,
        epochs: int,
        losses: list[float],
        advance: Callable[[int], None],
    ) -> list[float]:
        """Return the last rate, and the mean loss and accuracy."""
        order = np.random.default_rng([self.seed, number]).permutation(self.train)
        size = min(self.schedule.batch_size, len(order))
        # The last batch is filled from the first: a short one would upset batch normalisation.
        batches = np.resize(order, (math.ceil(len(order) / size), size))
        scores = []
        for step, rows in enumerate(batches):
            rate = self.schedule.rate((len(losses) + (step + 0.5) / len(batches)) / epochs, losses)
            model.optimizer.learning_rate = rate
            x = [array[rows] for array in arrays]
            x = self.body.predict_on_batch(x) if model is self.head else x
            scores.append(
                model.train_on_batch(x, self.targets.truth[rows], self.targets.weights[rows])
            )
            self._check_finite([scores[-1]])
            advance(1)
        loss, accuracy = np.mean(scores, axis=0)
        return [rate, loss, 1 - loss if self.targets.is_quantity else accuracy]

    def _validate(self) -> list[float]:
        if not len(self.validation):
            return [math.nan, math.nan]
        plain, parts = (
            self.inputs.view(0),
            gen_batches(len(self.validation), self.schedule.batch_size),
        )
        batches = ([array[self.validation[part]] for array in plain] for part in parts)
        logits = np.concatenate([self.whole.predict_on_batch(batch) for batch in batches])
        truth = self.targets.truth[self.validation]
        losses = import_keras().ops.convert_to_numpy(self.schedule.loss_of(truth, logits))
        loss = np.mean(losses * self.targets.weights[self.validation])
        return [float(loss), self.targets.merits(logits, self.validation).mean()]

    def _remember(self, state: State, model: Any, losses: list[float], last: bool) -> None:
        """Copy the variables into `state`. Early stopping ends a phase on its best ones."""
        state.variables = [variable.numpy() for variable in self.whole.variables]
        state.optimizer = [variable.numpy() for variable in model.optimizer.variables]
        # A ReLU can turn NaN into zero, so a finite loss doesn't vouch for the weights.
        self._check_finite(state.variables)
        if self.schedule.patience is None:
            return
        if np.argmin(losses) == len(losses) - 1:
            state.best = state.variables
        elif last or self.schedule.stops(losses):
            state.variables = state.best
            _assign(self.whole.variables, state.best)

    def _check_finite(self, arrays: list[Any]) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError(
                f"Training diverged. Give a learning_rate below {self.schedule.learning_rate}."
            )


def _assign(variables: Sequence[Any], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=bool(values)):
        variable.assign(value)


def _pool(branch: Branch, tail: Any, pooling: str) -> tuple[Any, Any]:
    """Return a branch's input, as `Inputs` holds it, and its features in `Extraction`'s order."""
    keras = import_keras()
    blocks = plan_blocks(branch.shapes, "last", pooling)
    if tail is None:
        features = keras.Input((sum(block.width for block in blocks),))
        return features, features
    if branch.frozen:
        rows, columns, channels = branch.prefix.shapes()[branch.frozen - 1]
        start = keras.Input((channels * rows * columns,))
        x = keras.layers.Permute((2, 3, 1))(keras.layers.Reshape((channels, rows, columns))(start))
    else:
        start = keras.Input((branch.size, branch.size, 3), dtype="uint8")
        x = keras.ops.cast(start, "float32")
    maps = keras.tree.flatten(tail(x))[-1]
    return start, keras.layers.Concatenate()([pool_in_keras(b.pooling, maps) for b in blocks])
