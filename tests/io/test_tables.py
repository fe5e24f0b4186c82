"""Tables as people save them."""

import csv

import openpyxl
import pytest

from spectralzoo.io.errors import InputError
from spectralzoo.io.rois import read_rois
from spectralzoo.io.tables import read_table, write_table

CLEAN = "id,image,dose\n007,é.nii,1.5\n7,Müller.nii,-20.25\nNA,c.nii,3\n"
EXCEL = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("20.25", "20,25")
EXPECTED = [("007", "é.nii", 1.5), ("7", "Müller.nii", -20.25), ("NA", "c.nii", 3)]
FORMS = {
    "clean": CLEAN.encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons in Windows-1252": EXCEL.encode("cp1252"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "separator line": f"sep=;\n{EXCEL}".encode(),
    "title and empty rows": f"Cohort, 2024, image, list;;\n;;\n{EXCEL}\n;;\n".encode(),
    "letter case and spaces": CLEAN.replace("id,image", "ID , Image").replace(",", ", ").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "totals": f"{CLEAN}Total,,-15.75\n".encode(),
    "Markdown block": f"```csv\n{CLEAN}```\n".encode(),
    "header repeated": CLEAN.replace("NA,", "id,image,dose\nNA,").encode(),
}


def summary(path):
    rows = read_table(path, required=("image",)).rows
    return [(row["id"], row.path("image").name, row.number("dose")) for row in rows]


def numbers_in(table, column):
    return [row.number(column) for row in table.rows]


def table_of(tmp_path, text, required=()):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_table(tmp_path / "t.csv", required)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(FORMS[form])
    assert summary(tmp_path / "t.csv") == EXPECTED


def test_a_workbook_with_notes_a_title_and_a_padded_number(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [
        ["Cohort"],
        [],
        ["ID", "Image", "Dose"],
        [7, "é.nii", 1.5],
        [7.0, *EXPECTED[1][1:]],
    ]:
        sheet.append(row)
    sheet.append(EXPECTED[2])
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert summary(tmp_path / "t.xlsx") == EXPECTED


def test_text_outside_western_europe_survives_in_utf_8(tmp_path):
    table = table_of(tmp_path, "id,image\n患者一,Иванов.nii\n")
    assert table.rows == [{"id": "患者一", "image": "Иванов.nii"}]


def test_the_header_is_found_with_no_required_column_and_a_gap_in_it(tmp_path):
    table = table_of(tmp_path, "Scores;;\n;label;Model A\n0;1;0,25\n1;0;0,5\n")
    assert (table.headings, numbers_in(table, "model_a")) == (("label", "Model A"), [0.25, 0.5])


def test_a_last_row_whose_id_is_total_is_kept(tmp_path):
    assert len(table_of(tmp_path, "id,image\n1,a.nii\nTotal,b.nii\n").rows) == 2


def test_a_single_column_may_hold_commas(tmp_path):
    assert table_of(tmp_path, "image\na,b\nc\n", ["image"]).rows == [
        {"image": "a,b"},
        {"image": "c"},
    ]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["22,242", "-216,44"], [22.242, -216.44]),
        (["22.242", "1e-3", "\N{MINUS SIGN}5"], [22.242, 0.001, -5]),
        (["-1.234,5", "1 234,5"], [-1234.5, 1234.5]),
        (["1,234.5", "1,234,567"], [1234.5, 1234567]),
    ],
)
def test_numbers(tmp_path, cells, numbers):
    table = table_of(tmp_path, "id;z\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert numbers_in(table, "z") == numbers


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1,234", "'1,234' is ambiguous"), ("nan", "'nan' is not a number"), ("", "is not a number")],
)
def test_a_bad_number_is_named_with_its_row(tmp_path, cell, message):
    with pytest.raises(InputError, match=rf"t\.csv, row 4: z {message}"):
        numbers_in(table_of(tmp_path, f"id;z\na;0.5\n\nb;{cell}\n"), "z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        ("i\0m\0a\0g\0e\0\n\0a\0", "not plain text; save it as"),
        ("id,image\n", "a header but no rows"),
        ("id;path\n1;a\n", r"no column image \(found: id, path\)"),
        ("image,Image\na,b\n", "two columns named 'image'"),
        ("id,image\n1,a\n2,b,c\n", "row 3: has more cells than the header"),
        ('id,image\n1,"a\n2,b\n', "row 2: .*quotation mark"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, text, ["image"])


def test_written_ids_are_unchanged_except_formulas(tmp_path):
    ids = ["007", "NA", "<b>", "-5", "-8,5", 'a,"b"', "=1+1", "@x", "-1+1"]
    write_table(tmp_path / "t.csv", [{"id": id_} for id_ in ids] + [{"id": None, "ml": -1.5}])
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [*ids[:6], "'=1+1", "'@x", "'-1+1", ""]
    assert (rows[0]["ml"], rows[-1]["ml"]) == ("", "-1.5")


def test_rois_keep_their_other_columns(tmp_path):
    path = tmp_path / "rois.csv"
    path.write_text("Tissue;X_mm;Y_mm;Z_mm;Radius_mm\naorta;22,242;-58,9;-216 mm;6\n")
    (roi,) = read_rois(path)
    assert (roi.centre_mm, roi.radius_mm) == ((22.242, -58.9, -216), 6)
    assert roi.columns["tissue"] == "aorta"
    path.write_text("x_mm,y_mm,z_mm,radius_mm\n1,2,3,0\n")
    with pytest.raises(InputError, match="row 2: radius_mm '0' is not positive"):
        read_rois(path)
