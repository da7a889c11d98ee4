"""From files to images: the steps that `load_images` and `find_images` share."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.datasets.scans.discovery import Files, Log, files_beside, list_files, read_headers
from featurelab.datasets.scans.formats import UnreadableImageError
from featurelab.datasets.scans.formats.common import MASKS, Header
from featurelab.datasets.scans.layout import Reading, ScanLayout
from featurelab.datasets.scans.masks import Masks
from featurelab.datasets.scans.names import stem_of
from featurelab.datasets.scans.numbered import numbered_stacks
from featurelab.datasets.scans.options import ScanOptions, parse_range, range_text
from featurelab.datasets.scans.pairing import split_masks
from featurelab.datasets.scans.sequences import find_sequence, in_series
from featurelab.datasets.scans.stacks import Stack, make_stacks, series_key
from featurelab.datasets.scans.survey import Slice, survey
from featurelab.datasets.tables.columns import some


class Gathering:
    """One load's steps, in the order of the methods. A `trained` layout is a model's, to apply."""

    def __init__(
        self,
        options: ScanOptions,
        trained: ScanLayout | None,
        store: str | Path | None,
        verbose: bool,
    ) -> None:
        if not isinstance(trained, ScanLayout | None):
            raise InputError(f"layout is {trained!r}; give a ScanLayout, such as ImageSet.layout.")
        self.log, self.trained = Log(), trained
        self._options, self._store, self._verbose = options, store, verbose
        self._series = options.series or (trained.series if trained else "")
        self._keep = parse_range(
            trained.slices if trained and options.slices is None else options.slices
        )
        self._plane = trained.plane if trained else options.plane
        self._stacks: list[Stack] = []
        self._borrowed: set[str] = set()  # Files that only complete the series of those given.

    def read(self, files: Files, roots: list[Path]) -> tuple[list[Stack], Masks]:
        """Return the stacks to use, and their masks. `roots` are the paths that were given."""
        named, folder = {root.absolute() for root in roots}, None
        lone = [file for file in files if file[0] in named]
        if self._options.masks is not None:
            folder = list_files(Path(self._options.masks).expanduser(), self.log)
            apart = {path.resolve() for path, _ in folder}
            files = [file for file in files if file[0].resolve() not in apart]
        with warnings.catch_warnings(action="ignore"):  # Decoders warn of every quirk.
            scans, masks = split_masks(read_headers(files, self.log))
            self.log.skipped[MASKS] += [header.name for header in masks]
            scans += self._rest_of_series(scans, lone)
        planes = self.trained.planes if self.trained else ()
        stacks = make_stacks(scans, self._plane, planes[0] if len(planes) == 1 else "axial")
        for stack in stacks:
            try:
                stack.sequence = find_sequence(stack)
            except UnreadableImageError as error:  # Its sidecar.
                self.log.unreadable[stack.header.name] = f"{error.path.name}: {error.reason}"
        stacks = [stack for stack in stacks if stack.header.name not in self.log.unreadable]
        self._stacks = self._suitable(self._in_plane(self._chosen_series(stacks)))
        return self._stacks, Masks(scans, masks, folder, lone)

    def survey(self, stacks: list[Stack]) -> tuple[list[Slice], np.ndarray]:
        """Decode the stacks, and return the slices to use with their signatures."""
        with warnings.catch_warnings(action="ignore"):
            items, signatures = survey(stacks, self.log, self._keep, self._store, self._verbose)
        self.log.check_readable(self._options.skip_unreadable)
        if self._borrowed:
            rows = [row for row, item in enumerate(items) if item.header.name not in self._borrowed]
            for names in self.log.skipped.values():
                names[:] = [name for name in names if name not in self._borrowed]
            items, signatures = [items[row] for row in rows], signatures[rows]
        if self._options.slices is None and (kept := range_text(self._keep)):
            public = f"Kept the slices {kept} of each volume, as in training; --slices : keeps all."
            self.log.notes.append(Note(public))
        return items, signatures

    def finish(
        self, items: list[Slice], folders: Collection[Path], any_sequence: bool = False
    ) -> tuple[dict[int, tuple[Slice, Reading]], ScanLayout]:
        """Stack the numbered pictures in `folders`, and settle the scaling and the layout.

        Returns the images that remain, in order, each under its row in `items`.
        """
        stacked = self.trained is None or self.trained.picture_stacks
        runs = numbered_stacks(self._stacks, folders) if stacked and folders else []
        rows = self._restack(items, runs) if runs else dict(enumerate(items))
        scaling = self.trained.scaling if self.trained else self._scaling(rows.values())
        readings: dict[tuple[Stack, bool], Reading] = {}
        images = {}
        for row, item in rows.items():
            if (key := (item.volume, item.deep)) not in readings:
                readings[key] = _reading(item.volume, scaling if item.deep else "", item.padded)
            images[row] = item._replace(window=None) if scaling == "slice" else item, readings[key]
        if self.trained:
            reasons = {reading: self._misfit(reading) for reading in readings.values()}
            left = [(item.name, reasons[read]) for item, read in images.values() if reasons[read]]
            self._leave_out(left, everything=len(left) == len(images) or self.trained.reader == 1)
            return {r: image for r, image in images.items() if not reasons[image[1]]}, self.trained
        volumes = [stack for stack, deep in readings if deep and len(stack) > 1]
        sides = [min(s.grid.spacing * s.grid.shape) for s in volumes if s.grid and s.placed]
        return images, ScanLayout(
            self._series,
            range_text(self._keep),
            self._plane,
            scaling,
            () if any_sequence else _all_known(r.sequence for r in readings.values()),
            _all_known(r.plane for r in readings.values()),
            round(float(min(sides, default=0)), 1),
            bool(runs),
        )

    def _rest_of_series(self, scans: list[Header], lone: Files) -> list[Header]:
        """Find the files that a DICOM slice was scaled and counted with in training."""
        trained = self.trained
        if (
            not trained
            or trained.reader == 1
            or (trained.scaling == "slice" and not trained.slices)
        ):
            return []
        names = {name for _, name in lone}
        slices = [h for h in scans if h.name in names and series_key(h) != h.name]
        wanted = {(series_key(header), header.path.parent) for header in slices}
        folders, given = {header.path.parent for header in slices}, {h.path for h in scans}
        beside = files_beside([file for file in lone if file[0].parent in folders])
        near = [file for file in beside if file[0] not in given]
        rest = [h for h in read_headers(near, Log()) if (series_key(h), h.path.parent) in wanted]
        self._borrowed = {header.name for header in rest}
        return rest

    def _chosen_series(self, stacks: list[Stack]) -> list[Stack]:
        if not self._series or not stacks:
            return stacks
        chosen = {stack: None for stack in stacks if in_series(stack, self._series)}
        if not chosen:
            names = {s.header.description or s.sequence or stem_of(s.header) for s in stacks}
            trained = "" if self._options.series else ", which the model was trained on"
            raise InputError(
                f"No series matches {self._series!r}{trained}; give that series, or with --series "
                f"choose from {some(sorted(names), 12)}."
            )
        others = "file(s) of other series" + ("" if self._options.series else " than in training")
        self.log.skipped[others] += self._given(stack for stack in stacks if stack not in chosen)
        return list(chosen)

    def _in_plane(self, stacks: list[Stack]) -> list[Stack]:
        """Leave out what can't be cut as it should be, and say what was cut otherwise."""
        kept, uneven, slivers = [], [], []
        for stack in stacks:
            if stack.recut and any(header.name in self._borrowed for header in stack.headers):
                reason = (
                    f"is one slice of a series that is cut anew into {stack.plane} slices, as in "
                    "training. Give the series' folder"
                )
                slivers += [(name, reason) for name in self._given([stack])]
            elif not self.trained and self._plane not in (
                "auto",
                "stored",
                stack.plane or self._plane,
            ):
                self.log.dropped[f"file(s) that can't be cut into {self._plane} slices"] += (
                    self._given([stack])
                )
            else:
                kept.append(stack)
                whole = stack.grid and stack.placed and not stack.grid.thick_plane()
                if whole and not stack.even and stack.plane != "axial" and self._plane == "auto":
                    uneven.append(stack.name)
        self._leave_out(slivers, everything=not kept)
        if uneven:
            public = (
                f"{len(uneven):,} series keep the plane that they are stored in, since their "
                "slices are unevenly spaced or lie in several folders."
            )
            self.log.notes.append(Caution(public, f"See {some(uneven, 3)}."))
        if parted := {stack.name for stack in kept if stack.number > 1}:
            public = (
                f"{len(parted):,} series or file(s) hold several volumes, such as echoes or time "
                "points, which were read apart; --series @1 keeps the first of each."
            )
            self.log.notes.append(Note(public, f"See {some(sorted(parted), 3)}."))
        return kept

    def _suitable(self, stacks: list[Stack]) -> list[Stack]:
        """Leave out what the model wasn't trained on, as far as headers tell."""
        if not self.trained or not stacks:
            return stacks
        reasons = {stack: self._misfit(_reading(stack, "")) for stack in stacks}
        wanted = self.trained.sequences
        if wanted and not self._series:
            served = {_owner(stack) for stack in stacks if stack.sequence and not reasons[stack]}
            for stack in stacks:
                if not stack.sequence and _owner(stack) in served:
                    reasons[stack] = (
                        f"is of an unknown sequence, beside the {' or '.join(wanted)} that the "
                        "model was trained on. To use it, name it with --series"
                    )
        left = [(name, why) for s, why in reasons.items() if why for name in self._given([s])]
        stacks = [stack for stack in stacks if not reasons[stack]]
        self._leave_out(left, everything=not stacks or self.trained.reader == 1)
        if wanted and (others := [s.name for s in stacks if s.sequence not in wanted]):
            public = (
                f"The model was trained on {' and '.join(wanted)}, and {len(others):,} scan(s) are "
                "of an unknown or another sequence, so their answers may be wrong."
            )
            self.log.notes.append(Caution(public, f"See {some(others, 3)}."))
        return stacks

    def _misfit(self, reading: Reading) -> str:
        assert self.trained
        insisted = self._series != self.trained.series
        return self.trained.misfit(reading._replace(sequence="") if insisted else reading)

    def _leave_out(self, misfits: Sequence[tuple[str, str]], everything: bool) -> None:
        """Say why files don't suit the model, and stop if no others do."""
        if misfits and everything:
            raise InputError(f"{misfits[0][0]} {misfits[0][1]}.")
        for name, reason in misfits:
            self.log.dropped[f"file(s), each of which {reason}"].append(name)

    def _given(self, stacks: Iterable[Stack]) -> list[str]:
        names = (header.name for stack in stacks for header in stack.headers)
        return [name for name in dict.fromkeys(names) if name not in self._borrowed]

    def _restack(self, items: list[Slice], runs: list[Stack]) -> dict[int, Slice]:
        """Put each run's pictures in order where its first one stood, and scale them as one."""
        rows = {item.header.name: row for row, item in enumerate(items)}
        deep = {item.header.name for item in items if item.deep}
        scaled = [run for run in runs if any(header.name in deep for header in run.headers)]
        with warnings.catch_warnings(action="ignore"):
            again, _ = survey(scaled, Log(), slice(None), self._store, verbose=False)
        windows = {item.stack: item.window for item in again}
        places = {row: (row, 0, item) for row, item in enumerate(items)}
        for run in runs:
            used = [rows[header.name] for header in run.headers if header.name in rows]
            kept = {header.name for header in run.headers[self._keep]}
            first, window = min(used, default=0), windows.get(run.name)
            for order, row in enumerate(used):
                item = items[row]._replace(volume=run, window=window if items[row].deep else None)
                places[row] = first, order, item
                if item.header.name not in kept:
                    del places[row]
        return {row: places[row][2] for row in sorted(places, key=lambda row: places[row][:2])}

    def _scaling(self, items: Collection[Slice]) -> str:
        """Scale by volume, unless most of the deep images have none."""
        if self._options.scaling != "auto":
            return self._options.scaling
        alone = [item.name for item in items if item.deep and item.window is None]
        if sum(item.deep for item in items) <= 2 * len(alone):
            return "slice"
        if alone:
            public = (
                f"{len(alone):,} image(s) lie in no volume and were scaled alone, unlike the rest; "
                "--scaling slice scales all alike."
            )
            self.log.notes.append(Caution(public, f"See {some(alone, 3)}."))
        return "volume"


def _reading(stack: Stack, scaling: str, padded: bool = False) -> Reading:
    count, depth, gaps = len(stack.members), 0.0, False
    if stack.grid and stack.placed and stack.header.slices == 1 < count:
        depth = float(count * stack.grid.spacing[0])
        last = max(member.header.instance for member in stack.members)
        gaps = not stack.even or (last > count and not stack.parted)
    lone = len(stack) == 1
    changed = stack.changed or padded or (scaling == "slice" and not lone)
    if stack.header.format == "pictures" and stack.header.slices == 1:
        changed = scaling == "volume" and not lone
    scaling = "slice" if scaling and lone else scaling
    return Reading(stack.sequence, stack.plane, scaling, lone, depth, gaps, changed)


def _owner(stack: Stack) -> object:
    return stack.header.patient or stack.header.path.parent


def _all_known(values: Iterable[str]) -> tuple[str, ...]:
    found = set(values)
    return () if "" in found else tuple(sorted(found))
