import bz2
import gzip
import io
import json
import lzma
import os
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_learn.base.errors import InputError
from stream_learn.data.concat import concat
from stream_learn.pipeline.reading import open_as_asked
from stream_learn.pipeline.settings import Options
from stream_learn.schema import infer
from stream_learn.schema.options import ColumnOptions, FileReading
from stream_learn.schema.preview import preview
from stream_learn.streams.files import FileSource, delimited, text
from tests.data.reading import dicts, load, read

CLEAN = "city,temp,y\nZürich,-1.5,1200.5\nOslo,,3\nOslo,2.25,4\nBern,7,5\n"
RECORDS = [
    {"city": city, "temp": temp, "y": y}
    for city, temp, y in [("Zürich", -1.5, 1200.5), ("Oslo", None, 3), ("Oslo", 2.25, 4), ("Bern", 7, 5)]
]
ROWS = [{{"y": "[y]"}.get(k, k): v for k, v in record.items() if v is not None} for record in RECORDS]
GERMAN = CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200")


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def arrow(new):
    def write(file):
        with new(file, table.schema) as writer:
            writer.write(table)

    table = pa.Table.from_pylist(RECORDS)
    return written(write)


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Report"], [], list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]:
        sheet.append([None, *row])
    return written(book.save)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 bare": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows": GERMAN.encode("cp1252"),
    "comments": "# by, for, with\n#\n" + CLEAN.replace("Bern", "# late, but, sure\n#x\nBern"),
    "commented header": "# " + CLEAN,
    "title": "Weather report\n\n" + CLEAN,
    "padded title": "Weather report,,\n,,\n" + CLEAN,
    "metadata": "Year,2024\nSource,station\n\n" + CLEAN,
    "close metadata": "Station,North\nYear,2024\nUnit,C\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n").replace("Bern", ",,,,\n  \nBern") + ",,,,\n",
    "delimiter after records only": CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"),
    "spaces": CLEAN.replace(",", " , ").replace("Bern", ' "Bern"'),
    "aligned": "  city  temp      y\nZürich  -1.5 1200.5\n  Oslo    NA      3\nOslo\t2.25 4\n Bern 7 5 \n",
    "minus and errors": CLEAN.replace("-", "−").replace(",,", ",#DIV/0!,"),
    "pandas index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "r row names": "".join(f'"{i}",' * (i > 0) + f"{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "target case": CLEAN.replace(",y", ",Y"),
    "gzip": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "json lines": "\n\n".join(map(json.dumps, RECORDS)),
    "json list": json.dumps(RECORDS, indent=2),
    "fenced json list": f"```json\n// From the wiki\n{json.dumps(RECORDS, indent=2)}\n```\n",
    "parquet": written(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file)),
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "workbook": workbook(),
    "arff": "% about\n@RELATION w\n@attribute city {Bern, Oslo, 'Zürich'}\n@attribute 'temp' real\n"
    "@attribute y numeric\n@data\n'Zürich', -1.5, 1200.5\n% late\nOslo,?,3\n'Oslo',2.25,4\n{1 7, 2 5}\n",
}


FORMS["gzip parquet"] = gzip.compress(FORMS["parquet"])


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(form, save, monkeypatch):
    path = save(FORMS[form])
    assert read(load(path)) == ROWS
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert read(load("-")) == ROWS


@pytest.mark.parametrize("start", ["when,k,price\n2021-07-20,s0,1\n", "<meta charset=windows-1252>,b\n1,2\n"])
@pytest.mark.parametrize("cut", [0, 1])  # within the first letter that is not ASCII
def test_utf8_is_never_taken_for_another_encoding(start, cut, monkeypatch, caplog):
    content = (start + "é,ü\n").encode()
    monkeypatch.setattr(text, "BLOCK", len(start) + cut)
    assert b"".join(text.blocks(io.BytesIO(content), None, live=False)) == content
    assert not caplog.text


def test_a_table_without_a_header(save):
    path = save("1.5 a 2\n2.5 b 3.5\n")
    assert read(load(path), target="3") == [
        {"x1": 1.5, "x2": "a", "[y]": 2},
        {"x1": 2.5, "x2": "b", "[y]": 3.5},
    ]
    assert list(load(path, header="yes").columns) == ["1.5", "a", "2"]
    assert list(load(save("0,1,2,kind\n5,6,7,a\n8,9,3,b\n")).columns) == ["0", "1", "2", "kind"]


def test_a_table_of_words_has_a_header_unless_they_come_again(save):
    body = "low,red,yes\nhigh,red,no\nlow,blue,no\nhigh,blue,yes\n"
    assert list(load(save(body)).columns) == ["x1", "x2", "x3"]
    assert list(load(save("price,colour,y\n" + body)).columns) == ["price", "colour", "y"]


def test_numbers_that_begin_after_a_head_of_many_words_are_pointed_out(save):
    batch = load(save("a,y\n" + "off,2.5\nout,2.5\ndown,2.5\naway,2.5\n" * 30 + "0.5,3.5\n0.25,4.5\n"))
    [warning] = preview([batch], ColumnOptions())["warnings"]
    assert "--numeric" in warning
    assert read(batch, numeric=("a",))[-1]["a"] == 0.25


def test_a_word_in_the_first_row_of_a_table_without_a_header(save, caplog):
    body = ",2.5,3.5\n" + "1.5,2,3\n" * 5
    assert read(load(save("#DIV/0!" + body)), target="3")[0] == {"x2": 2.5, "[y]": 3.5}
    assert not caplog.text
    assert len(load(save("oops" + body))) == 5
    assert "--header" in caplog.text


@pytest.mark.parametrize(
    ("header", "line", "cells"),
    [
        ("when,a,y\n", "{i} Mar 2024 10:00,0.5,{i}", ["1 Mar 2024 10:00", "0.5", "1"]),
        ("", "a b c {i};0,5;{i}", ["a b c 1", "0,5", "1"]),
        ("a,tags,y\n", "0.5,u|v|w,{i}", ["0.5", "u|v|w", "1"]),
        ("a\tb\ty\n", "New York\tu, v\t{i}", ["New York", "u, v", "1"]),
        ("", '18.0   {i}   307.0  1\t"ford torino {i}"', ["18.0", "1", "307.0", "1", "ford torino 1"]),
    ],
)
def test_marks_within_cells_are_no_delimiters(save, header, line, cells):
    batch = load(save(header + "".join(line.format(i=i % 28 + 1) + "\n" for i in range(99))))
    assert len(batch) == 99
    assert [column[0].as_py() for column in batch.columns.values()] == cells


def test_libsvm_takes_absent_for_zero(save):
    rows = read(load(save("+1 1:0.5 # one\n-1 qid:3 3:2\n+1 3:x\n-1\n1 1:1 3:1\n")))
    assert rows[:2] == [{"x1": 0.5, "x3": 0, "[y]": "1"}, {"x1": 0, "x3": 2, "[y]": "-1"}]
    assert "label index:value" in rows[2]["[reject]"]
    assert rows[3] == {"x1": 0, "x3": 0, "[y]": "-1"}


def test_faulty_lines_cost_only_themselves(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 1000)
    faults = [b"1.5,b", b"1.5,b,2,9", b'1.5,"b,2', b"1.5,\xff,2", b"a,c,y", b"Total,,9"]
    good = b"1.5,b,2\n" * 200
    batch = load(save(b"a,c,y\n" + good + b"".join(fault + b"\n" + good for fault in faults)))
    assert {i: why.record for i, why in batch.rejects.items()} == {
        200 + 201 * i: f for i, f in enumerate(faults)
    }
    assert read(batch).count({"a": 1.5, "c": "b", "[y]": 2}) == 1400


QUOTED = ['1,"b\n\nc",2', '1,"b""c",2', '1,"b', 'c",2', '1,b"c,2', '1, "b,c",2', '1,b,"2']
BARE = ["1.50,b,2.5", "007,07,NA", "1,2", "1,2,3,4", "", ",,", "# a,b,c", "x,é,3", " 1.5 ,b,2", "1.5,,inf"]
WHOLE = ["1.5,07,1", "1.5,-07,2", "1.5,+7,3", "1.5, 7 ,4", "1.5,7.0,5", f"1.5,{2**64 + 1},6", "1.5,0x7,7"]
LINES = st.sampled_from(QUOTED + BARE + WHOLE)


@settings(max_examples=60)
@given(st.lists(LINES, max_size=25), st.integers(400, 440), st.sampled_from(["\n", "\r\n"]))
def test_blocks_and_parsers_change_nothing(tmp_path_factory, lines, block, end):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    spread = [line for fault in lines for line in (fault, *["0.5,3,0.25"] * (len(fault) % 3 * 20))]
    path.write_bytes("\n".join(["a,c,y", *["0.5,3,0.25"] * 400, *spread]).replace("\n", end).encode())
    expected = read(load(path, delimiter=","), categorical=("c",))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        patch.setattr(delimited, "_LONG", 1)
        assert read(load(path, delimiter=","), categorical=("c",)) == expected


@settings(max_examples=300)
@given(
    st.binary() | st.text("ab1.,;\"' \t\n#{[:\\\0").map(str.encode),
    st.sampled_from(list(FORMS.values())),
    st.integers(0, 150),
)
def test_any_content_is_read_or_refused(tmp_path_factory, tail, form, cut):
    path = tmp_path_factory.getbasetemp() / "any"
    path.write_bytes((form.encode() if isinstance(form, str) else form)[:cut] + tail)
    try:
        batch = load(path)
        found = preview([batch], ColumnOptions())
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert found["rows"] + found["rejected"] == len(batch)


def test_a_decimal_comma_holds_all_through_a_long_file(save, monkeypatch, caplog):
    monkeypatch.setattr(text, "BLOCK", 4000)
    monkeypatch.setattr(delimited, "_LONG", 1)
    options = Options.of({"decimal": ","})
    with open_as_asked(str(save("a;y\n" + "2.5;1\n1.234;2\n" * 2500)), options) as source:
        found = preview(source.batches({}), options.columns)
    assert found["columns"]["a"]["mean"] == pytest.approx((2.5 + 1234) / 2)
    assert "1.234 is read as 1234" in caplog.text


@pytest.mark.parametrize("row", [1, 4000])
def test_a_stray_word_costs_its_cell_early_or_late(save, monkeypatch, row):
    monkeypatch.setattr(text, "BLOCK", 4000)
    monkeypatch.setattr(delimited, "_LONG", 1)
    lines = ["1.5,2,3.5"] * 5000
    lines[row : row + 2] = ["oops,oops,3.5", "1.5,2,oops"]
    with FileSource(str(save("\n".join(["a,b,y", *lines]))), FileReading()) as source:
        found = preview(source.batches({}), ColumnOptions())
    assert (found["rows"], found["rejected"]) == (4999, 1)
    for name, mean in (("a", 1.5), ("b", 2)):
        assert found["columns"][name] == {
            "kind": "number",
            "missing": 1,
            "strays": 1,
            "mean": pytest.approx(mean),
        }


def test_later_rows_settle_what_the_head_cannot(save):
    path = save("t;a;y\n" + "01/02/2024;1.234;5\n" * 150 + "13/02/2024;0,5;5\n" * 2)
    assert read(load(path))[0] == {"t.weekday": "Thu", "t.month": "2", "a": 1234, "[y]": 5}
    with pytest.raises(InputError, match="--decimal"):
        read(load(save("a;y\n1.234;5\n17;6\n")))


def test_a_prediction_file_is_read_in_its_own_style(save):
    schema = infer(load(save("t;a;y\n13/02/2024;0,5;5\n")), ColumnOptions())
    rows = dicts(schema.read(load(save("T,A\n01/02/2024,1.234\n01/13/2024,2\n")), grow=False))
    assert (rows[0]["a"], rows[0]["t.month"]) == (1.234, "1")


def test_any_range_can_be_read(save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    source = FileSource(str(save("a,y\n" + "".join(f"{i},1\n" for i in range(100)))), FileReading())
    batch = concat(source.batches({0: (17, 0)}, {0: (60, 0)}))
    assert (
        batch.places.offset.tolist() == list(map(int, batch.columns["a"].to_pylist())) == list(range(17, 60))
    )
    assert list(source.batches({}, {})) == list(source.batches({0: (100, 0)})) == []


def test_a_slow_pipe_is_passed_on_as_it_comes(monkeypatch):
    out, into = os.pipe()
    with os.fdopen(out) as pipe, FileSource("-", FileReading()) as source:
        monkeypatch.setattr(sys, "stdin", pipe)
        batches = source.batches({0: (10, 0)})
        assert len(next(batches)) == 0
        os.write(into, b"a,y\n1,2\n3,")
        assert next(filter(len, batches)).places.offset.tolist() == [10]
        os.write(into, b"4\n")
        assert next(filter(len, batches)).columns["y"].to_pylist() == ["4"]
        os.close(into)
        assert not any(map(len, batches))


def test_appending_keeps_the_identity_and_changing_does_not(save):
    with FileSource(str(save(CLEAN[:-1])), FileReading()) as source:
        identity = source.identity()
    with FileSource(str(save(CLEAN + "Rome,1,2\n")), FileReading()) as source:
        source.verify(identity)
    for changed in (CLEAN.replace("7", "8"), CLEAN[:-3], CLEAN[:-1] + "0\n\n"):
        with (
            FileSource(str(save(changed)), FileReading()) as source,
            pytest.raises(InputError, match=r"has changed|half written"),
        ):
            source.verify(identity)


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (FORMS["gzip"][:-10], {}, "Cannot read"),
        (FORMS["parquet"][:-10], {}, "Cannot read"),
        (
            written(lambda file: pq.write_table(pa.table({"a": pa.array([b"\xff"]).view("string")}), file)),
            {},
            "UTF8",
        ),
        (b"\x89PNG" + bytes(range(8)) * 9, {}, "neither text"),
        (FORMS["workbook"], {"sheet": "z"}, "The sheets are: Sheet, Data"),
        (json.dumps({"data": RECORDS}, indent=2), {}, "one record a line"),
        ("a" * 1000 + CLEAN, {}, "name is over"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"delimiter": "ab"}, "one character"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refusals(save, content, options, words):
    with pytest.raises(InputError, match=words):
        load(save(content), **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        load(tmp_path / "none.csv")


def test_a_leak_in_a_public_file_is_named(public_data):
    batch = load(public_data / "streams" / "bike_hour.csv.gz")
    warnings = preview([batch], ColumnOptions(target="cnt"))["warnings"]
    assert any("follows exactly from casual, registered," in warning for warning in warnings)


@pytest.mark.parametrize("folder", ["wild", "streams"])
def test_public_files(public_data, folder):
    index = json.loads((public_data / folder / "index.json").read_text())
    assert len(index) >= 8
    for about in index:
        options = ColumnOptions(missing=("-200",) if "-200" in about.get("form", "") else ())
        found = preview([load(public_data / folder / about["file"])], options)
        columns = found["columns"]
        target = columns.get(about["target"]) or columns.get("y") or columns[f"x{about['target_index0'] + 1}"]
        assert (found["rows"], found["rejected"]) == (about["rows"], 0)
        assert not any(column["strays"] for column in columns.values())
        if "target_mean" in about:
            assert target["mean"] == pytest.approx(about["target_mean"], rel=1e-12)
        if "target_missing" in about:
            assert target["missing"] == about["target_missing"]
        if "missing" in about:
            assert {name: c["missing"] for name, c in columns.items() if c["missing"]} == about["missing"]
