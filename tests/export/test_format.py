"""Files written in format 1 must keep opening, with the same answers. Never write them anew."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import external_data_helper, helper, numpy_helper
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from featurelab import InputError, export_model, load_model

HERE = Path(__file__).parent


def test_a_version_1_image_model_opens():
    model, images = load_model(HERE / "images_v1.onnx"), np.full((2, 60, 64), 80, np.uint8)
    images[1, 10:24, 40:54] = 255
    assert model.predict(images).tolist() == ["clear", "patch"]
    np.testing.assert_allclose(model.predict_proba(images)[:, 1], [0.2401, 0.8787], atol=1e-3)


def test_a_version_1_table_model_opens():
    model = load_model(HERE / "table_v1.onnx")
    frame = pd.DataFrame({"shape": [0, 3, 0], "size": [0, np.nan, 6]})
    assert model.predict(frame).tolist() == [0, 10, 20]
    shares = model.predict_proba(frame).max(axis=1)
    np.testing.assert_allclose(shares, [0.9878, 0.9944, 0.9999], atol=1e-3)


def test_version_1_trees_give_the_same_answers():
    shares = load_model(HERE / "trees_v1.onnx").predict_proba(load_iris().data[::50])
    np.testing.assert_allclose(shares.diagonal(), [0.53031, 0.52601, 0.52867], atol=1e-5)


def test_a_version_1_run_folder_gives_the_same_answers():
    images = np.random.default_rng(0).integers(0, 256, (3, 50, 60), dtype=np.uint8)
    model = load_model(HERE.parent / "cli" / "run_v1")
    np.testing.assert_allclose(model.predict_proba(images)[2], [0.9969, 0.0031], atol=1e-4)


def outside(name="outside"):
    tensor = numpy_helper.from_array(np.ones(2, np.float32), name)
    external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    return tensor


@pytest.mark.parametrize("place", ["graph", "attribute", "subgraph", "function"])
def test_external_data_is_refused_wherever_it_is(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.ones(2, np.float32).tofile("weights.bin")
    model = onnx.load(HERE / "table_v1.onnx")
    constant = helper.make_node("Constant", [], ["outside"], value=outside())
    if place == "graph":
        model.graph.initializer.append(outside())
    elif place == "attribute":
        model.graph.node.append(constant)
    elif place == "subgraph":
        result = helper.make_tensor_value_info("outside", onnx.TensorProto.FLOAT, [2])
        branch = helper.make_graph([], "branch", [], [result], [outside()])
        model.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
        choice = helper.make_node("If", ["yes"], ["z"], then_branch=branch, else_branch=branch)
        model.graph.node.append(choice)
    else:
        function = helper.make_function("x", "F", [], ["outside"], [constant], model.opset_import)
        model.functions.append(function)
    Path("model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="external data"):
        load_model("model.onnx")


def test_a_column_or_class_called_location_is_no_external_data(tmp_path):
    frame, y = pd.DataFrame({"location": [0.0, 1.0]}), ["location", "other"]
    path = export_model(DecisionTreeClassifier().fit(frame, y), tmp_path / "model.onnx")
    assert load_model(path).predict(frame).tolist() == y
