import numpy as np
import pytest
from helpers import DATA, real_files, write_table

from ovascope.cohort.labels import labels_from, read_labels
from ovascope.cohort.patients import patient_in_name
from ovascope.core.errors import OvascopeError, PatientColumnError

OWNERS = np.repeat(np.arange(20), 4)


def table(folder, columns, owners=OWNERS):
    rows = [(f"s{n}", "xy"[owner % 2], *(cells[n] for cells in columns.values())) for n, owner in enumerate(owners)]
    return write_table(folder / "labels.csv", rows, ("slide_id", "label", *columns))


def groups(labels):
    """Each row's patient, numbered in order of appearance."""
    assert labels.problems == []
    numbers = {}
    return [numbers.setdefault(row.patient or row.slide, len(numbers)) for row in labels.rows]


@pytest.mark.parametrize(
    "heading",
    [
        *("patient_name", "pid", "MRN", "case_submitter_id", "bcr_patient_barcode", "Patient #", "PatID", "Pt No."),
        *("Participant", "donor_id", "Accession Number", "NHS number", "USUBJID", "Patienten-Nr.", "Fallnummer"),
        *("N° patient", "ID del paciente", "Patiëntnummer", "Номер пациента", "患者ID", "환자번호"),
    ],
)
def test_usual_headings_are_the_patient(tmp_path, heading):
    labels = read_labels(table(tmp_path, {heading: OWNERS}))
    assert groups(labels) == list(OWNERS) and labels.patients_from == (f"the column {heading}",)


@pytest.mark.parametrize("heading", ["who", "specimen", "hospital number", "id", ""])
@pytest.mark.parametrize("form", ["{}", "H21-{:04}", "Name{0:c}"])
def test_an_unknown_column_of_repeated_identifiers_is_asked_about(tmp_path, heading, form):
    path = table(tmp_path, {heading: [form.format(owner + 97) for owner in OWNERS], "sex": OWNERS % 3})
    with pytest.raises(PatientColumnError, match="--patient-column") as asked:
        read_labels(path)
    assert asked.value.columns == [heading or "#3"]
    assert groups(read_labels(path, asked.value.columns[0])) == list(OWNERS)
    assert groups(read_labels(path, "none")) == list(range(80))
    with pytest.raises(OvascopeError, match="no column 'whom'"):
        read_labels(path, "whom")


def test_identifiers_are_asked_about_though_each_has_both_labels(tmp_path):
    with pytest.raises(PatientColumnError):
        read_labels(table(tmp_path, {"origin": [f"K{n // 2:03}" for n in range(40)]}, range(40)))


@pytest.mark.parametrize("form", ["{}", "Name{0:c}"])
def test_a_few_repeats_among_many_names_are_asked_about(tmp_path, form):
    owners = [*range(26), 3, 8]
    with pytest.raises(PatientColumnError):
        read_labels(table(tmp_path, {"who": [form.format(owner + 97) for owner in owners]}, owners))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("slides", [20, 400])
def test_ordinary_columns_are_not_asked_about(tmp_path, seed, slides):
    rng = np.random.default_rng(seed)
    columns = {
        "patient_age": rng.integers(40, 80, slides),
        "site": [f"H{n % 10:02}" for n in range(slides)],
        "pT": rng.choice(["pT1a", "pT1c", "pT2", "pT3b", "pT3c"], slides),
        "block": rng.choice(["A1", "A2", "B1", "B2", "C1"], slides),
        "ca125": rng.integers(10, 900, slides),
        "purity": rng.random(slides).round(2),
        "scanned": [f"2021-03-{day:02}" for day in rng.integers(1, 29, slides)],
        "long form": ["xy"[n % 2] + " carcinoma" for n in range(slides)],
        "uuid": [f"u{n:06}" for n in range(slides)],
    }
    assert groups(read_labels(table(tmp_path, columns, range(slides)))) == list(range(slides))


def test_the_coarser_grouping_wins(tmp_path):
    halves = np.arange(80) // 2
    for columns in ({"case": halves, "patient": OWNERS}, {"patient": halves, "case_id": OWNERS}):
        assert groups(read_labels(table(tmp_path, columns))) == list(OWNERS)
    for columns in ({"case": halves, "who": OWNERS}, {"case": halves % 2, "patient": OWNERS}):
        with pytest.raises(PatientColumnError) as asked:
            read_labels(table(tmp_path, columns))
        assert set(asked.value.columns) == set(columns)


def test_a_usual_heading_over_no_patients(tmp_path):
    blanked = {"patient_name": ["Anonymous"] * 80, "MRN": [""] * 80}
    assert groups(read_labels(table(tmp_path, blanked | {"case_id": OWNERS}))) == list(OWNERS)
    for columns in (blanked, {"case": OWNERS % 2}):
        with pytest.raises(PatientColumnError):
            read_labels(table(tmp_path, columns))


def test_one_patient_typed_in_several_ways(tmp_path):
    cells = ["007", "7", "7.0", "P-01", "p1", "Müller, A", "MULLER A", "0", "00"]
    assert groups(read_labels(table(tmp_path, {"patient": cells}, range(9)))) == [0, 0, 0, 1, 1, 2, 2, 3, 3]


def test_typed_patients_and_tcga_names():
    slides = ["TCGA-A7-A0CD-01Z-00-DX1.F0.svs", "tcga-a7-a0cd-11a.svs", "a.svs", "b.svs", "c.svs", "d.svs"]
    assert [patient_in_name(name) for name in slides[:3]] == ["TCGA-A7-A0CD", "TCGA-A7-A0CD", None]
    labels = labels_from(dict.fromkeys(slides, "x"), {"a.svs": "Ann", "b.svs": "ann", "c.svs": ""})
    assert groups(labels) == [0, 0, 1, 1, 2, 3] and labels.patients_from == ("the worklist", "TCGA slide names")


@real_files
def test_real_tables_need_no_question():
    for path in (DATA / "tcga").glob("*.csv"):
        assert all(row.patient == row.slide[:12] for row in read_labels(path).rows)
