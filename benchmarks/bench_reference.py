"""Features from the published weights beside timm's, in both runtimes."""

import numpy as np

from benchmarks.harness import DATA, print_table
from featurelab.extractors import BACKBONES, CNNExtractor

RUNTIMES = ("keras", "onnx")


def compare(name, reference):
    images, theirs = reference["images"], reference[BACKBONES[name].checkpoint].astype(float)
    yield name
    for runtime in RUNTIMES:
        extractor = CNNExtractor(name, size=images.shape[1], runtime=runtime)
        ours = extractor.fit_transform(images).astype(float)
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        yield f"{((ours * theirs).sum(axis=1) / lengths).min():.9f}"


if __name__ == "__main__":
    reference = np.load(DATA.parent / "reference" / "pooled_features.npz")
    names = [name for name, record in BACKBONES.items() if record.checkpoint in reference]
    header = ["Backbone", *(f"Least cosine, {runtime}" for runtime in RUNTIMES)]
    print_table(header, (list(compare(name, reference)) for name in names))
