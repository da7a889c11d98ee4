import numpy as np
import pytest

from featurelab import InputError
from featurelab.datasets import ImageSet
from featurelab.studies.run.protocol import divide, plan_splits


def images(n_groups=40, classes="ab", **columns):
    groups = np.arange(4 * n_groups) // 4
    return ImageSet(groups, np.array([*classes])[groups % 2], groups, groups, **columns)


def plan(data, split="auto", repeats=1, by_image=False):
    return plan_splits(data, {"split": split, "repeats": repeats, "seed": 3}, by_image)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.3, 0.5, 0.75])
def test_a_hold_out_has_its_share_of_whole_groups_and_of_each_class(share):
    data = images()
    ((train, test),) = plan(data, share).folds.splits
    assert len(test) == round(160 * share) == 160 - len(train)
    assert not set(data.groups[train]) & set(data.groups[test])
    assert abs((data.target[test] == "a").sum() - len(test) / 2) <= 4


def test_repeats_have_their_own_folds_and_seeds():
    protocol = plan(images(), 2, repeats=2)
    assert protocol.names == ["1-1", "1-2", "2-1", "2-2"]
    assert [fold.seed for fold in protocol.folds] == [3, 3, 4, 4]
    assert len({test.tobytes() for _, test in protocol.folds.splits}) == 4


def test_given_folds_are_the_default_and_their_twin_by_image_has_as_many():
    data = images(folds=np.repeat(["x", "y"], 80))
    assert plan(data).names == ["x", "y"] and len(plan(data, 4).folds) == 4
    (train, test), _ = plan(data, by_image=True).folds.splits
    assert set(data.groups[train]) & set(data.groups[test])
    with pytest.raises(InputError, match="no given folds"):
        plan(images(), "given")


def test_folds_shrink_to_the_groups_and_say_so():
    assert (
        plan(images(4), 10).description == "4-fold cross-validation (too few groups for 10 folds)"
    )


def test_a_blind_set_needs_training_images_and_their_classes():
    with pytest.raises(InputError, match="class 'c'"):
        divide(images(), images(classes="ac"))
    with pytest.raises(InputError, match="Every image"):
        divide(images(split=np.full(160, "test")), None)
