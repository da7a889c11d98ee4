"""Which part each column plays, on tables whose labels are noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import datasets

from featurelab import FeaturelabWarning, InputError
from featurelab.datasets import load_table

FEATURES = [f"f{i}" for i in range(12)]


def noise(n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 12)), columns=FEATURES)
    return table.assign(label=np.arange(n_rows) * 2 // n_rows)


def visits(n_subjects=40, size=4, seed=0, by_class=False, one_label=True):
    """Return a table with several alike rows of each subject, and each row's subject."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(n_subjects), rng.integers(size - 1, size + 2, n_subjects))
    table = noise(len(who), seed + 1)
    table[FEATURES] = table[FEATURES] / 2 + rng.normal(size=(n_subjects, 12))[who]
    labels = np.arange(n_subjects) * 2 // n_subjects
    labels = labels if by_class else rng.permutation(labels)
    table["label"] = labels[who] if one_label else rng.integers(0, 2, len(who))
    return table, who


def same_groups(found, expected):
    return found is not None and (pd.factorize(found)[0] == pd.factorize(expected)[0]).all()


SPELLINGS = [
    lambda who: who + 1,
    lambda who: 100_000 + who * 7919 % 10_007,
    lambda who: [f"S-{i:03}" for i in who],
    lambda who: [f"/scans/{i * 7919 % 10_007:x}x/t1.nii.gz" for i in who],
]


@settings(max_examples=60)
@given(
    name=st.sampled_from(["study_id", "USUBJID", "Tier", "image", "who", "编号", "name", "No"]),
    spell=st.sampled_from(SPELLINGS),
    n_subjects=st.sampled_from([14, 40, 150]),
    flags=st.tuples(*[st.booleans()] * 4),
    place=st.integers(0, 12),
    seed=st.integers(0, 99),
)
def test_an_id_that_repeats_becomes_groups_under_any_name(
    name, spell, n_subjects, flags, place, seed
):
    shuffle, by_class, one_label, with_age = flags
    table, who = visits(n_subjects, 4, seed, by_class, one_label)
    table.insert(place, name, spell(who))
    if with_age:
        table["age"] = np.random.default_rng(seed).integers(30, 30 + n_subjects, n_subjects)[who]
    order = np.random.default_rng(seed).permutation(len(who)) if shuffle else slice(None)
    found = load_table(table.iloc[order])
    assert same_groups(found.groups, who[order]) and found.parts[name] == "groups"
    assert found.feature_names.tolist() == FEATURES + ["age"] * with_age


def test_an_id_is_found_in_the_middle_of_a_table_of_counts():
    table, who = visits()
    counts = np.random.default_rng(0).poisson(np.exp(table[FEATURES].to_numpy().repeat(5, 1) + 2))
    table = pd.DataFrame(counts).add_prefix("g").assign(label=table["label"])
    table.insert(31, "mouse", who)
    found = load_table(table.sample(frac=1, random_state=0))
    assert found.parts["mouse"] == "groups" and found.X.shape[1] == 60


def test_a_subject_is_read_from_the_start_of_distinct_names():
    table, who = visits()
    found = load_table(table.assign(file=[f"P{i}_slice{row}.png" for row, i in enumerate(who)]))
    assert same_groups(found.groups, who) and found.ids[0] == "P0_slice0.png"


def test_the_broadest_id_wins_but_not_one_that_crosses_the_subjects():
    table, who = visits(size=6)
    place = pd.Series(who).groupby(who).cumcount().to_numpy()
    table = table.assign(slice_id=place, lesion_id=who * 2 + place % 2, Tier=who, site_id=who % 3)
    found = load_table(table)
    assert same_groups(found.groups, who) and found.feature_names.tolist() == FEATURES


def test_a_second_numbering_of_the_patients_is_no_feature():
    table, who = visits(by_class=True)
    lesions = who * 2 + np.arange(len(who)) % 2
    found = load_table(table.assign(patient=[f"P{i}" for i in who], Akte=who + 500, Herd=lesions))
    assert found.parts["Akte"] == found.parts["Herd"] == "id" and same_groups(found.groups, who)


def test_blanks_in_a_second_id_are_not_repeats():
    table = noise().assign(patient_id=np.arange(120) + 500, mrn=[None, None, *range(118)])
    assert load_table(table).groups is None
    table.loc[5, "mrn"] = table.loc[4, "mrn"]
    assert len(set(load_table(table).groups)) == 119


@pytest.mark.filterwarnings("ignore:Rows with the same 'age'")
@pytest.mark.parametrize("seed", range(3))
def test_measurements_in_whole_numbers_stay_features(seed):
    rng = np.random.default_rng(seed)
    age, stage = rng.integers(20, 90, 400), rng.integers(1, 13, 400)
    table = pd.DataFrame(
        {
            "age": age,
            "volume": 90 - age / 2 + rng.normal(0, 0.1, 400),
            "stage": stage,
            "size": stage + rng.normal(0, 0.3, 400),
            "voxels": rng.integers(100, 90_000, 400),
            "hour": np.arange(400) // 3 % 24,
            "label": (age > 50) ^ (rng.random(400) < 0.1 * seed),
        }
    )
    for rows in (table, table.sort_values("age"), pd.concat([table, table[:150]])):
        found = load_table(rows)
        assert found.groups is None and found.X.shape[1] == 6


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_nothing_is_taken_from_ordinary_tables(name):
    options = {"scaled": False} if name == "diabetes" else {}
    data = getattr(datasets, f"load_{name}")(as_frame=True, **options)
    found = load_table(data.frame)
    assert_array_equal(found.X, data.data)
    assert found.groups is None and (found.task == "regression") == (name == "diabetes")


COUNTERS = {
    "from one": np.arange(1, 121),
    "in tens": np.arange(120) * 10,
    "filtered": np.cumsum(np.random.default_rng(0).integers(1, 4, 120)),
    "a block for each class": np.r_[10_001:10_061, 20_001:20_061],
}


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_counter_of_the_rows_is_no_feature(kind):
    table = noise().assign(Lfd=COUNTERS[kind])
    for rows in [table] + [table.sample(frac=1, random_state=0)] * (kind != "in tens"):
        found = load_table(rows)
        assert found.parts["Lfd"] == "counter" and found.feature_names.tolist() == FEATURES
        assert "'Lfd'" in found.notes[-1]
    assert "Lfd" in load_table(table, keep=["Lfd"]).feature_names


def test_copies_of_the_target_are_no_features_but_a_shared_trait_is():
    table = noise().assign(label=np.repeat(["crow", "cat", "cod"], 40))
    codes = np.repeat([5.0, 1, 3], 40)
    copies = {
        "code": np.where(np.arange(120) % 7, codes, np.nan),
        "label.1": np.random.default_rng(0).integers(0, 3, 120),
        "is_cat": codes == 1,
        "Art": table["label"].str.upper(),
        "kind": np.where(np.arange(120) < 20, "raven", table["label"]),
    }
    found = load_table(table.assign(**copies, feathers=codes == 5))
    assert found.feature_names.tolist() == [*FEATURES, "feathers"] and found.groups is None
    assert {found.parts[name] for name in copies} == {"target copy"}


def test_a_quantity_in_other_units_is_no_feature():
    days = np.random.default_rng(0).integers(30, 3000, 120)
    copies = {
        "months": days // 30,
        "log": np.log(days),
        "days_band": np.where(days > 900, "b", "a"),
    }
    found = load_table(noise().assign(days=days, **copies), target="days")
    assert found.task == "regression" and found.feature_names.tolist() == FEATURES


def test_diagnostics_of_pyradiomics_are_no_features():
    about = {"diagnostics_Mask-original_VoxelNum": 5.5, "T2_diagnostics_Image-original_Mean": 1.5}
    found = load_table(noise().assign(**about))
    assert found.feature_names.tolist() == FEATURES
    assert {found.parts[name] for name in about} == {"diagnostics"}


def test_categories_become_features_in_the_tables_order():
    table = pd.DataFrame(
        {
            "sex": ["M", "F", "f ", None, "M", "F"],
            "size": [1.5, 2, 3, 4, 5, 6],
            "oedema": ["none", "mild", "none", "severe", "mild", "none"],
            "smoker": ["yes", "no", "unknown", "no", "yes", "yes"],
            "remark": list("abcdef"),
            "label": [0, 0, 1, 1, 0, 1],
        }
    )
    found = load_table(table)
    names = ["sex=M", "size", "oedema=mild", "oedema=none", "oedema=severe", "smoker"]
    assert found.feature_names.tolist() == names
    assert_array_equal(found.X[:, 0], [1, 0, 0, np.nan, 1, 0])
    assert_array_equal(found.X[2], [0, 3, 0, 1, 0, np.nan])
    assert found.encoding.categories["sex"] == ["F", "M"] and found.parts["remark"] == "text"


def test_a_code_far_from_its_column_is_a_gap():
    table = noise().assign(HU=np.linspace(-1000, 900, 120)[np.arange(120) * 7 % 120])
    table.loc[3, ["f0", "f1", "HU"]] = -9999, 999, -999
    with pytest.warns(FeaturelabWarning, match="-9999, 999 for a missing value in 'f0', 'f1'"):
        found = load_table(table)
    assert np.isnan(found.X).sum() == 2 and found.X[3, -1] == -999


AGES = np.random.default_rng(0).integers(20, 90, 120).astype(object)


def test_the_task_is_decided_or_given():
    assert load_table(noise().assign(label=AGES)).task == "regression"
    assert load_table(noise().assign(label=AGES), task="classification").task == "classification"
    assert load_table(noise().assign(label=np.arange(120) % 40)).task == "classification"
    halves = load_table(noise().assign(label=np.arange(120) % 3 / 2), task="classification")
    assert set(halves.target) == {"0.0", "0.5", "1.0"}
    with pytest.raises(InputError, match="'low' is not a number"):
        load_table(noise().assign(label=["low", "high"] * 60), task="regression")


@pytest.mark.parametrize("labels", [AGES, np.arange(120).astype(object) % 2])
def test_one_odd_cell_in_a_numeric_target_is_named(labels):
    with pytest.raises(InputError, match=r"row 8, 'label': '>89' is not a number.*--task"):
        load_table(noise().assign(label=np.where(np.arange(120) == 7, ">89", labels)))


@pytest.mark.filterwarnings("ignore:Took '-9999' in the target")
@pytest.mark.parametrize("gap", ["unknown", "-", -9999, None])
def test_a_gap_in_a_numeric_target_costs_only_its_row(gap):
    labels = AGES.copy()
    labels[7] = gap
    found = load_table(noise().assign(label=labels))
    assert found.task == "regression" and found.target.tolist() == np.delete(AGES, 7).tolist()


def test_stages_that_mix_numbers_and_letters_are_classes():
    found = load_table(noise().assign(label=["1", "2", "2", "3a"] * 30))
    assert set(found.target) == {"1", "2", "3a"}


@pytest.mark.parametrize("name", ["ID", "Tier"])
@pytest.mark.parametrize("ids", [np.arange(1, 121), [f"P{i}" for i in range(120)]])
@pytest.mark.parametrize("counter", ["Unnamed: 0", "X", "S.No", "Lfd"])
def test_files_join_on_their_ids_and_not_their_row_numbers(name, ids, counter):
    table = noise().assign(**{name: ids})
    sheet = table[[name, "label"]].sample(frac=1, random_state=0)
    numbers = {counter: np.arange(1, 121)}
    found = load_table(
        table.drop(columns="label").assign(**numbers), labels=sheet.assign(**numbers)
    )
    assert found.target.tolist() == table["label"].tolist()
    assert found.feature_names.tolist() == FEATURES


def test_row_numbers_never_stand_in_for_ids():
    table = noise().drop(columns="label").assign(X=np.arange(1, 121))
    sheet = pd.DataFrame({"ID": np.arange(120, 0, -1), "label": noise()["label"]})
    with pytest.raises(InputError, match=r"only as row numbers.*--id-column"):
        load_table(table, labels=sheet)
    assert load_table(table, labels=sheet, id_column="X").target[0] == 1
    with pytest.raises(InputError, match="match none"):
        load_table(table.assign(ID=np.arange(500, 620)), labels=sheet.assign(X=table["X"]))


def test_numbers_under_another_name_join_by_their_values():
    table = noise().assign(Tier=np.arange(120) * 7 + 300)
    sheet = table[["Tier", "label"]][::-1].rename(columns={"Tier": "ID"})
    found = load_table(table.drop(columns="label"), labels=sheet)
    assert found.target.tolist() == table["label"].tolist() and found.parts["Tier"] == "id"


def test_an_index_joins_only_where_both_files_kept_theirs(tmp_path):
    table = noise()
    table[["label"]].sample(frac=1, random_state=0).to_csv(sheet := tmp_path / "y.csv")
    table[FEATURES].to_csv(tmp_path / "x.csv")
    with pytest.raises(InputError, match=r"row numbers.*--id-column ''"):
        load_table(tmp_path / "x.csv", labels=sheet)
    found = load_table(tmp_path / "x.csv", labels=sheet, id_column="")
    assert found.target.tolist() == table["label"].tolist()
    assert load_table(table[FEATURES][::-2], labels=sheet).target.tolist() == [1] * 30 + [0] * 30


@pytest.mark.parametrize("spell", [lambda who: who + 1, lambda who: np.array(list("ABCDEF"))[who]])
def test_a_few_animals_with_many_cells_each(spell):
    table, who = visits(6, 40, by_class=True)
    assert same_groups(load_table(table.assign(mouse=spell(who))).groups, who)


def test_bands_are_a_category_but_doubtful_numbers_are_refused():
    found = load_table(noise().assign(band=[f"age {i}0-{i}9" for i in range(2, 8)] * 20))
    assert found.parts["band"] == "category"
    assert load_table(noise().assign(band=["<50", ">=50"] * 60)).parts["band"] == "category"
    with pytest.raises(InputError, match=r"'\(0\.5\)' is not a number"):
        load_table(noise().assign(change=[f"({i}.5)" for i in range(119)] + ["2"]))


def test_numbers_that_tell_only_the_label_are_groups_in_blocks_and_else_doubted():
    table = noise().assign(Tier=np.arange(120) // 4 + 300)
    assert same_groups(load_table(table).groups, table["Tier"])
    with pytest.warns(FeaturelabWarning, match="same 'Tier' always have the same label"):
        load_table(table.sample(frac=1, random_state=0))


def test_an_id_that_looks_like_a_counter_still_groups():
    table, who = visits(60, by_class=True)
    visit = pd.Series(who).groupby(who).cumcount().to_numpy()
    stacked = np.lexsort([who, visit])[:180]
    few_repeats = np.flatnonzero((visit == 0) | ((visit == 1) & (who % 20 == 0)))
    for rows in (stacked, few_repeats, np.random.default_rng(0).permutation(few_repeats)):
        found = load_table(table.assign(Tier=who).iloc[rows])
        assert same_groups(found.groups, who[rows]) and found.feature_names.tolist() == FEATURES
