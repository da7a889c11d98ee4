import errno
import socket
import subprocess
import sys
from dataclasses import replace

import huggingface_hub.constants
import huggingface_hub.utils
import numpy as np
import pytest

from featurelab import InputError
from featurelab.extractors import BACKBONES, CNNExtractor, build_backbone
from featurelab.extractors.backbones.pins import PINS
from featurelab.extractors.backbones.records import BackboneUnavailableError
from featurelab.extractors.backbones.weights import find_weights
from featurelab.extractors.network import SizedBackbone

CHECKED = [
    "efficientnet_b0",
    "efficientnet_b4",
    "resnet18",
    "resnet50",
    "densenet121",
    "inception_v3",
]


@pytest.mark.parametrize("runtime", ["keras", "onnx"])
@pytest.mark.parametrize("name", CHECKED)
def test_features_match_timms(shared, name, runtime):
    reference = np.load(shared / "reference" / "pooled_features.npz")
    ours = CNNExtractor(name, size=224, runtime=runtime).fit_transform(reference["images"])
    theirs = reference[BACKBONES[name].checkpoint]
    # A relative error of 0.001 is a cosine of 0.9999995, and it also holds the scale.
    assert (np.linalg.norm(ours - theirs, axis=1) < 1e-3 * np.linalg.norm(theirs, axis=1)).all()


def test_a_backbone_is_flat_with_its_stages_by_name(keras):
    model = build_backbone("efficientnet_b0", 64)
    widths = [model.get_layer(f"stage{n}").output.shape[-1] for n in range(1, 9)]
    assert widths == [16, 24, 40, 80, 112, 192, 320, 1280]
    assert not any(isinstance(layer, keras.Model) for layer in model.layers)


def test_a_folder_of_weights_replaces_the_download(tmp_path, monkeypatch):
    file = tmp_path / "resnet18.a1_in1k.safetensors"
    file.symlink_to(find_weights("resnet18"))
    assert find_weights("resnet18", tmp_path) == find_weights("resnet18", file) == file
    monkeypatch.setenv("FEATURELAB_WEIGHTS", str(tmp_path))
    assert find_weights("resnet18") == file
    with pytest.raises(
        BackboneUnavailableError, match=r"no weights for resnet34.*resnet34\.a1_in1k"
    ):
        CNNExtractor("resnet34").fit()


def test_wrong_or_damaged_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="doesn't fit resnet34"):
        build_backbone("resnet34", 32, find_weights("resnet18"))
    file = tmp_path / "cut.safetensors"
    file.write_bytes(find_weights("resnet18").read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"cut\.safetensors is damaged"):
        build_backbone("resnet18", 32, file)


def test_a_size_too_small_is_refused():
    with pytest.raises(InputError, match=r"inception_v3 at size 32.*nearer 299"):
        build_backbone("inception_v3", 32)


def test_no_network_gives_one_line_with_the_remedy(monkeypatch, keras):
    def unreachable(*arguments, **options):
        raise Exception("URL fetch failure")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("retried"))
    monkeypatch.setattr(keras.applications.vgg16, "VGG16", unreachable)
    for name in ("resnet18", "vgg16"):
        with pytest.raises(
            BackboneUnavailableError, match=r"\ACan't download.*FEATURELAB_WEIGHTS.*\Z"
        ):
            build_backbone(name)


def test_a_download_with_no_room_blames_the_disk(monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    with pytest.raises(OSError, match=r"No space left.*HF_HOME"):
        find_weights("resnet18")


def test_cached_weights_open_no_connection(monkeypatch):
    downloaded = find_weights("resnet18")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked up a host"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("connected"))
    assert find_weights("resnet18") == downloaded


def test_a_first_export_is_silent_and_a_second_use_needs_no_tensorflow(tmp_path, monkeypatch):
    find_weights("resnet18")
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path))
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = (
        "import sys, numpy; from featurelab.extractors import CNNExtractor;"
        "CNNExtractor('resnet18', size=32, runtime='onnx').fit_transform([numpy.eye(9)]);"
        "print('keras' in sys.modules)"
    )
    for imported in ("True", "False"):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert (done.stdout, done.stderr) == (f"{imported}\n", "")


def test_an_application_gets_its_own_preprocessing_and_weights(keras, tmp_path):
    model = keras.applications.VGG16(include_top=False, weights=None, input_shape=(32, 32, 3))
    model.save_weights(tmp_path / "vgg16.weights.h5")
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)
    expected = model(keras.applications.vgg16.preprocess_input(images.astype("float32")))
    extractor = CNNExtractor("vgg16", size=32, weights=tmp_path, runtime="keras")
    np.testing.assert_allclose(extractor.fit_transform(images), expected[:, 0, 0], atol=1e-4)


@pytest.mark.parametrize("change", [{"mean": (0, 0, 0)}, {"std": (1, 1, 1)}, {"arguments": ()}])
def test_the_key_covers_the_whole_record(change, monkeypatch):
    network = SizedBackbone("resnet18", 32, "weights", None)
    before = network.key
    monkeypatch.setitem(BACKBONES, "resnet18", replace(BACKBONES["resnet18"], **change))
    assert network.key != before


def test_an_unknown_network_is_told_from_a_misspelt_setting():
    with pytest.raises(BackboneUnavailableError, match="Did you mean 'resnet18'"):
        CNNExtractor("resnet19").fit()
    with pytest.raises(InputError, match="pooling") as caught:
        CNNExtractor("resnet18", pooling="average", size=32).fit()
    assert not isinstance(caught.value, BackboneUnavailableError)


def test_a_download_is_of_the_pinned_revision_and_hash(tmp_path, monkeypatch):
    file, asked = tmp_path / "snapshots" / "commit" / "model.safetensors", []
    file.parent.mkdir(parents=True)
    file.write_bytes(b"other weights")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **o: asked.append(o) or file)
    pin = PINS["timm/resnet18.a1_in1k"]
    with pytest.raises(InputError, match=f"not the published file.*{pin.sha256}"):
        find_weights("resnet18")
    assert asked[0]["revision"] == pin.revision


def test_telemetry_is_off_though_the_hub_was_imported_first(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "0")
    monkeypatch.setattr("huggingface_hub.utils._headers.is_torch_available", lambda: True)
    find_weights("resnet18")
    assert "torch" not in huggingface_hub.utils.build_hf_headers(token=False)["user-agent"]
