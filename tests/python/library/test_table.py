"""The table reader: against Python's csv module, and on files as people save them."""

import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import given, settings, strategies as st

from tables import as_csv

ROWS = [["id", "body", "team"], ["1", 'A café, "twice"\nbilled', "billing"], ["2", "It won’t start", "tech"]]
OBJECTS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
CLEAN = as_csv(ROWS)


@pytest.fixture(scope="module")
def read(driver, tmp_path_factory):
    """Gives how a table is read, and its rows; or, with `refused`, the message."""
    path = tmp_path_factory.mktemp("tables") / "table"

    def run(contents, pipe=False, refused=False, **options):
        data = contents.encode() if isinstance(contents, str) else contents
        path.write_bytes(data)
        words = [f"{name}={value}" for name, value in options.items()]
        done = driver("table_echo")("-" if pipe else path, *words, stdin=data * pipe, status=4 * refused)
        if refused:
            return done.stderr
        facts, *rows = map(json.loads, done.stdout.split("\n")[:-1])
        return facts, rows

    return run


def good_cells(rows):
    assert [row["problem"] for row in rows if row["problem"]] == []
    return [row["cells"] for row in rows if not row["blank"]]


# ---- Against Python ----

CELLS = st.text(st.sampled_from([*'ab1 ,;|\t"""\r\n\'#=', "é", "€", "字", "😀"]), max_size=8)
TABLES = st.integers(2, 4).flatmap(lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=1))


@settings(max_examples=100)
@given(
    body=TABLES,
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    final_newline=st.booleans(),
    pipe=st.booleans(),
)
def test_reads_what_python_writes(read, body, delimiter, newline, quoting, encoding, final_newline, pipe):
    header = ["id", "body", "x y", "z"][: len(body[0])]
    lines = [
        as_csv([row], delimiter=delimiter, quoting=quoting, lineterminator="\r\n") for row in (header, *body)
    ]
    text = newline.join(line[:-2] for line in lines) + newline * final_newline
    facts, rows = read(text.encode(encoding), pipe=pipe, column="body", quotes="double")
    assert (facts["delimiter"], facts["columns"]) == (delimiter, header)
    assert [row["fields"] for row in rows] == body
    assert not any(row["problem"] for row in rows)


@settings(max_examples=200)
@given(text=st.text(st.sampled_from('aab,,""\n\r é'), max_size=24))
def test_splits_any_text_as_python_does_or_loses_nothing(read, text):
    _, rows = read("x,y\n" + text, delimiter=",", header=1, quotes="double")
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    try:
        expected = [(fields or [""], reader.line_num) for fields in reader]
    except csv.Error:
        kept = "".join(field for row in rows for field in row["fields"])
        assert [c for c in kept if c.isalpha()] == [c for c in text if c.isalpha()]
        return
    assert [row["fields"] for row in rows] == [fields for fields, _ in expected]
    assert [row["line"] for row in rows] == [2, *(end + 2 for _, end in expected)][: len(rows)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("pipe", [False, True])
def test_records_and_characters_may_straddle_reads(read, encoding, pipe):
    body = [[str(i), '😀"\r\n' * (i % 7) + "é" * (70_000 if i == 900 else i % 5)] for i in range(9000)]
    text = as_csv([["id", "body"], *body], lineterminator="\r\n")
    assert [row["fields"] for row in read(text.encode(encoding), pipe=pipe)[1]] == body


# ---- As people save them ----

SAVED = {
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "gzip in two members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "backslashes, as Spark writes": CLEAN.replace('""', '\\"'),
    "backslashes and no quotes": as_csv(ROWS, quoting=csv.QUOTE_NONE, escapechar="\\"),
    "single quotes": as_csv(ROWS, quotechar="'"),
    "pages": "Tickets\n" + CLEAN.replace("\n2,", "\nTickets\nID,Body,Team\n2,"),
    "two files with marks, joined": b"".join(
        as_csv([ROWS[0], row], quoting=csv.QUOTE_ALL).encode("utf-8-sig") for row in ROWS[1:]
    ),
    "from a chat": f"```csv\n{CLEAN}```\n",
    "a JSON list": json.dumps(OBJECTS),
    "an indented JSON list": json.dumps(OBJECTS, indent=2),
    "indented objects, as jq writes": "".join(json.dumps(each, indent=2) + "\n" for each in OBJECTS),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "crlf, inside cells too": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Tickets, March\n\n" + CLEAN,
    "title in cells": "Tickets,,\n,,\n" + CLEAN,
    "title that is a column's name": "Body\n" + CLEAN,
    "export details": "# Exported: today, at noon, by me\nSource:,CRM,v2\n" + CLEAN,
    "group names": "Ticket,,Routing\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "empty rows": CLEAN.replace("\n2,", "\n\n,,\n  \n2,") + "\n,,\n",
    "header's case and spaces": CLEAN.replace("id,body,team", "ID, Body ,TEAM"),
    "padding": 'id, body, team\n1, "A café, ""twice""\nbilled", billing\n2, It won’t start, tech ',
    "trailing commas": as_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("column", ["body", None])
def test_a_saved_file_reads_as_the_clean_one(read, name, column):
    if column is None and name == "group names":
        column = "team"  # Only a name tells which of two header rows is meant.
    facts, rows = read(SAVED[name], **({"column": column} if column else {}))
    assert [each.lower() for each in facts["columns"]] == ROWS[0]
    assert good_cells(rows) == ROWS[1:]


@pytest.mark.parametrize("pipe", [False, True])
def test_a_byte_that_is_not_utf8_refuses_the_table_wherever_it_is(read, pipe):
    contents = b"id,body\n" + b"1,plain text\n" * 20_000 + b'2,"a\ncaf\xe9 \x80"\n'
    assert re.search("line 20003: the byte 0xE9.*--encoding", read(contents, pipe=pipe, refused=True))
    assert read(contents, pipe=pipe, encoding="windows-1252")[1][-1]["cells"] == ["2", "a\ncafé €"]


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_long_json_list_is_read_as_a_stream(read, pipe, pack):
    objects = [{"id": i, "body": '},{"\\]' * (i % 9)} for i in range(30_000)]
    rows = read(pack(json.dumps(objects, indent=1).encode()), pipe=pipe)[1]
    assert good_cells(rows) == [[str(each["id"]), each["body"]] for each in objects]
    assert rows[-1]["line"] == 4 * len(objects) - 2


def test_a_key_may_first_come_late_in_a_file_and_may_be_a_path(read):
    facts, rows = read('{"id": 1}\n' * 9000 + '{"ticket": {"notes": ["a", "b"]}}', column="ticket.notes.1")
    assert (facts["columns"], rows[-1]["cells"][2]) == (["id", "ticket", "ticket.notes.1"], "b")


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("delimiter", ",\t;")
@pytest.mark.parametrize(("first", "last"), [(1, 2), (5, 655), (30_000, 30_002)])
def test_stray_quotes_never_join_rows(read, pipe, delimiter, first, last):
    body = [[str(i), {first: '"Best kettle', last: 'It is 15"'}.get(i, "Fine")] for i in range(last + 9)]
    text = "".join(delimiter.join(row) + "\n" for row in [["id", "body"], *body])
    assert re.search(f"line {first + 2}: a quote.*--quotes none", read(text, pipe=pipe, refused=True))
    assert good_cells(read(text, pipe=pipe, quotes="none")[1]) == body


@pytest.mark.parametrize(
    "rows",
    [
        [["id", "body"], ["1", "Hello\nThanks, Ann\nBye, now"]],
        [["body", "team"], ["Billed twice,\nplease refund", "billing"]],
        [["body", "team"], ["a,b\n" * 99 + "end", "x"], *[["one, two", "x"]] * 20],
        [["body"], ["a\nb\nc"], ["d\ne\nf"]],
        [["id", "body"], ["1", "C:\\a, C:\\"], ["2", "'Tis so, the dogs'"]],
    ],
)
def test_cells_that_only_look_odd_are_read_as_they_were_written(read, rows):
    assert good_cells(read(as_csv(rows), column="body")[1]) == rows[1:]


def test_a_single_column_keeps_its_commas(read):
    _, rows = read('text\nhello, text\n"a ""b"", c"\nx; y, z, w\nplain\n', column="text")
    assert good_cells(rows) == [["hello, text"], ['a "b", c'], ["x; y, z, w"], ["plain"]]


def test_a_value_is_not_taken_for_the_header(read):
    message = read("id,channel\n1,mail\n2,text\n3,mail\n", refused=True, column="text")
    assert 'no column "text". Its columns: "id", "channel"' in message


def test_a_comma_inside_a_quoted_name_is_no_padding(read):
    assert read('"a, b",c\n1, 2\n')[1][0]["fields"] == ["1", " 2"]


def test_options_settle_what_detection_cannot(read):
    assert "commas or by semicolons; give --delimiter" in read("a,b;c\n1,2;3\n", refused=True)
    assert read("a,b;c\n1,2;3\n", delimiter=";")[0]["columns"] == ["a,b", "c"]
    assert read("x,y\na,b\n1,2\n", header=2)[0]["columns"] == ["a", "b"]
    assert good_cells(read("a,b\n1,2\n", header=-1, column="2")[1]) == [["a", "b"], ["1", "2"]]
    assert good_cells(read("a,b\n1,Ã©\n".encode("cp1252"), encoding="windows-1252")[1]) == [["1", "Ã©"]]


# ---- Bad input ----


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'2,"never closed,x', "a quote opens"),
        (b"2,one, two,x", "4 cells, but the table has 3"),
        (b"2,short", "2 cells, but the table has 3"),
        (b"2,caf\xe9,x", "0xE9 is not UTF-8"),
    ],
)
def test_a_bad_row_takes_no_other_with_it(read, line, problem):
    _, rows = read(
        "id,body,team\n1,naïve,x\n".encode() + line + b'\n3,plain,x\n4,"quoted",x\n', encoding="utf-8"
    )
    assert [(row["line"], bool(row["problem"])) for row in rows] == [(2, 0), (3, 1), (4, 0), (5, 0)]
    assert problem in rows[1]["problem"]


def test_a_file_that_ends_inside_quotes_marks_its_last_row(read):
    assert "a quote opens" in read('id,body\n1,"cut sho')[1][0]["problem"]


def test_quotes_inside_a_tsv_cell_are_text(read):
    assert good_cells(read('id\tbody\n1\t"Hello" she said\n')[1]) == [["1", '"Hello" she said']]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Верните деньги", "cp1251"),
        ("请退款给我", "gbk"),
        ("返金して表示", "shift_jis"),
        ("Zapłaciłem", "cp1250"),
        ("返金", "iso-2022-jp"),
        ("a😀", "utf-16be"),
    ],
)
def test_any_encoding_that_is_named_is_read(read, text, encoding):
    contents = ("id,body\n" + f"1,{text}\n" * 9000).encode(encoding)
    assert good_cells(read(contents, encoding=encoding)[1]) == [["1", text]] * 9000


def test_half_a_character_fails_only_its_row(read):
    rows = read("id,body\n1,\ud800\n2,b\n".encode("utf-16", "surrogatepass"))[1]
    assert [row["problem"] for row in rows] == ["it holds bytes that are not utf-16le", ""]


@pytest.mark.parametrize(
    ("contents", "options", "words"),
    [
        ("", {}, "is empty"),
        (b"PK\x03\x04rest", {}, "a workbook"),
        (b"PAR1\x15", {}, "layac.label("),
        (gzip.compress(CLEAN.encode())[:-3], {}, "cut short"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), {}, "damaged"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding utf-16le"),
        ('[\n {"a": 1},\n', {}, "list is not closed"),
        (CLEAN + "id,team,body\n3,tech,Hello\n", {}, "line 5: the header comes again"),
        ('id,body,x\n1,"He says "hi"\nto you, and me",x\n', {}, "are not doubled"),
        ("Body,body ,x\n1,2,3\n", {"column": "BODY"}, "2 columns like"),
        (CLEAN, {"header": 3}, "no row starts on line 3"),
        (CLEAN, {"encoding": "ascii//IGNORE"}, "iconv -l"),
        (CLEAN, {"delimiter": "ab"}, "one character"),
        ("a," * 70_000, {}, "more than 65536 columns"),
    ],
    ids=range(14),
)
def test_refusals_name_their_cause(read, contents, options, words):
    assert words in read(contents, refused=True, **options)


@pytest.mark.slow
def test_a_row_past_the_limit_is_refused(read):
    assert "line 2: the row is longer" in read(b"a,b\n1," + b"x" * (65 << 20), refused=True)


def test_json_lines(read):
    text = '# note\r\n{"id": 1, "body": " a\\r\\nb"}\r\n\r\n{"Body": {"k":[1]}, "id": null}\r\n'
    text += '[1]\r\n{"id": \r\n'
    facts, rows = read(text.encode("utf-16"), column="body")
    assert facts["columns"][:2] == ["id", "body"]
    assert [row["blank"] for row in rows] == [True, False, True, False, False, False]
    assert [rows[1]["cells"][:2], rows[3]["cells"][:2]] == [["1", " a\r\nb"], ["", '{"k": [1]}']]
    assert "must be an object, not a list" in rows[4]["problem"]
    assert (rows[5]["line"], rows[5]["problem"][:22]) == (6, "invalid JSON at column")
