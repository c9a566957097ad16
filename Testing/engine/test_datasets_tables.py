import csv

import pytest

from bapmos.datasets.case_table import CaseRow, read_case_rows, with_case
from bapmos.datasets.names import map_names, read_names, save_names
from bapmos.errors import BapmosError
from bapmos.organs import declare

CASES = "case,patient,split\na,Zoë,train\nb,007,test\n"
FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "".join(f'"{line}"\n' for line in text.replace(",", '","').split()),
    "capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Cases, as of May; name list\nsep=,\n" + text,
    "more columns": lambda text: text.replace("\n", ",note\n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_read_the_same_however_they_were_saved(tmp_path, form):
    path = tmp_path / "cases.csv"
    path.write_bytes(FORMS[form](CASES).encode())
    rows = {"a": CaseRow("a", "Zoë", "train"), "b": CaseRow("b", "007", "test")}
    assert read_case_rows(path) == rows
    path.write_bytes(with_case(path, "c", "=1, 2").encode())
    assert read_case_rows(path) == rows | {"c": CaseRow("c", "=1, 2", None)}

    (tmp_path / "names.csv").write_bytes(
        FORMS[form]("name,organ\nDrüse,Prostate\nBody,\n").encode()
    )
    assert read_names(tmp_path) == {"Drüse": "Prostate", "Body": None}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CASES.encode("utf-16"), "not UTF-8"),
        (CASES.encode("cp1252"), "not UTF-8"),
        (b"a,p,train\n", "no header"),
        (b"", "no header"),
        (b"case,patient,split\na,p,dev\n", "Line 2.*'dev'"),
        (b"case,patient\na,p\n\nA,q\n", "Line 4.*again"),
        (b"case,patient\na,Doe, J\n", "Line 2.*more cells"),
        (b"case,patient\na;p\n", "Line 2.*separator"),
        (b"case,patient\n,p\n", "Line 2.*no case"),
        (b'case,patient\na,"p\nb,q\n', "quotes"),
        (b"case,patient,Patient ID\na,p,q\n", "two columns"),
        (b"case,pateint,split\na,p,test\n", "pateint"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "cases.csv").write_bytes(data)
    with pytest.raises(BapmosError, match=cause):
        read_case_rows(tmp_path / "cases.csv")


def test_saved_names_stay_text_and_read_back(tmp_path):
    names = {"=cmd()": "+x", "'-a": None, 'b,"c"': "@d"}
    save_names(tmp_path, names)
    save_names(tmp_path, {"other": "Rectum"})
    assert read_names(tmp_path) == names | {"other": "Rectum"}
    cells = [c for row in csv.reader((tmp_path / "names.csv").read_text().split()) for c in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def mapped(by_case, table=None, declared=()):
    return {entry.name: entry.organ for entry in map_names(by_case, table or {}, declared)}


def test_aliases_are_proposed_and_the_table_has_the_last_word():
    by_case = [["target", "Harnröhre", "Body"], ["PROSTATE_us", "Blase"]]
    proposed = {"target": "Prostate", "PROSTATE_us": "Prostate", "Harnröhre": "Urethra"}
    assert mapped(by_case) == proposed | {"Body": None, "Blase": "Bladder"}
    table = {"BODY": "prostate", "blase": None}
    assert mapped(by_case, table) == proposed | {"Body": "Prostate", "Blase": None}


def test_an_alias_beside_the_organ_itself_is_not_proposed():
    assert mapped([["Prostate", "Target"]]) == {"Prostate": "Prostate", "Target": None}


def test_a_site_without_standard_names_keeps_its_own_even_after_renaming_one():
    assert mapped([["tumor", "cyst"]]) == {"tumor": "tumor", "cyst": "cyst"}
    assert mapped([["tumor", "cyst"]], {"tumor": "Lesion"}) == {"tumor": "Lesion", "cyst": "cyst"}


def test_declared_organs_are_the_ones_proposed():
    assert mapped([["Prostate", "Rectum"]], {}, declare(["Gland"])) == {
        "Prostate": "Gland",
        "Rectum": None,
    }
