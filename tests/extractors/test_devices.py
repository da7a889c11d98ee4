"""The path for a GPU, on one if there is one, and otherwise with the CPU standing in for it."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

from featurelab import FeaturelabWarning, export_model, load_model
from featurelab.base.errors import InputError
from featurelab.classifiers import make_classifier
from featurelab.datasets import find_images, read_pixels
from featurelab.datasets.scans.raw import read_raw
from featurelab.export import predictor
from featurelab.extractors import AttentionExtractor, CNNExtractor, decoding, extraction, streaming
from featurelab.extractors.attention import training
from featurelab.extractors.onnx.rewriting import broadcast_gates
from featurelab.extractors.runtimes import bfloat16, cuda
from featurelab.extractors.runtimes.batches import Batches
from tests.datasets.scans import deep, picture, save, save_nifti, volume


@pytest.fixture
def device(monkeypatch):
    if not cuda.has_cuda():
        monkeypatch.setattr(cuda, "provider", lambda half: ("CPUExecutionProvider", {}))
        for module in cuda, predictor:
            monkeypatch.setattr(module, "has_cuda", lambda: True)
        monkeypatch.setattr(predictor, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 2)
    extraction._runner.cache_clear()
    yield
    extraction._runner.cache_clear()


@pytest.fixture(scope="module")
def network(tiny, tmp_path_factory):
    """The tiny model as a file, which `auto` gives to ONNX Runtime."""
    from featurelab.extractors.onnx.exporting import export_stages

    path = tmp_path_factory.mktemp("network") / "tiny.onnx"
    onnx.save(export_stages(tiny), path)
    return path


@pytest.fixture
def mixed_files(tmp_path):
    """Grey and colour pictures of several shapes and formats."""
    rng, files = np.random.default_rng(0), []
    for number in range(23):
        shape = (*rng.integers(9, 40, 2), *([3] if number in (5, 6, 20) else []))
        files.append(tmp_path / f"{number}.{'png' if number % 3 else 'jpg'}")
        Image.fromarray(rng.integers(0, 256, shape, np.uint8)).save(files[-1])
    return files


@pytest.mark.parametrize("options", [{"layers": "all", "pooling": "both"}, {"batch_size": 3}])
def test_a_device_gives_the_features_of_the_cpu(device, network, mixed_files, options):
    extractor = CNNExtractor(network, **options).fit()
    assert extractor.extraction_.runs_in == "cuda"
    expected = CNNExtractor(network, runtime="onnx", **options).fit_transform(mixed_files)
    np.testing.assert_allclose(extractor.transform(mixed_files), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("runtime", ["onnx", "cuda", "keras"])
def test_a_mirrored_map_is_the_mean_of_both_views(device, tiny, pictures, tmp_path, runtime):
    def maps(images, **options):
        extractor = CNNExtractor(tiny, [1], "flatten", store=tmp_path, **options)
        return np.asarray(extractor.fit_transform(images)).reshape(len(images), 8, 7, 7)

    expected = (maps(pictures) + maps(pictures[:, :, ::-1])[..., ::-1]) / 2
    np.testing.assert_allclose(maps(pictures, mirror=True, runtime=runtime), expected, atol=1e-4)


def test_the_devices_share_a_store_but_precisions_do_not(device, network, mixed_files, tmp_path):
    store = tmp_path / "store"
    on_cpu = CNNExtractor(network, [1], store=store, runtime="onnx").fit_transform(mixed_files[::2])
    full = CNNExtractor(network, [1], store=store).fit_transform(mixed_files)
    np.testing.assert_array_equal(full[::2], on_cpu)
    extractor = CNNExtractor(network, [1], store=store, mixed_precision=True)
    half = extractor.fit_transform(mixed_files)
    assert 0 < np.linalg.norm(half[::2] - on_cpu) < 0.01 * np.linalg.norm(on_cpu)
    assert extractor.provenance()["precision"] == "float16"


def test_a_device_lists_every_unreadable_image(device, network, mixed_files, tmp_path):
    extractor = CNNExtractor(network, store=tmp_path / "store").fit()
    for number in 3, 22:
        mixed_files[number].write_bytes(mixed_files[number].read_bytes()[:-40])
    with pytest.raises(InputError, match=r"2 images can't be read.*3\.jpg.*22\.png"):
        extractor.transform(mixed_files)
    good = [streaming.store_key(file) for file in np.delete(mixed_files, [3, 22])]
    assert extractor.extraction_.pieces().holds(good)


@pytest.mark.parametrize("kind", ["jpeg", "volume"])
def test_pixels_are_made_on_the_device_and_give_the_same_features(
    device, on_device, network, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 32)
    if kind == "jpeg":
        images = [save(tmp_path / f"{n}.jpg", picture(n, 40)) for n in range(20)]
    else:
        scan = np.stack([deep(n, 40) for n in range(20)])
        images = list(find_images(save_nifti(tmp_path / "scan.nii", scan)).images)
    odd = [save(tmp_path / "a.png", picture(0, 40)), save(tmp_path / "b.jpg", picture(1, 30))]
    images[3:3] = odd
    expected = CNNExtractor(network, "all", runtime="onnx").fit_transform(images)
    on_host = []
    monkeypatch.setattr(decoding, "read_pixels", lambda x: on_host.append(x) or read_pixels(x))
    features = CNNExtractor(network, "all").fit_transform(images)
    assert sorted(on_host) == odd
    assert np.linalg.norm(features - expected) < 0.005 * np.linalg.norm(expected)
    CNNExtractor(network, crop=True).fit_transform(images)
    assert len(on_host) == len(odd) + len(images)


def test_a_few_slices_of_a_volume_are_read_once_and_keep_no_volume(
    device, on_device, network, tmp_path, monkeypatch
):
    images = find_images([save_nifti(tmp_path / f"{n}.nii", volume(n)) for n in range(5)]).images
    assert read_raw(images[0]).content.base is None
    expected = CNNExtractor(network, runtime="onnx").fit_transform(images)
    monkeypatch.setattr(decoding, "read_pixels", None)
    np.testing.assert_allclose(CNNExtractor(network).fit_transform(images), expected, atol=1e-4)


def test_a_cut_jpeg_is_reported_though_the_device_decodes(
    device, on_device, network, tmp_path, monkeypatch
):
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 32)
    files = [save(tmp_path / f"{n}.jpg", picture(n, 40)) for n in range(20)]
    files[7].write_bytes(files[7].read_bytes()[:-60])
    with pytest.raises(InputError, match=r"7\.jpg"):
        CNNExtractor(network).fit_transform(files)


def test_many_networks_are_each_loaded_once_for_all_chunks(device, network, pictures):
    extractors = [
        CNNExtractor(network, [stage], pooling, runtime="onnx").fit()
        for stage in (1, 2, 3)
        for pooling in ("avg", "max")
    ]
    CNNExtractor.transform_together(extractors, pictures)
    assert extraction._runner.cache_info().misses == 6


def test_cuda_without_a_gpu_is_refused(network, monkeypatch):
    monkeypatch.setattr(cuda, "has_cuda", lambda: False)
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        CNNExtractor(network, runtime="cuda").fit()


@pytest.mark.parametrize(
    ("count", "fill_to", "room", "sizes"),
    [
        (3, 3, 9, [3]),
        (3, 8, 9, [8]),
        (11, 0, 9, [6, 6]),
        (5, 0, 2, [5, 2, 2, 2]),
        (2, 0, 0, [2, 1]),
    ],
)
def test_batches_keep_one_shape_and_shrink_to_fit(count, fill_to, room, sizes):
    seen, images = [], np.arange(2.0 * count).reshape(count, 2)

    def run(inputs):
        seen.append(len(inputs[0]))
        if seen[-1] > room:
            raise RuntimeError("Failed to allocate memory for requested buffer")
        return [-inputs[0]]

    if room:
        np.testing.assert_array_equal(Batches(run, 8)([images], fill_to), [-images])
    else:
        with pytest.raises(InputError, match="doesn't fit in the device's memory"):
            Batches(run, 8)([images], fill_to)
    assert seen == sizes


def test_gates_are_broadcast_and_other_resizes_kept():
    def resizes(second):
        text = f"""<ir_version: 8, opset_import: ["" : 17]>
            g (float[n, 2, 3, 3] x) => (float[n, 2, 3, 3] y) <float[4] s = {{1, 1, 3, 3}}> {{
                map = Relu(x)  mean = GlobalAveragePool(map)  gate = Resize(mean, , s)
                y = Mul(gate, {second})
            }}"""
        nodes = broadcast_gates(onnx.parser.parse_model(text)).graph.node
        return [node.op_type for node in nodes].count("Resize")

    assert (resizes("map"), resizes("mean")) == (0, 1)


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_the_head_learns_the_same_on_a_device(network, pictures, monkeypatch, room):
    extractor = AttentionExtractor(network, [1, 2], pooling="attention", runtime="onnx")
    labels = np.arange(len(pictures)) % 2
    expected = extractor.fit(pictures, labels).loss_curve_
    memory = SimpleNamespace(Device=lambda: SimpleNamespace(mem_info=(room, room)))
    arrays = {"asarray": np.array, "asnumpy": np.array, "concatenate": np.concatenate}
    monkeypatch.setattr(training, "gpu_arrays", lambda _: SimpleNamespace(cuda=memory, **arrays))
    np.testing.assert_allclose(extractor.fit(pictures, labels).loss_curve_, expected, rtol=1e-3)


def test_a_model_answers_alike_on_both_devices(device, network, monkeypatch, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    images = rng.integers(0, 99, (60, 16, 16), np.uint8)
    images[::2, 4:8, 4:8] = 255
    steps = AttentionExtractor(network, [1], pooling="attention"), make_classifier("cubic_svm")
    pipeline = make_pipeline(*steps).fit(images, labels)
    model = load_model(export_model(pipeline, tmp_path / "model.onnx"))
    new = [*images[:9], np.zeros((9, 9), np.uint8), rng.integers(0, 2, (16, 16), np.uint8) * 255]
    on_cpu = model.answer(new)
    monkeypatch.setattr(predictor, "_MANY_IMAGES", 2)
    model._on_gpu._batches.size, model._session = 4, None
    on_device = model.answer(new)
    assert on_device.status.tolist() == on_cpu.status.tolist() and len(set(on_cpu.status)) == 3
    assert on_device.predictions[:9].tolist() == pipeline.predict(new[:9]).tolist()
    np.testing.assert_allclose(on_device.probabilities, on_cpu.probabilities, atol=1e-3)


def test_bfloat16_is_close_and_stored_apart(network, pictures, tmp_path, monkeypatch):
    """On a processor without it, OpenVINO computes in float32."""
    extractor = CNNExtractor(network, [1], store=tmp_path, runtime="onnx")
    full = extractor.fit_transform(pictures)
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda: True)
    narrow = extractor.set_params(mixed_precision=True).fit_transform(pictures)
    assert isinstance(extractor.extraction_.runner(), bfloat16.Bfloat16Runner)
    assert extractor.extraction_.runner()._thread.request  # This thread ran it before any other.
    assert np.linalg.norm(narrow - full) < 0.03 * np.linalg.norm(full)
    assert len(list((tmp_path / "features").iterdir())) == 2
    extraction._runner.cache_clear()


@pytest.mark.parametrize("capable", [False, True])
def test_bfloat16_needs_the_processor_and_names_its_library(monkeypatch, recwarn, capable):
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"avx512bf16": capable})
    assert bfloat16.has_bfloat16.__wrapped__() == capable
    monkeypatch.setattr(bfloat16, "find_spec", lambda name: None)
    assert not bfloat16.has_bfloat16.__wrapped__()
    assert [w.category for w in recwarn] == [FeaturelabWarning] * capable


def test_openvino_loads_without_its_telemetry():
    code = (
        "import sys; from featurelab.extractors.runtimes.bfloat16 import _import_openvino as load;"
        "load().Core(); print([name for name in sys.modules if 'telemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
