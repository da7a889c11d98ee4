"""`featurelab extract` as a process: a repeated run, peak memory, and resuming after kills.

Arguments: any of repeat, memory and kills; by default all three. The last two run all of
EfficientNet-B0 at 32 pixels, which is quick and leaves the rows their usual width.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, measure_process, print_table, seconds
from featurelab.base.spreadsheet import write_csv
from featurelab.extractors import FeatureStore

EXTRACT = ["-c", "from featurelab.cli.main import main; main()", "extract"]
REPEATS = 5
KILLS = 50


def small_job(scans, folder):
    places = ["--out", folder / "features.h5", "--store", folder / "store"]
    return [sys.executable, *EXTRACT, scans, *places, "--size", "32", "--runtime", "onnx"]


def run(command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


def blobs(folder, count):
    """Write different small JPEGs, twenty a patient, with a label sheet."""
    scans, rng = folder / f"scans{count}", np.random.default_rng(count)
    scans.mkdir()
    for n in range(count):
        coarse = Image.fromarray(rng.integers(0, 256, (12, 12), dtype=np.uint8))
        coarse.resize((48, 48)).save(scans / f"slice{n}.jpg")
    rows = ((f"slice{n}.jpg", f"class{n // 20 % 3}", f"P{n // 20}") for n in range(count))
    write_csv(scans / "labels.csv", ("file", "label", "patient"), rows)
    return scans


def export_graph(folder):
    """Keep the one run that needs TensorFlow out of what is measured."""
    run(small_job(blobs(folder, 60), folder / "first"))


def repeat(folder):
    job = [*EXTRACT, DATA / "figshare", "--out", folder / "features.h5"]
    run([sys.executable, *job])
    log = run([sys.executable, "-X", "importtime", *job]).stderr
    heavy = set(re.findall(r"\| +(tensorflow|keras|onnxruntime|sklearn)\b", log))
    times = [seconds(lambda: run([sys.executable, *job])) for _ in range(REPEATS)]
    rows = len(FeatureStore(folder / "features.h5").read().files)
    print_table(
        ["Slices", "Median of a repeated run, s", "Slowest, s", "Heavy imports"],
        [(rows, float(np.median(times)), max(times), ", ".join(sorted(heavy)) or "none")],
    )


def memory(folder):
    export_graph(folder)
    peaks = []
    for count in (3_000, 30_000):
        job = small_job(blobs(folder, count), folder / str(count))
        peaks.append([measure_process(*job)[1] for _ in ("first", "repeated")])
    few, many = np.array(peaks)
    print_table(
        ["Run", "Peak MB at 3,000 slices", "At 30,000", "Ratio"],
        zip(("first", "repeated"), few, many, many / few, strict=True),
    )


def kills(folder):
    export_graph(folder)
    scans, rng = blobs(folder, 400), np.random.default_rng(0)
    duration = seconds(lambda: run(small_job(scans, folder / "unbroken")))
    expected = (folder / "unbroken" / "features.h5").read_bytes()
    stored = Counter()
    while stored.total() < KILLS:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            job, out = small_job(scans, Path(name)), Path(name) / "features.h5"
            try:
                run(job, timeout=rng.uniform(0, duration))  # SIGKILL, when the time is up.
            except subprocess.TimeoutExpired:
                stored[len(list(Path(name).glob("store/**/*.h5")))] += 1
                if out.exists() and out.read_bytes() != expected:
                    sys.exit("A kill left a half-written file.")
                run(job)
            if out.read_bytes() != expected:
                sys.exit("A resumed run differs from an unbroken one.")
    print(f"After each of {KILLS} kills, the next run wrote an unbroken run's bytes.\n")
    print_table(["Pieces stored at the kill", "Kills"], sorted(stored.items()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (repeat, memory, kills)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
