import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxcount.files import FileWarning, read_table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "site,depth,count\nA,1.5,3\nBé,-2.25,0\nA,10,12\nC,0.5,7\n"
EXPECTED = {"site": ["A", "Bé", "A", "C"], "depth": [1.5, -2.25, 10, 0.5], "count": [3, 0, 12, 7]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines())


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "row names from R": "site depth count\n1 A 1.5 3\n2 Bé -2.25 0\n3 A 10 12\n4 C 0.5 7\n",
    "index from pandas": pd.DataFrame(EXPECTED).to_csv(),
    "BOM before a quote": "\ufeff" + QUOTED,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Survey of 2020,,\n,,\n" + CLEAN,
    "title with a comma": "Survey, spring 2020\n\n" + GERMAN,
    "details": "Date:,2020-01-02\nBy:,the team\n" + CLEAN,
    "comments": "# made today, by hand, twice\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "group names": "Where,,What\n" + CLEAN,
    "empty rows": CLEAN.replace("\nA,10", "\n\n   \n,,\nA,10") + ",,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "space before a quote": QUOTED.replace('","', '", "'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("12", "1.2E+01"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_ways_to_save_a_table_give_the_same_frame(read, content):
    frame = read(content)
    assert frame.to_dict("list") == EXPECTED
    assert frame["count"].dtype == np.int64


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_writes_is_read_back_exactly(read, seed):
    random = np.random.default_rng(seed)
    size = random.integers(3, 400)
    labels = ["a b", "c,d", "e;f", 'g"h', "i\nj", "é"][: random.integers(1, 7)]
    frame = pd.DataFrame({"x": random.normal(size=size) * 10.0 ** random.integers(-9, 9)})
    frame = frame.assign(label=random.choice(labels, size), n=random.poisson(900, size))
    frame.loc[1, "x"] = np.nan
    sep, decimal = [(",", "."), (";", ","), ("\t", "."), ("\t", ",")][seed % 4]
    back = read(frame.to_csv(index=False, sep=sep, decimal=decimal, na_rep="NA" * (seed % 2)))
    pd.testing.assert_frame_equal(back, frame, check_exact=True)


def test_one_column(read):
    assert read("bird count\n1\n20\n").to_dict("list") == {"bird count": [1, 20]}
    assert read("Birds of the north\n\nn\n1\n20\n").to_dict("list") == {"n": [1, 20]}


def test_a_path_is_neither_a_pattern_nor_a_url(read, tmp_path, monkeypatch):
    read("n\n1\n", "a.csv")
    assert read("n\n2\n", "[a].csv")["n"].tolist() == [2]
    monkeypatch.chdir(tmp_path)
    for name in ("*.csv", (tmp_path / "a.csv").as_uri()):
        with pytest.raises(OSError):
            read_table(name)


@pytest.mark.parametrize(
    ("content", "mark", "value"),
    [
        ("a;n\nx;12\ny;1.234\n", ",", 1234),
        ("a\tn\nx\t12\ny\t1.234\n", ".", 1.234),
        ('a,n\nx,12\ny,"1,234"\n', ".", 1234),
        ("a;n\nx;12\ny;1,234\n", ",", 1.234),
        ('a,n\nx,"1,5"\ny,1.234\n', ",", 1234),
    ],
)
def test_a_number_with_two_readings_is_not_guessed(read, content, mark, value):
    with pytest.raises(ValueError, match=r"row 3 of column 'n' is '1[.,]234'.*decimal="):
        read(content)
    assert read(content, decimal=mark)["n"][1] == value


def test_other_cells_settle_the_decimal_mark(read):
    assert read("a,n\nx,1.234\n")["n"][0] == 1.234
    assert read("a;n\nx;1,234\ny;0,5\n")["n"][0] == 1.234
    assert read("a;n\nx;1\xa0234,5\ny;1'000\n")["n"].tolist() == [1234.5, 1000]
    with pytest.warns(FileWarning, match="read as 1234"):
        assert read("a;n\n0,5;1.234\n")["n"][0] == 1234


@pytest.mark.parametrize("cell", ["about 3", "-", "#DIV/0!", "(3)", "3%", "10²", '"1,5"', "3+"])
def test_a_stray_cell_is_named(read, cell):
    content = f"a,n\nx,1.5\n\ny,{cell}\nz,2.5\n"
    with pytest.raises(ValueError, match=r"row 4 of column 'n'"):
        read(content)
    assert read(content, columns=["a"])["a"].tolist() == ["x", "y", "z"]
    assert read(content, text="n")["n"][1] == cell.strip('"')
    assert np.isnan(read(content, na=[cell.strip('"')])["n"][1])


def test_missing_values(read):
    frame = read("a,n,b\nNone,n/a,TRUE\nNA,.,\nx,NULL,false\n,1,true\n")
    assert frame["a"].fillna("?").tolist() == ["None", "?", "x", "?"]
    assert frame["n"].isna().tolist() == [True, True, True, False]
    assert frame["b"].tolist() == [True, pd.NA, False, True]
    assert read("a,n\nNA,1\n", na=[])["a"][0] == "NA"


def test_identifiers_keep_their_text(read):
    frame = read("a,b,c\n007,12345678901234567891,1.10\n7,12345678901234567892,1.1\n", text=["c"])
    assert frame.iloc[0].tolist() == ["007", "12345678901234567891", "1.10"]


def test_columns_are_found_in_any_case(read):
    assert list(read(" Water  Temp ,N,n\n1,2,3\n", columns=["water temp", "n"]).iloc[0]) == [1, 3]


def test_a_slip_in_a_label_is_refused_but_like_labels_are_kept(read):
    content = "a,n\n" + "GP,1\n" * 9 + "gp,2\n"
    with pytest.raises(ValueError, match=r"row 11 of column 'a' is 'gp'"):
        read(content)
    assert read(content, text=["a"])["a"].nunique() == 2
    with pytest.warns(FileWarning, match="kept apart"):
        assert read("a,n\nAA,1\nAa,2\naa,3\n")["a"].nunique() == 3


@pytest.mark.parametrize("end", ["Total,,22", ",9.75,22", "Summe,9.75,22", "Source: field notes"])
def test_totals_and_notes_below_a_table_are_left_out(read, end):
    with pytest.warns(FileWarning, match="row 6"):
        assert read(CLEAN + end).to_dict("list") == EXPECTED


def test_rows_that_only_resemble_totals_are_data(read):
    assert len(read(CLEAN + "Somme,1,2")) == 5
    assert len(read("n,remark\n1,\n1,wet\n1,\n3,\n")) == 4
    with pytest.warns(FileWarning, match="read as data"):
        assert len(read("removal,n\ntotal,1\nnone,5\ntotal,2\n")) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\n1,2\n1,5,3\n4,5\n", "Row 3 .* 3 cells"),
        ("x\n1,5\n2,5\n", "Row 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Row 3 .* 2 cells"),
        ('a,b\nx,1\n"y,2\nz,3\n', "Row 3 .* quotation"),
        ("a,a\n1,2\n", "several columns"),
        (b"PK\x03\x04 and no more", "Cannot read"),
        (b"PAR1\x00 and no more", "Cannot read"),
        (gzip.compress(CLEAN.encode())[:30], "Cannot read"),
        (bytes(range(256)) * 4, "not a table"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_row_may_lack_its_closing_remark(read):
    assert read("n,remark\n1,wet\n2\n3,dry\n")["n"].tolist() == [1, 2, 3]


def test_options_override_what_is_found(read):
    assert list(read("участок,n\nx,1\n".encode("cp1251"), encoding="cp1251")) == ["участок", "n"]
    assert list(read("2019:2020\n1:2\n", header=1, delimiter=":")) == ["2019", "2020"]


@pytest.mark.parametrize("cell", ["12+", ">=12", "≥ 12", ">11", "12 or more"])
def test_an_open_bin_is_a_lower_bound(read, cell):
    frame = read(f"n,seen\n0,9\n1,2\n{cell},11\n", counts="n")
    assert frame["n"].tolist() == [0, 1, 12]
    assert frame["n_censored"].tolist() == [False, False, True]


def test_workbooks(tmp_path):
    path = tmp_path / "field.xlsx"
    rows = [["Survey"], [], [None, "site", "x", "n"], [None, "A", 1.234, 3], [None, None, "2,5", 0]]
    book = workbook(path, notes=[["Read me"]], data=rows, other=[["n"], [1], ["#DIV/0!"], [2]])
    book["data"].merge_cells("B4:B5")
    book.save(path)
    with pytest.warns(FileWarning, match="sheet 'data'"):
        assert read_table(path).to_dict("list") == {
            "site": ["A"] * 2,
            "x": [1.234, 2.5],
            "n": [3, 0],
        }
    with pytest.raises(ValueError, match="row 3 of column 'n' is '#DIV/0!'"):
        read_table(path, sheet="other")
    workbook(path, data=[["x"], [0.5], ["1.234"]])
    with pytest.raises(ValueError, match="decimal="):
        read_table(path)


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {"g": pd.Categorical(["b", "a"], ["b", "a"]), "id": ["1", "2"], "n": [1, 2]}
    )
    frame.to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.parquet"), frame)
