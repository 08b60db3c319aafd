import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from cosim import InputError, Table, read_table, write_table
from cosim.signals.plot import decimated, plot_file, plot_table
from cosim.signals.write import TableWriter

ROWS = st.tuples(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 2**64 - 1),
    st.booleans(),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
    | st.sampled_from(["12", "true", "=1+1", "'a", " a ", "nan", "1,5", '"', "a\rb", "a\x1c"]),
)
TYPES = {"x[1,2]": float, "der(s)": np.int64, "=cmd": np.uint64, "'on'": bool, "état": object}


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@given(rows=st.lists(ROWS, min_size=1, max_size=6), expected=st.sampled_from([6, None]))
def test_every_type_reads_back_exactly(tmp_path_factory, suffix, rows, expected):
    columns = {name: np.array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(TYPES.items())}
    path = tmp_path_factory.mktemp("round") / f"trip{suffix}"
    with TableWriter(path, list(columns), rows=expected) as writer:
        writer.append(Table(np.arange(len(rows)) / 3, columns))
    table = read_table(path)
    assert table.time.tolist() == [index / 3 for index in range(len(rows))]
    assert {name: table[name].tolist() for name in table.names} == {name: columns[name].tolist() for name in columns}


@given(rows=st.lists(st.tuples(ROWS, st.floats(), st.floats(-1e-3, 1e-3), st.floats(width=32)), min_size=1, max_size=6))
def test_a_csv_files_text_does_not_depend_on_its_length(tmp_path_factory, rows):
    rows = [(*usual, *others) for usual, *others in rows] + [(1e-5, 0, 0, True, "", np.nan, -1.5e-5, 0.1)]
    kinds = TYPES | {"any": float, "small": float, "narrow": np.float32}
    columns = {name: np.array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(kinds.items())}
    folder = tmp_path_factory.mktemp("text")
    for name, expected in (("short.csv", len(rows)), ("long.csv", 10**9)):
        with TableWriter(folder / name, list(columns), rows=expected) as writer:
            writer.append(Table(np.arange(len(rows)) * 1e-7, columns))
    assert (folder / "short.csv").read_bytes() == (folder / "long.csv").read_bytes()


def test_text_cannot_become_a_formula(tmp_path):
    write_table(Table(np.zeros(2), {"@a": np.array(["=1+1", "plain"]), "b": np.array([-1.0, 2])}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        assert list(csv.reader(file)) == [["time", "'@a", "b"], ["0.0", "'=1+1", "-1.0"], ["0.0", "plain", "2.0"]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_blocks_stream_from_a_reused_buffer(tmp_path, suffix):
    buffer = np.zeros((3, 2))
    with TableWriter(tmp_path / f"a{suffix}", ["y"], {"y": "m"}) as writer:
        for block in range(4):
            buffer[:] = block
            writer.append(Table(buffer[:, 0], {"y": buffer[:, 1]}))
    table = read_table(tmp_path / f"a{suffix}")
    assert table["y"].tolist() == np.repeat(range(4), 3).tolist()
    assert table.units == ({"y": "m"} if suffix == ".parquet" else {})


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_failed_write_keeps_the_earlier_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text("earlier")
    with pytest.raises(OSError, match="full"), TableWriter(path, []) as writer:
        writer.append(Table(np.zeros(1), {}))
        raise OSError("disk full")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_unknown_suffixes_are_refused(tmp_path):
    table = Table(np.zeros(1), {"y": np.zeros(1)})
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        write_table(table, tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"\.png"):
        plot_table(table, tmp_path / "a.bmp")


def test_decimation_keeps_a_one_sample_spike():
    values = np.zeros(500_000)
    values[123_457], values[400_001] = 7, -3
    time, kept = decimated(np.arange(500_000.0), values)
    assert len(kept) <= 8000
    assert (kept.max(), kept.min()) == (7, -3)
    assert time[kept.argmax()] == pytest.approx(123_457, abs=250)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_file_plots_like_its_table(tmp_path, suffix):
    time = np.linspace(0, 1, 50)
    columns = {"$x_$": np.where(time < 0.9, time, np.nan), "_on": time > 0.5, "note": np.array(["a"] * 50)}
    table = Table(time, columns, {"$x_$": "m"})
    write_table(table, tmp_path / f"a{suffix}")
    plot_table(table, tmp_path / "table.png")
    plot_file(tmp_path / f"a{suffix}", tmp_path / "file.png", table.units)
    np.testing.assert_array_equal(imread(tmp_path / "table.png"), imread(tmp_path / "file.png"))
