from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cosim import InputError, Table, read_table
from cosim.signals.columns import match_columns, select_columns

TIME, FORCE = [0, 0.5, 1.25], [1.5, -2000.25, 3]


@pytest.fixture
def read(tmp_path):
    def call(content, **options):
        path = tmp_path / "mesure à froid.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return call


@pytest.mark.parametrize(
    "content",
    [
        "time,F\n0,1.5\n0.5,-2000.25\n1.25,3",
        "Time;F\r\n0;1,5\r\n0,5;-2000,25\r\n1,25;3\r\n",
        "sep=;\nt;F\n0;1,5\n0,5;-2.000,25\n1,25;3\n",
        'TIME,F\n0,1.5\n0.5,"-2,000.25"\n1.25,3\n',
        '"time","F"\n"0","1,5"\n"0,5","-2000,25"\n"1,25","3"\n',
        "time;F\n0;1,5\n0,5;−2\u00a0000,25\n1,25;3\n",
        "time\tF\n0\t1.5\n0.5\t-2.00025E+03\n1.25\t+3\n",
        "time,F\r0,1.5\r0.5,-2000.25\r1.25,3\r",
        "  time [s]     F\n  0    1.5\n  0.5  -2000.25\n  1.25    3\n",
        "# time F\n0 1.5\n0.5 -2000.25\n1.25 3\n",
        "time , F \n0 , 1.5\n 0.5, -2000.25\n1.25 ,3 \n",
        "Rig 4, run 2\nDate,Time\n2024-01-05,12:30:00\nRate,100\n\ntime,F\n0,1.5\n0.5,-2000.25\n1.25,3\n",
        "time,F,\n\n0,1.5,\n,,\n0.5,-2000.25,\n# paused\n1.25,3,\n\nEnd of log\n",
        ",time,F\n0,0,1.5\n1,0.5,-2000.25\n2,1.25,3\n",
        "F,t\n1.5,0\n-2000.25,0.5\n3,1.25\n",
        "t [ms],F\n0,1.5\n500,-2000.25\n1250,3\n",
        "Time(ms),F\n0,1.5\n500,-2000.25\n1250,3\n",
        "time_ms,F\n0,1.5\n500,-2000.25\n1250,3\n",
        "Laufzeit;F\n[ms];[-]\n0;1,5\n500;-2000,25\n1250;3\n",
        "time,F\n23:59:59.5,1.5\n00:00:00,-2000.25\n00:00:00.75,3\n",
        "time,F\n11:59:59.5 AM,1.5\n12:00:00 PM,-2000.25\n12:00:00.75 PM,3\n",
        "time,F\n0 days 00:00:00,1.5\n0 days 00:00:00.5,-2000.25\n0 days 00:00:01.25,3\n",
        "time,F\n12:59:59.5,1.5\n13:00:00,-2000.25\n13:00:00.75,3\n",
        "timestamp,F\n2024-12-31T23:59:59.5,1.5\n2025-01-01T00:00:00,-2000.25\n2025-01-01T00:00:00.75,3\n",
        "timestamp,F\n2024-12-31T23:59:59.5Z,1.5\n2025-01-01T01:00:00+01:00,-2000.25\n2025-01-01T00:00:00.75Z,3\n",
    ],
)
def test_files_as_people_save_them_give_the_clean_result(read, content):
    table = read(content)
    assert (table.time.tolist(), table.names, table["F"].tolist(), table.units) == (TIME, ["F"], FORCE, {})


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (
            "LabVIEW Measurement\t\nDate\t2024/03/14\nTime\t12:00:01,5\n***End_of_Header***\t\n\t\nChannels\t1\t\n"
            "Time\t12:00:01,5\t\nY_Unit_Label\tkN\t\nX_Dimension\tTime\t\nX0\t0,0E+0\t\nDelta_X\t0,5\t\n"
            "***End_of_Header***\t\t\nX_Value\tF\tComment\n",
            "{}\t{}\n",
        ),
        (
            "descriptions;General;DateTime;14.03.2024 12:00:00\n\ntrace_size;3\n\ntrace_names;;F\n"
            "path;;Model Root/Gain\nunit;s;kN\n\ntrace_values",
            ";{};{}\n",
        ),
        (
            "HBM_CATMAN_DATAFILE_40\n\n14.03.2024\nCHANNELS: 2\n\nZeit  1 - Standardmessrate;F;\ns;kN;\n"
            "14.03.24 12:00:00;14.03.24 12:00:00;\nCH 1;CH 2;\n\ndt =500 ms;dt =500 ms;\nZero: 0;Zero: 0,01;\n\n",
            "{};{};\n",
        ),
        ("Time - F\tF [kN]\tTime - u\n", "{0}\t{1}\t{0}\n"),
        ("time;F\nTime since start;Actuator force\ns;kN\n", "{};{}\n"),
        ("Time;12:00:00\nZeit;F\nSek;kN\n", "{};{}\n"),
        ("Time;F [kN]\n", "{} sec;{}\n"),
    ],
    ids=["LabVIEW", "dSPACE", "catman", "time per channel", "descriptions", "time in the title", "MATLAB"],
)
def test_loggers_layouts(read, head, row):
    table = read(head + "".join(map(row.format, TIME, FORCE)).replace(".", ","))
    assert (table.time.tolist(), table["F"].tolist(), table.units["F"]) == (TIME, FORCE, "kN")


@given(
    start=st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)).map(lambda each: each.replace(microsecond=0)),
    hours=st.sampled_from([0, 0.5, 30]),
    date=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%Y"]),
    clock=st.sampled_from(["%H:%M:%S", "%H:%M:%S,%f", "%I:%M:%S %p"]),
    apart=st.booleans(),
)
def test_stamps_give_the_elapsed_time_unless_day_and_month_are_in_doubt(
    tmp_path_factory, start, hours, date, clock, apart
):
    elapsed = [0, 1, 2 + 3600 * hours]
    rows = [(start + timedelta(seconds=each)).strftime(f"{date}{';' if apart else ' '}{clock};1") for each in elapsed]
    path = tmp_path_factory.mktemp("stamps") / "log.csv"
    path.write_text("\n".join(["Date;Time;F" if apart else "Time;F", *rows]))
    try:
        assert read_table(path, needed=["F"]).time.tolist() == elapsed
    except InputError as error:
        assert "day or its month" in str(error)
        assert "/" in date
        assert rows[0][:8] != rows[-1][:8]


@pytest.mark.parametrize("text", ["±;time\n1;0\n", "time;Öl;µm;€\n0;1;2;3\n", "°C;time\n1;0\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_does_not_depend_on_how_the_text_looks(read, text, encoding):
    assert set(read(text.encode(encoding))) == set(text.partition("\n")[0].split(";"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    table = read("time;Öl [°C];x (µm)\n0;1;2\n".encode(encoding))
    assert table.units == {"Öl": "°C", "x": "µm"}


def test_units_are_split_off_but_names_from_fmus_stay_whole(read):
    table = read('time,F [kN],x[1],"a[1,2]",der(s),body.der(m),p (inlet),y[m],v / km/h\n0,1,2,3,4,5,6,7,8\n')
    assert table.names == ["F", "x[1]", "a[1,2]", "der(s)", "body.der(m)", "p (inlet)", "y[m]", "v"]
    assert table.units == {"F": "kN", "y[m]": "m", "v": "km/h"}


def test_unit_row_and_a_temperature_named_like_time(read):
    table = read("T,t,gain\ndegC,min,1\n20,0,1\n21,2,1\n")
    assert (table.time.tolist(), table.units) == ([0, 120], {"T": "degC", "gain": "1"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\ntime,F\n0,1\n\n1,\n2,3\n", "row 5, column 'F': the cell is empty"),
        ("time,F\n0,1\n1,NaN\n2,3\n", "row 3, column 'F': the cell holds nan"),
        ("time,F\n0,1\n1,#DIV/0!\n2,3\n", "row 3, column 'F': '#DIV/0!' is not a number"),
        ("time,F\n0,1\n,2\n2,3\n", "row 3, column 'time': the cell is empty"),
        ("time,F\n0,1\n1,2\n#N/A,3\n", "row 4, column 'time'"),
        ("time,F\n#DIV/0!,1\n1,2\n2,3\n", "row 2, column 'time'"),
        ("time,F\n0,1\n2,2\n1,3\n", "row 4, column 'time': time runs backwards"),
        ("time,F\n0,1\n1,2\ntime,F\n0,1\n", "row 4"),
        ("time,F\n0,1\n0,5,2,5\n", "row 3, has more cells.*decimal commas"),
        ("time;F\n0;1,250\n1;2,500\n", "row 2.*decimal mark or a thousands separator"),
        ("time;F\n0;1,5\n1;2.5\n2;3,5\n", "row 3, column 'F': '2.5' is not a number with a decimal comma"),
        ("time,F,F\n0,1,2\n", "two different columns named 'F'"),
        ("time [kg],F\n0,1\n", "no unit of time"),
        ("time,F\n01/02/2024 10:00:00,1\n02/02/2024 10:00:00,1\n", "row 3.*its day or its month first"),
        ("time,F\n10:00:00,1\n10:00:01,1\n10:0o:02,1\n", "row 4.*'10:0o:02' is not a time"),
        ("time,F\nnoon,1\n", "'noon' is not a time"),
        ("time,F\n12:30,1\n12:31,1\n", "'12:30' is not a time"),
        ("time,F\n45365.5,1\n45365.5000115741,1\n", "date in days"),
        ("X_Value\tF\n\t1\n\t2\n", "a time in each row"),
        ("Timestamp,F\n45365.5,1\n", "date in days"),
        ("time,F\n0,1\n1,2\nO2,3\n", "row 4.*'O2' is not a number"),
        ("time,F\nO.0,1\n1,2\n2,3\n", "row 2.*'O.0' is not a number"),
        ("time,F\n#N/A,#N/A\n1,2\n2,3\n", "row 2"),
        ("Time 1 [s],F,Time 2 [s],u\n0,1,0,1\n0.5,2,0.1,2\n", "second time column, 'Time 2'"),
        ('time,F\n0,1\n1,"2\n2,3\n', "row 3"),
        ("time since start,F\n0,1\n1,2\n", "no time column"),
        ("0,1\n1,2\n", "no time column"),
        ("sample,F\n0,1\n", "no time column"),
        ("", "no time column"),
        ("time,F\n", "no rows"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_thousands_point_is_told_by_the_other_columns(read):
    assert read("time;F\n0,5;1.250\n1;2.500\n")["F"].tolist() == [1250, 2500]
    assert read("time;F\n0.5;1.250\n1;2.500\n")["F"].tolist() == [1.25, 2.5]


def test_gaps_can_be_kept_or_left_in_unused_columns(read):
    content = "time,F,spare\n0,1,\n1,2,5\n"
    assert read(content, needed=["f"]).names == ["F"]
    np.testing.assert_array_equal(read(content, keep_gaps=True)["spare"], [np.nan, 5])


def test_parquet_from_another_tool(tmp_path):
    stamps = [datetime(2024, 1, 1) + timedelta(seconds=each) for each in TIME]
    pl.DataFrame({"F [kN]": pl.Series(FORCE, dtype=pl.Float32), "Time": stamps}).write_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert (table.time.tolist(), table["F"].tolist(), table.units) == (TIME, FORCE, {"F": "kN"})
    (tmp_path / "b.parquet").write_text("time,F")
    with pytest.raises(InputError, match="not a readable Parquet"):
        read_table(tmp_path / "b.parquet")


def test_data_frames_and_mappings_are_tables_too():
    table = read_table({"F [kN]": FORCE, "t [ms]": [0, 500, 1250]})
    assert (repr(table), table.units, "F" in table) == ("<Table: 3 rows from 0 to 1.25 s; F>", {"F": "kN"}, True)
    again = read_table(pl.DataFrame(dict(table)))
    assert (again.time.tolist(), again["F"].tolist()) == (TIME, FORCE)
    with pytest.raises(InputError, match="equal columns"):
        read_table({"time": [0, 1], "F": [1]})


def test_matching_columns_to_variables(read):
    table = read("time,f,F,Speed,y[m],z[m],Load [N]\n0,1,2,3,4,5,6\n")
    names = ["F", "f", "speed", "y", "z[m]", "Load [N]", "absent"]
    expected = {"F": "F", "f": "f", "speed": "Speed", "y": "y[m]", "z[m]": "z[m]", "Load [N]": "Load"}
    assert match_columns(table, names) == expected
    assert select_columns(table, names).units == {"y": "m"}


@pytest.mark.parametrize(("columns", "names"), [(["ab", "AB"], ["Ab"]), (["ab"], ["Ab", "AB"])])
def test_ambiguous_matches_are_refused(columns, names):
    with pytest.raises(InputError, match="could"):
        match_columns(Table(np.zeros(1), dict.fromkeys(columns, np.zeros(1))), names)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=12),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("|", ".")]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Prüfstand 3"], ["Start time: 10:00", ""]]),
    units=st.booleans(),
    empty=st.integers(0, 12),
)
def test_any_mix_of_habits_reads_the_same(tmp_path_factory, values, style, newline, encoding, title, units, empty):
    separator, mark = style
    rows = [f"{index / 4}{separator}{value!r}".replace(".", mark) for index, value in enumerate(values)]
    rows.insert(empty, "")
    header = [f"Time{separator}T", f"s{separator}°C"] if units else [f"t [s]{separator}T [°C]"]
    path = tmp_path_factory.mktemp("habits") / "log.csv"
    path.write_bytes(newline.join(title + header + rows).encode(encoding))
    table = read_table(path)
    assert (table["T"].tolist(), table.units, table.time[-1]) == (values, {"T": "°C"}, (len(values) - 1) / 4)


@given(st.text(alphabet='0123456789.,;:"\n\r\t -#e[]sF', max_size=40))
def test_garbage_gives_a_table_or_a_message(tmp_path_factory, body):
    path = tmp_path_factory.mktemp("garbage") / "log.csv"
    path.write_text(f"time,F\n{body}")
    try:
        table = read_table(path)
    except InputError as error:
        assert "log.csv" in str(error)
    else:
        assert np.all(np.diff(table.time) >= 0)
