import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from featurelab import FeaturelabWarning, InputError, export_model, load_model
from featurelab.classifiers import make_classifier
from featurelab.datasets import load_table
from tests.cli.test_predict import predict

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    ids = [f"P{number:03}" for number in range(90)]
    frame = pd.DataFrame({"ID": ids, "age": rng.normal(60, 9, 90), "noise": rng.normal(size=90)})
    frame["sex"], frame["site"] = (
        rng.choice(["F", "M"], 90),
        rng.choice(["Oslo", "Lima", "Rome"], 90),
    )
    risk = (frame["age"] - 60) / 9 + (frame["sex"] == "M") - (frame["site"] == "Rome")
    frame["label"] = np.where(risk > 0, "high", "low")
    frame.loc[3, "age"] = -9999
    return frame


def shuffled(frame, path, *dropped):
    frame.drop(columns=["label", *dropped]).iloc[:, ::-1].to_csv(path, index=False)
    return path


def assert_printed(rows, model, X, ids):
    header, *rows = rows
    assert header == ["id", "predicted", "p_high", "p_low"]
    assert [row[:2] for row in rows] == list(map(list, zip(ids, model.predict(X), strict=True)))
    shares = np.array([row[2:] for row in rows], dtype=float)
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-4)


def test_new_rows_are_read_as_training_read_its_table(frame, tmp_path):
    table = load_table(frame)
    steps = SimpleImputer(), SelectKBest(k=4), make_classifier("logistic")
    model = make_pipeline(*steps).fit(table.X, table.target)
    path = export_model(model, tmp_path / "model.onnx", data=table)
    assert b"noise" not in path.read_bytes()
    assert b"P003" not in path.read_bytes()
    # Alone, these rows show neither that -9999 is a gap nor which sex is the 1.
    rows = [3, *np.flatnonzero(frame["sex"] == frame["sex"][3])[-2:]]
    new = shuffled(frame.iloc[rows], tmp_path / "new.csv.gz", "noise")
    assert_printed(predict(path, new), model, table.X[rows], frame["ID"][rows])
    for X in frame.iloc[rows], table.X[rows]:
        shares = load_model(path).predict_proba(X)
        np.testing.assert_allclose(shares, model.predict_proba(table.X[rows]), atol=1e-4)
    with pytest.warns(FeaturelabWarning, match="never saw"):
        load_model(path).predict(frame.assign(site="Paris"))
    with pytest.raises(InputError, match=r"lacks 1 .*age"):
        predict(path, shuffled(frame, new, "age"))


def test_a_pipeline_that_encodes_its_own_text(frame, tmp_path):
    frame.loc[3, ["age", "site"]] = 50, np.nan
    columns = make_column_transformer((OneHotEncoder(), ["site", "sex"]), ("passthrough", ["age"]))
    model = make_pipeline(columns, make_classifier("logistic")).fit(frame, frame["label"])
    path, new = export_model(model, tmp_path / "model.onnx"), tmp_path / "new.csv"
    assert_printed(predict(path, shuffled(frame, new)), model, frame, frame["ID"])
    frame.loc[5, "age"] = np.nan
    with pytest.raises(InputError, match="'P005' has nan in column 'age'"):
        predict(path, shuffled(frame, new))


def test_a_regression_prints_its_values(frame, tmp_path):
    model = Ridge().fit(frame[["noise"]], 100 * frame["noise"])
    path, new = export_model(model, tmp_path / "model.onnx"), shuffled(frame, tmp_path / "new.csv")
    header, *rows = predict(path, new, "--id-column", "site")
    assert (header, [row[0] for row in rows]) == (["id", "predicted"], frame["site"].tolist())
    values = [float(row[1]) for row in rows]
    np.testing.assert_allclose(values, model.predict(frame[["noise"]]), atol=1e-3)


def test_mistakes_are_named(frame, tmp_path):
    model = make_classifier("logistic").fit(frame[["age"]].to_numpy(), frame["label"])
    path, new = export_model(model, tmp_path / "model.onnx"), shuffled(frame, tmp_path / "new.csv")
    with pytest.raises(InputError, match="data=table"):
        predict(path, new)
    for others in ["--per-patient"], ["--series", "t1"], [new]:
        with pytest.raises(InputError, match="fitted to a table"):
            predict(path, new, *others)
    with pytest.raises(InputError, match="give the Table that it was fitted to"):
        export_model(model, path, data=load_table(frame))
