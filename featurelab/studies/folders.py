"""An output folder that belongs to one study, and keeps its finished work."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, Self, TypeVar, get_args, get_type_hints

import numpy as np
from filelock import FileLock, Timeout

from featurelab.base.atomic import atomic_file, writing
from featurelab.base.cache.arrays import load_arrays, save_arrays
from featurelab.base.errors import InputError
from featurelab.base.forks import side_by_side
from featurelab.base.progress import progress_bar
from featurelab.evaluation.parallel import run_jobs

FORMAT_VERSION = 1

_PRIVATE = ".featurelab"

Record = TypeVar("Record")


def check_folder(path: str | Path) -> None:
    """Refuse an output path that holds someone's files. This is quick, so call it first."""
    path = Path(path)
    if blocking := next((p for p in (path, *path.parents) if p.exists() and not p.is_dir()), None):
        raise InputError(f"{blocking} is a file; give --out a new or empty folder.")
    if (names := _visible(path)) and not (path / _PRIVATE / "study.json").exists():
        raise InputError(
            f"{path} holds files that are not a study's, such as {names[0]}; "
            "give --out a new or empty folder."
        )


def read_fingerprint(path: str | Path) -> str:
    """Return the fingerprint of the study in a folder, if this featurelab can read its format."""
    try:
        record = json.loads((Path(path) / _PRIVATE / "study.json").read_bytes())
        version, fingerprint = int(record["format_version"]), record["fingerprint"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not a study's folder, or its record is damaged; choose another folder."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this featurelab reads up to "
            f"{FORMAT_VERSION}. Upgrade featurelab."
        )
    return fingerprint


class StudyFolder:
    """A context in which one process holds a study's folder.

    Results appear only when all of them are written. A study that fails before it saves anything
    leaves nothing behind.

    Parameters
    ----------
    path : str or Path
        New, empty, or that of the same study.
    fingerprint : str
        A hash of all that decides the results: the data, labels, groups, options and seeds.
    verbose : bool
        Show the jobs' progress.
    """

    def __init__(self, path: str | Path, fingerprint: str, verbose: bool = False) -> None:
        self.path, self.fingerprint, self.verbose = Path(path), fingerprint, verbose
        self._private = self.path / _PRIVATE
        self._lock = FileLock(self._private / "lock")  # The system frees it if we are killed.

    def __enter__(self) -> Self:
        check_folder(self.path)
        self._made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        with writing(self.path):
            self._private.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise InputError(
                    f"Another run is writing to {self.path}; wait for it, or choose another --out."
                ) from None
        try:
            self._claim()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        if not self._holds_work():
            shutil.rmtree(self._private, ignore_errors=True)
            with suppress(OSError):
                for folder in self._made:
                    folder.rmdir()
        self._lock.release()

    def _holds_work(self) -> bool:
        return bool(_visible(self.path)) or any(self._private.glob("*.npz"))

    def _claim(self) -> None:
        if not self._holds_work():
            record = {"format_version": FORMAT_VERSION, "fingerprint": self.fingerprint}
            with atomic_file(self._private / "study.json") as temporary:
                temporary.write_text(json.dumps(record))
        elif read_fingerprint(self.path) != self.fingerprint:
            raise InputError(
                f"{self.path} holds a different study: the data, options or version of featurelab "
                "differ. Choose another --out, or delete that folder."
            )

    def finish(
        self,
        kind: type[Record],
        jobs: Sequence[tuple[str, Callable[[], Record]]],
        title: str = "",
        n_jobs: int | None = None,
        forks: int = 1,
    ) -> list[Record]:
        """Return each named job's record: the saved one, or else a new one, saved as it comes.

        A record is a dataclass of arrays, numbers, text, None and other records. With several
        `forks`, the jobs run in those, and not in joblib's `n_jobs`.
        """
        saved = {name: self.load(name) for name, _ in jobs}
        done = {name: _restore(kind, arrays) for name, arrays in saved.items() if arrays}
        due = list({name: job for name, job in jobs if name not in done}.items())
        calls, forks = [job for _, job in due], min(forks, len(due))
        running = side_by_side(calls, forks) if forks > 1 else nullcontext(run_jobs(calls, n_jobs))
        # The bar comes second, since its thread must not be running during a fork.
        with (
            running as records,
            progress_bar(title, len(due), self.verbose and bool(title and due)) as advance,
        ):
            for number, record in records:
                self.keep(due[number][0], record)
                done[due[number][0]] = record
                advance(1)
        return [done[name] for name, _ in jobs]

    def keep(self, name: str, record: Any) -> None:
        """Save a job's record where `finish` will find it."""
        self.save(name, _flatten(record))

    def save(self, name: str, arrays: dict[str, Any]) -> None:
        """Keep a finished piece of work as named arrays of numbers or text."""
        save_arrays(self._private / f"{name}.npz", arrays)

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """Return what `save` kept, or None if it is missing or damaged."""
        return load_arrays(self._private / f"{name}.npz")

    @contextmanager
    def results(self) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the earlier results if the block succeeds."""
        staging = self._private / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        try:
            with writing(self.path):
                staging.mkdir()
                yield staging
                self._publish(staging)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _publish(self, staging: Path) -> None:
        files = sorted(path.relative_to(staging) for path in staging.rglob("*") if path.is_file())
        names = [file.as_posix() for file in files]
        # Only what a study wrote is ever removed, and only from within its folder.
        earlier = set((self.load("results") or {}).get("files", ())) - set(names)
        for path in list(self.path.rglob("*")):
            if path.relative_to(self.path).as_posix() in earlier:
                path.unlink()
        self.save("results", {"files": names})
        for file in files:
            (self.path / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).replace(self.path / file)


def _flatten(record: Any, prefix: str = "") -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, value in vars(record).items():
        if is_dataclass(value):
            arrays |= _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[prefix + name] = value
    return arrays


def _restore(kind: Any, arrays: dict[str, np.ndarray], prefix: str = "") -> Any:
    fields = {}
    for name, hint in get_type_hints(kind).items():
        if (value := arrays.get(prefix + name)) is not None:
            fields[name] = value if value.ndim else value.item()
        elif any(key.startswith(f"{prefix}{name}.") for key in arrays):
            fields[name] = _restore((*get_args(hint), hint)[0], arrays, f"{prefix}{name}.")
    return kind(**fields)


def _visible(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("[!.]*"))
