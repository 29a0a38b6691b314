"""A table as people save it gives the clean file's numbers."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from odeflow import InputError
from odeflow.data.table import TableSource
from odeflow.data.tables import reader

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": RNG.normal(0, 5, 40).round(2),
        "mass (kg)": RNG.uniform(900, 3000, 40).round(1),
        "count": RNG.integers(0, 9, 40),
        "note": RNG.choice(["a, b", "café", 'say "x"'], 40),
    }
)
CLEAN = FRAME.to_csv(index=False)
NUMBERS = FRAME.iloc[:, :3]
TEXTS = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "aligned with spaces": NUMBERS.to_string(index=False, header=["a", "b", "c"]),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands marks": FRAME.to_csv(index=False, float_format="{:,.2f}".format),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "title": f"Results, 2024\nExported by the lab\n\n{CLEAN}",
    "padded title": f"Results,,,\nYear,2024,,\n,,,\n{CLEAN}",
    "footer": f"{CLEAN}Source: the lab\n",
    "no header": FRAME.to_csv(index=False, header=False),
    "no header, decimal commas": NUMBERS.to_csv(index=False, header=False, sep=";", decimal=","),
    "numbered header": NUMBERS.to_csv(index=False, header=[0, 1, 2]),
    "index column": FRAME.to_csv(),
    "R's row names": FRAME.to_csv(index_label=False),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "missing cells": f"{CLEAN}NA,1,2,x\n1,?,2,x\n1,2,,x\n1,inf,2,x\n1.5,2",
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


def load(path, **settings):
    splits = TableSource(path=path, **settings).load()
    return np.concatenate([rows.x for rows in (splits.train, splits.val, splits.test)]), splits


def assert_clean(path, **settings):
    rows, splits = load(path, **settings)
    assert sorted(rows.tolist()) == sorted(NUMBERS.to_numpy().tolist())
    return splits


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return tmp_path / "t.csv"


@pytest.mark.parametrize("form", TEXTS)
def test_each_layout_gives_the_same_rows(tmp_path, form):
    assert_clean(saved(tmp_path, TEXTS[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_encoding_gives_the_same_names(tmp_path, encoding):
    assert (
        "columns used: größe, mass (kg), count"
        in assert_clean(saved(tmp_path, CLEAN, encoding)).notes
    )


def test_workbooks_parquet_and_arrays_give_the_same_data(tmp_path):
    FRAME.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    FRAME.to_parquet("t.parquet")
    np.save("t.npy", NUMBERS.to_numpy())
    expected = assert_clean(saved(tmp_path, CLEAN)).checksums()
    for name in ("t.xlsx", "t.parquet", "t.npy"):
        assert assert_clean(name).checksums() == expected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 6),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    header=st.booleans(),
    title=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_any_numbers_survive_any_dialect(tmp_path, seed, width, dialect, header, title, newline):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.normal(size=(25, width)) * 10.0 ** rng.integers(-9, 9, width)
    ).add_prefix("c")
    text = frame.to_csv(
        sep=dialect[0], decimal=dialect[1], index=False, header=header, lineterminator=newline
    )
    path = saved(tmp_path, f"A title{newline}{text}" if title and header else text)
    # Without a header, a lone column of decimal commas is just like two columns.
    said = {"delimiter": "semicolon"} if (width, dialect[1]) == (1, ",") else {}
    assert sorted(load(path, **said)[0].tolist()) == sorted(frame.to_numpy().tolist())


def test_the_run_says_what_it_left_out_and_dropped(tmp_path):
    notes = "\n".join(assert_clean(saved(tmp_path, FRAME.to_csv() + "40,NA,1,2,x\n")).notes)
    assert "left out: column_1 (a row index), note (text)" in notes
    assert "dropped 1 of 41 rows" in notes
    assert "größe 1" in notes


def test_one_stray_word_is_named_even_in_a_late_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_CELLS", 80)
    path = saved(tmp_path, f"{CLEAN}1.5,heavy,2,x\n")
    with pytest.raises(InputError, match=r"line 42, column mass \(kg\): 'heavy' is not a number"):
        load(path)
    assert_clean(path, missing=["heavy"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n" + "1,234;5,678\n" * 30, r"line 2: '1,234'.*data\.decimal"),
        ("1.5,oops,3\n" + "1.5,2,3\n" * 30, r"line 1.*oops|data\.header"),
        ("x\n" + "1,5\n" * 30, r"line 1.*data\.delimiter"),
        (CLEAN + "1,2,3,x,y\n", "line 42 has 5 cells"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2.5\n3,4.5\n", "too few"),
        ("a,b\n" + "x,y\n" * 30, "no column to model"),
        ("a,b\n" + "3,7\n" * 30, "never varies"),
        (",".join(["1"] * 2001) + "\n", "limit is 2,000"),
    ],
    ids=range(10),
)
def test_an_ambiguous_or_unusable_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, text))


def test_a_workbook_of_several_sheets_asks_which():
    with pd.ExcelWriter("t.xlsx") as book:
        FRAME.head(3).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="data")
    with pytest.raises(InputError, match=r"data\.sheet: notes, data"):
        load("t.xlsx")
    assert_clean("t.xlsx", sheet="data")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t.npy"])
def test_random_bytes_are_an_input_error(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InputError, match=name):
        load(name)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.save(buffer := io.BytesIO(), np.array([{}], dtype=object))
    (tmp_path / "t.npy").write_bytes(buffer.getvalue())
    with pytest.raises(InputError):
        load("t.npy")
