import numpy as np
import pytest

from featurelab.extractors.training.augmentation import Augmentation
from featurelab.extractors.training.schedule import Schedule


def schedule(kind, patience=None):
    return Schedule(9, 0, 8, "adam", 1.0, 0.9, kind, 2, patience, "cross_entropy", 0.0)


def test_one_cycle_rises_to_the_rate_and_falls_to_zero():
    rates = [schedule("one_cycle").rate(step / 12, []) for step in range(13)]
    assert rates[:3] == pytest.approx([0, 0.5, 1])
    assert rates[2:] == sorted(rates[2:], reverse=True)
    assert rates[-1] == pytest.approx(0)


def test_plateau_and_early_stopping_follow_keras(keras):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.stop_training = False
    twins = [
        keras.callbacks.ReduceLROnPlateau(factor=0.2, patience=2, min_delta=0),
        keras.callbacks.EarlyStopping(patience=5),
    ]
    callbacks = keras.callbacks.CallbackList(twins, model=model)
    callbacks.on_train_begin()
    ours, losses = schedule("plateau", 5), [5, 4, 4, 6, 3, 4, 4, 4, 4, 4]
    for epoch, loss in enumerate(losses):
        callbacks.on_epoch_end(epoch, {"val_loss": loss})
        assert ours.rate(0, losses[: epoch + 1]) == pytest.approx(
            model.optimizer.learning_rate.numpy()
        )
        assert ours.stops(losses[: epoch + 1]) == model.stop_training
    assert model.stop_training


def test_views_start_plain_and_stay_within_their_limits():
    square = np.zeros((40, 40, 3), np.uint8)
    square[16:24, 8:16] = 255
    mirrored = Augmentation(flip=True, shift=0.1)
    assert np.array_equal(mirrored.view(square, 0), square)
    assert np.array_equal(mirrored.view(square, 1), square[:, ::-1])
    assert np.array_equal(mirrored.view(square, 2), mirrored.view(square.copy(), 2))

    views = [Augmentation(shift=0.1).view(square, n)[..., 0] > 127 for n in range(1, 30)]
    moves = np.abs([np.argwhere(view).mean(axis=0) - [19.5, 11.5] for view in views])
    assert 3 <= moves.max() <= 4.5
    enlarged = Augmentation(zoom=(0.8, 0.8)).view(square, 1)
    assert enlarged.mean() / square.mean() == pytest.approx(1 / 0.64, rel=0.05)
