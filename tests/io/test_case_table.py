"""Tables of cases, and their division by patient."""

import numpy as np
import openpyxl
import pytest

from spectralzoo.io.case_table import read_cases
from spectralzoo.io.errors import InputError
from spectralzoo.workflows.classification.splits import make_folds


@pytest.fixture
def write(tmp_path):
    for name in "abcdef":
        (tmp_path / f"{name}.nii").touch()

    def write(text, name="cases.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def contents(cases):
    ids = [row["id"] for row in cases.rows]
    return ids, cases.files, cases.classes, cases.labels.tolist(), cases.patients, cases.splits


def test_a_table_from_excel_is_the_clean_one(write, tmp_path):
    rows = ["007,a.nii,1,007,train", "7,b.nii,0,7,validation", "NA,c.nii,1,NA,test"]
    clean = read_cases(write("id,image,label,patient,split\n" + "\n".join(rows)))
    assert contents(clean)[0] == list(clean.patients) == ["007", "7", "NA"]
    german = (
        "\ufeffKohorte 2024;;;;\r\n;;;;\r\nID;Image;LABEL;Patient;Split\r\n"
        "007;.\\a.nii;1,0;007;Training\r\n;;;;\r\n7;b.nii;0,0;7;VAL\r\nNA;c.nii;1,0;NA;Test\r\n"
    )
    assert contents(read_cases(write(german, "german.csv"))) == contents(clean)
    book = openpyxl.Workbook()
    for row in [["Cohort"], ["ID", "Image", "Label", "Patient", "Split"]]:
        book.active.append(row)
    for row in (text.split(",") for text in rows):
        book.active.append([*row[:2], float(row[2]), *row[3:]])
    book.save(tmp_path / "book.xlsx")
    assert contents(read_cases(tmp_path / "book.xlsx")) == contents(clean)


def test_everything_that_is_wrong_is_listed_at_once(write):
    table = write(
        "id,image,label,patient,split\nx,,1,p1,train\nx,a.nii,1,p2,train\ny,gone.nii,NA,p2,test\n"
        "z,b.nii,,p3,later\nw,b.nii,1,p4,test\n"
    )
    with pytest.raises(InputError) as refusal:
        read_cases(table)
    assert str(refusal.value).removeprefix(f"{table}: ").split("; ") == [
        "no image in row 2",
        "the image does not exist in row 4",
        "one image under two patients in rows 5, 6",
        "an empty label in rows 4, 5",
        "one class only (1), where two are needed",
        "a repeated id (x) in rows 2, 3",
        "a split that is not train, validation or test in row 5",
        "a patient in two splits (p2) in rows 3, 4. Mend or delete these rows.",
    ]


def test_without_a_patient_column_one_scan_is_one_patient(write):
    with pytest.raises(InputError, match="two splits in rows 2, 3"):
        read_cases(write("image,label,split\na.nii,0,train\n./a.nii,1,test\n"))


def test_classes_are_ordered_and_the_positive_one_can_be_chosen(write):
    assert read_cases(write("image,label\na.nii,10\nb.nii,9\nc.nii,2")).classes == ("2", "9", "10")
    table = write("image,label\na.nii,Normal\nb.nii,cancer\nc.nii,normal")
    assert read_cases(table).labels.tolist() == [0, 1, 0]
    assert read_cases(table, positive="Normal").labels.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="has normal, cancer"):
        read_cases(table, positive="tumour")
    with pytest.raises(InputError, match="none of the model's 0, 1 in rows 2, 3, 4"):
        read_cases(table, classes=["0", "1"])


@pytest.mark.parametrize(
    "pair",
    [
        *("normal,cancer", "control,case", "low,high", "low risk,high risk", "normal,abnormal"),
        *("healthy,covid", "non-responder,good", "no cancer,cancer", "normal,not normal"),
        *("tumour-free,tumour", "her2-,her2+", "false,true", "n,y", "b,m", "-1,1", "-2,-1", "9,10"),
    ],
)
def test_the_words_tell_which_class_is_positive(write, pair):
    negative, positive = pair.split(",")
    cases = read_cases(write(f"image,label\na.nii,{positive}\nb.nii,{negative}"))
    assert (cases.labels.tolist(), cases.is_positive_assumed) == ([1, 0], False)


@pytest.mark.parametrize("pair", ["f,m", "luad,lusc", "benign,normal", "cancer,metastasis"])
def test_other_words_leave_it_to_the_user(write, pair):
    table = write("image,label\na.nii,{}\nb.nii,{}".format(*pair.split(",")))
    assert read_cases(table).is_positive_assumed
    assert not read_cases(table, positive=pair.split(",")[0]).is_positive_assumed


def test_a_label_never_becomes_an_expression_in_a_config(write):
    with pytest.raises(InputError, match=r"starts with \$, @ or % in row 2"):
        read_cases(write("image,label\na.nii,$1+1\nb.nii,0"))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("count", [1, 5])
def test_folds_never_part_a_patient_and_hold_every_class(write, seed, count):
    rng = np.random.default_rng(seed)
    patients = rng.integers(200, size=400)
    rows = (f"{p},{rng.choice(3, p=[0.6, 0.3, 0.1])}" for p in patients)
    cases = read_cases(write("patient,label\n" + "\n".join(rows)), inputs=())
    folds = make_folds(cases, count, seed)
    for fold in folds:
        parts = fold.train, fold.validation, fold.test
        assert sorted(np.concatenate(parts)) == list(range(400))
        shares = [len(set(patients[part])) / len(set(patients)) for part in parts]
        assert sum(shares) == pytest.approx(1)
        assert shares == pytest.approx([0.7, 0.1, 0.2], abs=0.015)
        assert all(set(cases.labels[part]) == {0, 1, 2} for part in parts)
    tested = np.concatenate([fold.test for fold in folds])
    assert len(set(tested)) == len(tested) == (400 if count > 1 else len(folds[0].test))


def test_the_tables_split_is_kept_and_validation_comes_out_of_its_training_rows(write):
    rows = (f"{n % 2},{'test' if n < 4 else 'train'}" for n in range(20))
    cases = read_cases(write("label,split\n" + "\n".join(rows)), inputs=())
    (fold,) = make_folds(cases, 1, 0)
    assert (fold.test.tolist(), len(fold.validation), len(fold.train)) == ([0, 1, 2, 3], 2, 14)
    with pytest.raises(InputError, match="split column and --folds 3"):
        make_folds(cases, 3, 0)
