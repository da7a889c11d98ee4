import random
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from featurelab import FeaturelabWarning, InputError, load_images
from featurelab.base.notes import Caution
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.guessing import folders_are_patients, guess_patients
from featurelab.datasets.scans.places import find_places
from featurelab.evaluation import audit
from tests.datasets.scans import picture, save, save_pictures, save_series, volume

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")


def surveyed(names):
    headers = [Header(Path(n), "nifti" if ".nii" in n else "pictures", n) for n in names]
    return [SimpleNamespace(header=header) for header in headers], find_places(headers)


def guess(names, labelled=True, related=()):
    target = [name.split("/")[0] if labelled else "" for name in names]
    return guess_patients(*surveyed(names), target, np.array(related, int).reshape(-1, 2))


def lay_out(form, n_patients=12, n_visits=2, n_slices=3):
    """Return paths in two class folders, and the patient of each."""
    paths = {
        f"{'ab'[p % 2]}/"
        + form.format(
            p=p + 1,
            v=v + 1,
            s=s + 1,
            restart=p // 2,
            seq=("T1", "FLAIR", "adc", "t1ce")[(v + s) % 4],
            name=chr(97 + p % 26) * 3 + chr(97 + p // 26),
            serial=1000 + (p * n_visits + v) * n_slices + s,
            hash=f"{hash((p + 1, v, s)) % 16**14:032x}",
            date=f"20{10 + v}0{1 + p % 9}1{p % 7}",
        ): p
        for p in range(n_patients)
        for v in range(n_visits)
        for s in range(n_slices)
    }
    return list(paths), list(paths.values())


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("form", "first"),
    [
        ("{seq}/P{p:03}/{s}.png", "P001"),
        ("visit{v}/x{p}/{s}.png", "x1"),
        ("w{v}/x{p}/{s}.png", "x1"),
        ("{p:03}_{date}/{s}.png", "001"),
        ("{date}/{p:03}/IM{serial}.png", "001"),
        ("site{v}/Patient {p}/{s}.png", "Patient 1"),
        ("{name}/visit{v}/{serial}.png", "aaaa"),
        ("x{p}/series_{serial}/1.png", "x1"),
        ("P{p:03}slice{s:02}.png", "P001"),
        ("slice{s}_{seq}_pt{p}.png", "pt1"),
        ("Y{p} ({s}).jpg", "Y1"),
        ("aug_Y{p}_0_{serial}.jpg", "Y1"),
        ("im{p}_jpg.rf.{hash}.jpg", "im1"),
        ("sub-{name}_ses-{v}_z{s}.png", "sub-aaaa"),
        ("TCGA_DU_{p:04}_{date}/TCGA_DU_{p:04}_{date}_{s}.jpg", "TCGA_DU_0001"),
        ("case_{p:03}_000{v}.nii.gz", "case_001"),
        ("K{p:03}_{seq}_mprage_{v}.nii", "K001"),
        ("{seq}_{p:03}.nii", "001"),
        ("OAS1_{p:04}_MR{v}_mpr-{s}_anon.nii", "OAS1_0001"),
        ("ADNI_002_S_{p:04}_MR_S{serial}_I{serial}7.nii", "ADNI_002_S_0001"),
        ("{name}/{seq}.nii", "aaaa"),
        ("BraTS2021_all_data/BraTS2021_{p:05}/BraTS2021_{p:05}_{seq}.nii", "BraTS2021_00001"),
        ("sub-acute/x{p}/{s}.png", "x1"),
    ],
)
def test_patients_are_read_from_the_layout(form, first, labelled):
    names, truth = lay_out(form)
    found = guess(names, labelled)
    assert adjusted_rand_score(found.ids, truth) == 1
    assert found.ids[0] == first and all(found.are_patients)


def draw_form(draw):
    """Draw a layout: a patient among other folders and words, all with names that mean nothing."""

    def counter(field):
        word = "".join(draw.choices("ghjkmnqruvwxy", k=draw.randint(1, 4)))
        return (
            draw.choice(["", word, f"{word}_", f"{word}-"]) + f"{{{field}:0{draw.randint(1, 4)}}}"
        )

    others = draw.sample(["{seq}", "{date}", counter("v"), "scans"], draw.randint(0, 3))
    parts = [counter(draw.choice(["p", "p", "restart"])), *others]
    draw.shuffle(parts)
    last = draw.choice([counter("s"), counter("serial"), "{hash}"])
    return (
        "".join(part + draw.choice("_- .//") for part in parts)
        + last
        + draw.choice([".png", ".nii"])
    )


def test_no_drawn_layout_divides_a_patient():
    draw, stopped = random.Random(0), 0
    for _ in range(150):
        form, n_patients = draw_form(draw), draw.randint(10, 30)
        names, truth = lay_out(form, n_patients, draw.randint(1, 4), draw.randint(2, 6))
        try:
            found = guess(names).ids
        except InputError as error:
            assert "--patient-pattern" in str(error)
            stopped += 1
            continue
        assert all(found) and len(set(zip(found, truth, strict=True))) == n_patients, form
        assert len(set(found)) >= n_patients // 2, form
    assert stopped < 5


@pytest.mark.parametrize(
    "form",
    [
        "{serial}.jpg",
        "{hash}.jpg",
        "image ({restart}).jpg",
        "{seq}/{serial}.png",
        "b{v}/{serial}.png",
    ],
)
def test_running_numbers_and_kinds_of_scan_are_no_patients(form):
    assert not any(guess(lay_out(form, 30)[0]).ids)


def test_codes_with_letters_stay_whole():
    codes = ["A5TP", "A5TR", "A6S2", "A6S3", *map(str, range(5849, 5865))]
    names = [f"TCGA_DU_{code}_19990101/{s}.jpg" for code in codes for s in range(3)]
    assert len(set(guess(names, labelled=False).ids)) == len(codes)


def test_two_readings_stop_the_load_unless_the_images_decide():
    names, truth = lay_out("k{p}/m{s}/1.png", 6, 1, 20)
    with pytest.raises(InputError, match=r"'k1', 'm1'.*--patient-pattern"):
        guess(names, labelled=False)
    neighbours = [(row, row + 1) for row in range(119) if truth[row] == truth[row + 1]]
    assert adjusted_rand_score(guess(names, False, neighbours).ids, truth) == 1


@pytest.mark.parametrize(
    ("form", "people"),
    [
        ("P{n}/1.png", True),
        ("sub-0{n}/anat/t1.nii", True),
        ("TCGA_CS_494{n}_19960909/1.jpg", True),
        ("{n}/scan.nii", True),
        ("{n}/1.png", False),
        ("grade{n}/1.png", False),
        ("class_00{n}/1.png", False),
        ("00{n}_{word}/1.png", False),
        ("sub-{word}/1.png", False),
    ],
)
def test_patient_folders_are_no_classes(form, people):
    assert (
        folders_are_patients(*surveyed([form.format(n=n, word=chr(97 + n) * 4) for n in range(10)]))
        == people
    )


def test_a_guess_is_shown_privately_and_stays_a_caution(tmp_path):
    save_pictures(tmp_path, *lay_out("T{v}/Smith{p}/{s}.png", 6, 2, 1)[0])
    with pytest.warns(FeaturelabWarning, match=r"inflated.*'a/T2/Smith1/1.png' is 'Smith1'"):
        data = load_images(tmp_path)
    assert data.group_source == "paths" and len(set(data.groups)) == 6
    assert not any("Smith" in note.public for note in data.notes)
    assert "guessed from the paths" in audit(data).findings[0]


def test_the_images_join_ids_that_divide_a_person(tmp_path):
    for n in range(24):
        person = 0.8 * picture(n // 4) + 0.2 * picture(100 + n) + 0.2 * picture(200 + n)
        save(tmp_path / f"{'ab'[n // 12]}/scan{n // 2}/{n}.png", (person / 1.2).astype(np.uint8))
    data = load_images(tmp_path)
    truth = [int(Path(name).stem) // 4 for name in data.files]
    assert len(set(data.patients)) == 12 and adjusted_rand_score(data.groups, truth) == 1


def test_a_pattern_settles_it(tmp_path):
    save_pictures(tmp_path, "a/1-ann.png", "a/2-ann.png", "a/3-bo.png", "b/1-cy.png", "b/2-di.png")
    with warnings.catch_warnings(action="error"):
        data = load_images(tmp_path, patient_pattern=r"-(\w+)")
    assert data.groups.tolist() == ["ann", "ann", "bo", "cy", "di"]
    assert data.group_source == "pattern"
    for pattern, message in (
        ("(", "no regular expression"),
        (r"\d", "no group"),
        ("(ann)|bo", "no patient in 3 path"),
        ("(png)", "same patient id"),
    ):
        with pytest.raises(InputError, match=message):
            load_images(tmp_path, patient_pattern=pattern)
    with pytest.raises(InputError, match="keep one"):
        load_images(tmp_path, patient_pattern="(a)", patients="none")


def test_one_id_from_two_issuers_is_two_people(tmp_path):
    people = [("a", "7", "North"), ("b", "7", "South"), ("a", "8", "North"), ("a", "8", "")]
    for n, (label, patient, issuer) in enumerate(people):
        folder = tmp_path / "all" / label / str(n)
        save_series(folder, volume(n, 1), PatientID=patient, IssuerOfPatientID=issuer)
    data = load_images(tmp_path / "all")
    assert data.groups.tolist() == ["7 (north)", "8", "8", "7 (south)"]
    north, south = (load_images(tmp_path / "all" / side, classes="none") for side in "ab")
    assert audit(north, south).n_test_in_train == 0


@pytest.mark.parametrize("edge", [True, False])
def test_only_a_central_slice_joins_known_patients(tmp_path, edge):
    rows = ["file,label,patient,fold"]
    shared = np.pad(picture(50, 32), 16) if edge else picture(50)
    for n, site in enumerate(["north", "north", "south", "south"]):
        for s, pixels in enumerate([picture(n), shared if n in (1, 2) else picture(10 + n)]):
            save(tmp_path / f"{n}{s}.png", pixels, compress_level=n)
            rows.append(f"{n}{s}.png,{'ab'[n % 2]},p{n},{site}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    data = load_images(tmp_path)
    assert len(set(data.groups)) == audit(data).n_groups == (4 if edge else 3)
    assert data.moved.any() != edge
    assert any(isinstance(note, Caution) for note in data.notes) != edge
