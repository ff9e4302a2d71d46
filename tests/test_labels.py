from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from helpers import DATA, real_files, write_table

from ovascope import OvascopeError
from ovascope.cohort.classes import order_classes, spelled_alike, tumour_free
from ovascope.cohort.labels import Row, labels_from, read_labels
from ovascope.cohort.matching import match_files
from ovascope.core.errors import refuse

CLEAN = [("007", "HGSC", 0.5), ("é2", "CC", 0.25), ("c", "HGSC", None)]
TABLES = {
    "plain": b"slide_id,label,mpp\n007,HGSC,0.5\n\xc3\xa92,CC,0.25\nc,HGSC,\n",
    "german excel": (
        "Cohort 2024;;\r\n;;\r\nSlide ID;Label;MPP\r\n007;HGSC;0,5\r\né2;CC;0,25\r\n;;\r\nc;HGSC;\r\n"
    ).encode("cp1252"),
    "unicode text": "slide\tsubtype\tmpp\n007\thgsc\t.5\né2\tclear cell\t0.25\nc\tHigh-grade serous\n".encode("utf-16"),
    "typed": (
        "\ufeff label , image_id , mpp\n\nHGSC , 007 , 0.5\n CC,é2,0.25\nhigh grade serous carcinoma, c, n/a\n"
    ).encode(),
}


def facts(path):
    labels = read_labels(path)
    assert labels.problems == []
    return [(row.slide, row.label, row.mpp) for row in labels.rows]


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TABLES[name])
    assert facts(tmp_path / "a.csv") == CLEAN


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Cohort"], [], ["Slide", "Label", "mpp"], *CLEAN):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert facts(tmp_path / "a.xlsx") == CLEAN


def test_every_bad_row_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("slide,label,mpp,patient\na,,0.5,p\n,EC,0.5,p\nc,EC,20x,p\nd,EC,0.5,\ne,EC,0,5,p\n")
    causes = [
        "row 2: a has no label",
        "row 3: it names no slide",
        "row 4: mpp is '20x'",
        "row 5: d has no patient",
        "row 6: it has more cells",
    ]
    assert all(
        cause in problem for cause, problem in zip(causes, read_labels(tmp_path / "a.csv").problems, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "why"), [("a,HGSC\n", "no header"), ("slide,label,Label\n", "two columns"), ("slide,label\n", "no slides")]
)
def test_unusable_tables(tmp_path, text, why):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(OvascopeError, match=why):
        read_labels(tmp_path / "a.csv")


def test_other_organs_keep_their_words(tmp_path):
    (tmp_path / "a.csv").write_text("slide,label\na,clear cell\nb,Clear-cell\nc,clear cell\nd,ER+\ne,ER-\n")
    assert [row.label for row in read_labels(tmp_path / "a.csv").rows] == ["clear cell"] * 3 + ["ER+", "ER-"]


@pytest.mark.parametrize(
    "cell", ["[Not Available]", "pending", "Unclassified", "not reported", "'--", "?", "#N/A", "awaiting review", "TBC"]
)
def test_a_placeholder_is_no_class(tmp_path, cell):
    typed = {"a": "x", "b": cell}
    for labels in (read_labels(write_table(tmp_path / "a.csv", typed.items())), labels_from(typed)):
        assert [row.label for row in labels.rows] == ["x"] and "b has no label" in labels.problems[0]


def test_tumour_free_spellings():
    free = ["non-tumor", "Non tumour", "no carcinoma", "tumour-free", "Solid Tissue Normal", "negative for malignancy"]
    others = ["non-small cell carcinoma", "normal-like", "negative", "non-serous", "tumor", "non-invasive carcinoma"]
    assert [label for label in free + others if tumour_free(label)] == free
    assert spelled_alike(["tumor", "normal", "normal", "non-tumor", "benign"])[3:] == ["normal", "benign"]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        *(("adenocarcinoma", "adenocarcinmoa"), ("villous", "vilous"), ("tubular", "tubuler"), ("HGSC", "HSGC")),
        *(("serrated", "Serated"), ("clear cell", "claer cell"), ("tumour", "tumor"), ("normal", "nromal")),
    ],
)
def test_a_repeated_misspelling_joins_its_class(right, wrong):
    labels = labels_from({f"s{n}": label for n, label in enumerate([right] * 7 + [wrong] * 6)})
    assert {row.label for row in labels.rows} == {right} and wrong in labels.notes[0]


def test_a_misspelt_subtype_joins_its_abbreviation():
    assert spelled_alike(["HGSC", "endometroid carcinoma", "low-grade serious"]) == ["HGSC", "EC", "LGSC"]


@pytest.mark.parametrize(
    "names",
    [
        *("HGSC/LGSC", "grade 1/grade 2", "ER+/ER-", "CCRCC/CHRCC/PRCC", "ccRCC/chRCC", "SCLC/NSCLC", "IDC/ILC"),
        *("Luminal A/Luminal B", "LumA/LumB", "stageII/stageIII", "type I/type II", "typical/atypical", "pT1a/pT1b"),
        *("microcystic/macrocystic", "osteoblastoma/osteoclastoma", "adenoma/adenosis", "MSI-H/MSI-L", "3+4/4+3"),
        *("endometrial/endometrioid", "class_a/class_b", "HER2 low/HER2 equivocal", "myoma/myxoma", "12/21"),
    ],
)
def test_distinct_classes_stay_distinct(names):
    labels = labels_from({name: name for name in names.split("/")})
    assert [row.label for row in labels.rows] == names.split("/") and labels.problems == []


def test_a_spelling_that_could_be_either_is_asked_about():
    assert "differ by one letter" in labels_from({"a": "tubular", "b": "tubukar"}).problems[0]


def test_long_lists_are_cut_and_keep_each_kind():
    rows = [Row(n, f"s{n}", "a") for n in range(5400)]
    with pytest.raises(OvascopeError, match="no file for any slide") as wrong_folder:
        match_files(rows, {Path("x.svs"): "x"}, Path("slides"), [])
    match_files(rows, {Path("s7.svs"): "s7"}, Path("slides"), problems := [])
    (missing,) = problems
    assert "and 5,389 more" in missing and max(len(missing), len(str(wrong_folder.value))) < 300
    with pytest.raises(OvascopeError) as many:
        refuse([*(f"{row.slide} has no scale. Give it one." for row in rows), "A class is too small."])
    assert str(many.value).splitlines()[4:] == ["- A class is too small.", "- and 5,397 more."]


def test_first_class():
    assert order_classes(["MC", "MC", "HGSC", "CC", "EC"], None) == ("HGSC", "EC", "CC", "MC")
    assert order_classes(["b", "b", "a", "c"], None) == ("b", "a", "c")
    assert order_classes(["b", "b", "a"], "A") == ("a", "b")
    with pytest.raises(OvascopeError, match="not in the table"):
        order_classes(["a", "b"], "HGSC")


def test_ids_find_their_files_or_say_why_not():
    files = {Path(name): name.rsplit(".", 1)[0] for name in ("007.svs", "x.1.svs", "Case.ndpi", "01.svs", "001.svs")}
    rows = [Row(n, name, "a") for n, name in enumerate(["7", "x.1", r"D:\scans\case.NDPI", "1", "gone", "007.svs"], 2)]
    found = match_files(rows, files, Path("slides"), problems := [])
    assert [path.name for path in found.values()] == ["007.svs", "x.1.svs", "Case.ndpi"]
    assert all(
        cause in problem
        for cause, problem in zip(
            ["could be 01.svs or 001.svs", "Rows 2 and 7", "no file for gone (row 6)"], problems, strict=True
        )
    )


@real_files
def test_ubc_ocean():
    labels = read_labels(DATA / "tables/ubc-ocean-train.csv")
    assert Counter(row.label for row in labels.rows) == {"HGSC": 217, "EC": 119, "CC": 94, "LGSC": 42, "MC": 41}
    assert "25 tissue microarray" in labels.notes[0]
