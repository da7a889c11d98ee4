"""`featurelab extract`: a folder of scans to a file of features."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from featurelab.base.errors import InputError
from featurelab.cli import options
from featurelab.datasets.scans.options import ScanOptions


@options.scan_options()
def extract(
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE.h5", help="HDF5 file to write.", dir_okay=False)],
    backbone: Annotated[str, Option(help="Network, such as resnet50.")] = "efficientnet_b0",
    layers: Annotated[str, Option(help="last, all, or stages from 1, as in 3,5.")] = "last",
    pooling: Annotated[str, Option(help="avg, max, both or flatten.")] = "avg",
    size: Annotated[int | None, Option(help="Side of the input. Default: the network's.")] = None,
    crop: Annotated[bool, Option("--crop", help="Crop to the head.")] = False,
    denoise: Annotated[str | None, Option(help="tv, nlm or tv+nlm.")] = None,
    normalize: Annotated[bool, Option("--normalize", help="Stretch intensities.")] = False,
    weights: Annotated[Path | None, Option(help="Weights file or folder; no download.")] = None,
    runtime: Annotated[str, Option(help="auto, onnx (CPU), cuda (GPU) or keras.")] = "auto",
    mixed_precision: Annotated[
        bool, Option("--mixed-precision", help="16 bits, where that is quicker.")
    ] = False,
    jobs: options.Jobs = None,
    export: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Also write this .csv or .mat file.")
    ] = None,
    store: options.Store = None,
    *,
    scans: ScanOptions,
) -> None:
    """Extract CNN features. Run it again to resume, or to add new and changed images."""
    from featurelab.base.cache.locations import default_store
    from featurelab.extractors.backbones.weights import find_weights
    from featurelab.extractors.extraction import Extraction
    from featurelab.extractors.store import FeatureStore, check_export
    from featurelab.extractors.streaming import stream_features

    if out.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"--out is {out}; end its name with .h5. For CSV or .mat, add --export.")
    for path in export or ():
        check_export(path)
        if path.resolve() == (scans.sheet_for(data) or data / "labels.csv").resolve():
            raise InputError(f"--export {path} would replace the label sheet; choose another name.")
    find_weights(backbone, weights)  # Before the images, which may take minutes to load.
    store = store or default_store()
    found = options.load(data, scans, store, verbose=True)
    stages = [stage.strip() for stage in layers.split(",")]
    extraction = Extraction.resolve(
        backbone,
        [int(stage) for stage in stages] if all(map(str.isdecimal, stages)) else layers,
        pooling,
        size,
        store,
        weights=weights,
        runtime=runtime,
        mixed_precision=mixed_precision,
        crop=crop,
        denoise=denoise,
        normalize=normalize,
    )

    # The slow pass only fills the store, so a kill during it leaves nothing beside `out`.
    for _ in stream_features([extraction], found.images, jobs, verbose=True):
        pass
    snapshot = FeatureStore(out)
    snapshot.write(
        (rows for (rows,) in stream_features([extraction], found.images, jobs)),
        extraction.feature_names(),
        found.files,
        found.target,
        found.groups,
        folds=found.folds,
        unreadable=found.unreadable,
        provenance=extraction.provenance(),
    )
    for path in export or ():
        snapshot.export(path)
    echo(f"Wrote {len(found.images):,} images x {extraction.width:,} features to {out}")
