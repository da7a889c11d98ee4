"""What in a data set would inflate a score: copies, shared patients, imbalance and shortcuts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.datasets.copies.confirmation import confirm_copies
from featurelab.datasets.copies.links import find_links
from featurelab.datasets.copies.relatives import join_relatives, telling_pairs
from featurelab.datasets.copies.search import find_look_alikes
from featurelab.datasets.copies.sets import DisjointSets, first_rows
from featurelab.datasets.scans.images import ImageSet
from featurelab.datasets.scans.patients import with_issuers
from featurelab.datasets.scans.references import ImageRef
from featurelab.datasets.tables.columns import fold_text
from featurelab.evaluation.auditing.shortcuts import Shortcut, find_shortcuts

_IMBALANCE = 1.5
_UNSTATED = ("inferred", "paths", "")  # Sources of groups, from the least sure.
_SUFFIX = re.compile(r"(?<=\d)([a-z]|[-_. ]([a-z]+\d?|\d))$")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`. Only `details` holds file names and patient ids.

    Attributes
    ----------
    n_images : int
        Training and test images together.
    n_distinct : int
        The images left when each set of copies counts once.
    n_groups : int
        Patients or inferred groups, joined wherever they share a copy or a look-alike.
    n_largest_group : int
        The images in the largest of those.
    group_source : str
        As in `ImageSet`. Of two sets' sources, the less sure.
    n_exact_copies : int
        The surplus images whose files are identical to another's.
    n_conflicts : int
        The sets of copies that have more than one label.
    n_patients, n_without_patient : int
        Distinct patient ids, and images that have none.
    n_similar_ids : int
        The ids that differ from another group's only by a suffix.
    n_moved : int
        The images whose given fold parted them from their patient or their copies.
    n_validation_in_train : int
        The images of a given validation side that also occur in training, or whose patient does.
    test_in_train : ndarray of bool, or None
        Whether each test image, its patient or a relative occurs in training. It has one value for
        each image of `test`, or else for each that `data.split` calls "test".
    class_counts : dict of str to int
        Empty for a regression.
    shortcuts : dict of str to Shortcut
        For each trait that varies among the images of `data`.
    details : dict of str to list
        The files or ids behind "copies", "conflicts", "similar_ids", "moved",
        "validation_in_train" and "test_in_train".
    """

    n_images: int
    n_distinct: int
    n_groups: int
    n_largest_group: int
    group_source: str
    n_exact_copies: int
    n_conflicts: int
    n_patients: int
    n_without_patient: int
    n_similar_ids: int
    n_moved: int
    n_validation_in_train: int
    test_in_train: np.ndarray | None
    class_counts: dict[str, int]
    shortcuts: dict[str, Shortcut]
    details: dict[str, list[Any]]

    @property
    def n_test(self) -> int | None:
        """The number of test images, or None where no test split is given."""
        return None if self.test_in_train is None else len(self.test_in_train)

    @property
    def n_test_in_train(self) -> int | None:
        """How many of those also occur in training, themselves or by their patient."""
        return None if self.test_in_train is None else int(self.test_in_train.sum())

    @property
    def findings(self) -> list[str]:
        """A sentence or two for each problem, fit for a shared report."""
        return list(_findings(self))

    def as_dict(self) -> dict[str, Any]:
        """Return the counts, shortcuts and findings, ready for JSON and fit to be shared."""
        counts = {name: value for name, value in vars(self).items() if name.startswith("n_")}
        if self.test_in_train is not None:
            counts.update(n_test=self.n_test, n_test_in_train=self.n_test_in_train)
        return {
            **counts,
            "group_source": self.group_source,
            "class_counts": self.class_counts,
            "shortcuts": {name: score._asdict() for name, score in self.shortcuts.items()},
            "findings": self.findings,
        }

    def __repr__(self) -> str:
        return f"Audit({self.n_images} images, {self.n_distinct} distinct)"


def audit(data: ImageSet, test: ImageSet | None = None, *, verbose: bool = False) -> Audit:
    """Look for copies, leaks between given splits, class imbalance and shortcuts.

    Parameters
    ----------
    data : ImageSet
        From `load_images`. Its "test" side, if it has one, is checked against the rest.
    test : ImageSet, optional
        A blind set, checked against all of `data`. A patient id means one person in both.
        Unless both state their patients, the images are searched for relatives too.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Audit
    """
    parts = [data] if test is None else [data, test]
    if any(part.signatures is None or len(part.signatures) != len(part) for part in parts):
        raise InputError("These images lack their signatures; get them from load_images.")
    names = "images", "files", "signatures", "surveyed"
    images, files, signatures, surveyed = (_column(parts, name) for name in names)
    target = np.concatenate([part.target.astype(str) for part in parts])
    rows, thumbnails, roots = np.arange(len(images)), signatures["thumbnail"], [*map(_root, images)]
    patients = _patients(parts, surveyed)
    source = next((s for s in _UNSTATED for p in parts if p.group_source == s), data.group_source)
    # Scans and groups are named after files, and two folders may use one name for different files.
    volumes = first_rows(zip(roots, (item.stack for item in surveyed), strict=True))
    loaded = first_rows(zip(roots, _column(parts, "groups"), strict=True))
    people = DisjointSets.sharing(volumes.tolist(), map(fold_text, patients))
    with progress_bar("Auditing images", len(rows), verbose) as advance:
        twins = first_rows(image.key for image in images)
        pairs = find_look_alikes((image.key for image in images), thumbnails, volumes)
        looks = DisjointSets.linking(pairs, len(rows)).labels()
        originals = _originals(images, twins, looks)
        people.join(*telling_pairs(pairs, thumbnails, people.labels()).T)
        if source in _UNSTATED and not set(roots).issubset(roots[: len(data)]):
            # Each load has found its own relatives, but has not seen the other's images.
            links, is_test = find_links(thumbnails, looks, volumes), rows >= len(data)
            join_relatives(people, links, looks, is_test.astype(int), within_sides=False)
        advance(len(rows))
    people.join(rows, loaded)
    groups, copies = people.labels(), _members(originals)
    conflicts = [same for same in copies if len(set(map(fold_text, target[same])) - {""}) > 1]

    def occur_in(side: np.ndarray) -> np.ndarray:
        return np.isin(groups, groups[side]) | np.isin(looks, looks[side])

    split = _column(parts, "split")
    held_out = split == "test" if test is None else rows >= len(data)
    seen = occur_in(~held_out)
    validation = (split == "validation") & ~held_out
    validated = validation & occur_in(~held_out & ~validation)
    similar = _similar_ids(patients, groups)
    moved = [name for p in parts if p.moved is not None for name in p.files[p.moved].tolist()]
    if data.task == "regression":  # What tells its halves apart is a shortcut to the quantity.
        classes, counts = data.target > np.median(data.target), Counter[str]()
    else:
        classes, counts = data.target, Counter(filter(None, data.target.tolist()))
    return Audit(
        n_images=len(rows),
        n_distinct=int((originals == rows).sum()),
        n_groups=people.count(),
        n_largest_group=int(np.bincount(groups).max()),
        group_source=source,
        n_exact_copies=int((twins != rows).sum()),
        n_conflicts=len(conflicts),
        n_patients=len(set(patients) - {""}),
        n_without_patient=int((patients == "").sum()),
        n_similar_ids=sum(map(len, similar)),
        n_moved=len(moved),
        n_validation_in_train=int(validated.sum()),
        test_in_train=seen[held_out] if held_out.any() else None,
        class_counts=dict(sorted(counts.items())),
        shortcuts=find_shortcuts(surveyed[: len(data)], classes, groups[: len(data)]),
        details={
            "copies": [files[same].tolist() for same in copies],
            "conflicts": [files[same].tolist() for same in conflicts],
            "similar_ids": similar,
            "moved": moved,
            "validation_in_train": files[validated].tolist(),
            "test_in_train": files[held_out & seen].tolist(),
        },
    )


def _originals(images: np.ndarray, twins: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Return each image's first copy, given its first identical file and its first look-alike."""
    rows, same = np.arange(len(images)), DisjointSets.sharing(twins.tolist())
    confirm_copies(images, _members(np.where(twins == rows, looks, rows)), same)
    return same.labels()


def _patients(parts: list[ImageSet], surveyed: np.ndarray) -> np.ndarray:
    """Return ids that mean one person in all parts, though each load saw only its own issuers."""
    if any(part.group_source != "headers" for part in parts):
        return _column(parts, "patients")
    headers = [item.header for item in surveyed]
    return np.array(with_issuers([h.patient for h in headers], [h.issuer for h in headers]))


def _column(parts: list[ImageSet], name: str) -> np.ndarray:
    columns = [(getattr(part, name), len(part)) for part in parts]
    return np.concatenate([np.full(n, "") if values is None else values for values, n in columns])


def _root(image: ImageRef) -> str:
    return image.path.as_posix().removesuffix(image.name.removesuffix(f"#{image.index}"))


def _members(sets: np.ndarray) -> list[list[int]]:
    """List the rows of each set that has several."""
    members = defaultdict(list)
    for row, name in enumerate(sets.tolist()):
        members[name].append(row)
    return [rows for rows in members.values() if len(rows) > 1]


def _similar_ids(patients: np.ndarray, groups: np.ndarray) -> list[list[str]]:
    """List the families of ids, such as 041, 041B and 041_post, that lie in several groups."""
    ids, first = np.unique(patients, return_index=True)
    stems = first_rows(_SUFFIX.sub("", fold_text(patient)) for patient in ids)
    return [ids[like].tolist() for like in _members(stems) if len(set(groups[first[like]])) > 1]


def _findings(result: Audit) -> Iterator[str]:
    person = "inferred group" if result.group_source == "inferred" else "patient"
    if result.n_test_in_train:
        yield (
            f"{result.n_test_in_train:,} of the {result.n_test:,} test images also occur in "
            f"training, as a copy or look-alike or by their {person}, so a score on all of them "
            "would be inflated."
        )
    if result.n_validation_in_train:
        yield (
            f"{result.n_validation_in_train:,} validation image(s) also occur in training, as a "
            f"copy or look-alike or by their {person}."
        )
    if surplus := result.n_images - result.n_distinct:
        yield (
            f"{result.n_distinct:,} of the {result.n_images:,} images are distinct. The rest are "
            f"copies: {result.n_exact_copies:,} exact, and {surplus - result.n_exact_copies:,} "
            "near (re-saved, resized, mirrored or changed in contrast). A split by image can put "
            "a copy on each side. Keeping related images together leaves "
            f"{result.n_groups:,} groups."
        )
    if result.n_conflicts:
        yield f"{result.n_conflicts:,} set(s) of copies have conflicting labels; check them."
    if result.n_moved:
        yield (
            f"The given folds divide patients or copies. {result.n_moved:,} image(s) were moved "
            "to the fold that has most of their group."
        )
    if result.n_similar_ids:
        yield (
            f"{result.n_similar_ids:,} patient ids differ from another only by a suffix. If they "
            "are one person's repeat scans, give them one id, or they can fall on both sides."
        )
    if unknown := result.n_without_patient:
        yield (
            f"There is no patient id for {unknown:,} of the {result.n_images:,} images, so groups "
            "were inferred from the images: copies, turned and cropped ones too, and slices that "
            f"look like one person's. There are {result.n_groups:,} groups, the largest of "
            f"{result.n_largest_group:,} images. Another view or scan of a person can still fall "
            "on the other side of a split, so figures may be inflated."
        )
    elif result.group_source == "paths":
        yield (
            f"The {result.n_patients:,} patient ids were guessed from the paths, and checked "
            f"against the images, which leaves {result.n_groups:,} groups. If one person has "
            "several ids, figures may be inflated."
        )
    sizes = result.class_counts.values()
    if sizes and max(sizes) >= _IMBALANCE * min(sizes):
        yield (
            f"The largest class has {max(sizes) / min(sizes):.1f} times the images of the "
            f"smallest. Always guessing it scores {max(sizes) / sum(sizes):.0%}, so read balanced "
            "accuracy too."
        )
    for name, shortcut in result.shortcuts.items():
        if shortcut.found:
            yield (
                f"The {name} alone predicts the label with {shortcut.balanced_accuracy:.0%} "
                f"balanced accuracy, where chance is {shortcut.chance:.0%}. A model may learn "
                "where the images came from, and not what they show."
            )
