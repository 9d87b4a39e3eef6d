import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hazemap.errors import InputError
from hazemap_pipelines.tables import containers, read_matched_table, read_points
from hazemap_pipelines.tables.dates import AmbiguousDateError, parse_stamps
from tests.packing import zipped

CLEAN = "station,date,lon,lat,pm25,aod\n007,2021-03-13,116.25,39.5,1234.5,0.125\nMérida,2021-03-02,-89.625,21,8,\n"
EXPECTED = pd.DataFrame(
    {
        "station": ["007", "Mérida"],
        "date": pd.to_datetime(["2021-03-13", "2021-03-02"]).as_unit("ns"),
        "lon": [116.25, -89.625],
        "lat": [39.5, 21],
        "pm25": [1234.5, 8],
        "aod": [0.125, None],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def tarred(name, content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        item = tarfile.TarInfo(name)
        item.size = len(content)
        archive.addfile(item, io.BytesIO(content))
    return buffer.getvalue()


def workbook():
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["Exported in March"]}).to_excel(book, sheet_name="Read me")
        EXPECTED.to_excel(book, startrow=2, startcol=1, index=False)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last line break": CLEAN.strip().encode(),
    "latin-1": CLEAN.encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": SEMICOLONS.encode(),
    "thousands points": ("sep=;\n" + SEMICOLONS.replace("1234", "1.234")).encode(),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "title and empty rows": ("Monitors, 2021\n\n" + CLEAN.replace("\nM", "\n,,,,,\n\nM") + ",,,,,\n").encode(),
    "units and totals": (CLEAN.replace("aod\n", "aod\n,,deg,deg,ug/m3,-\n") + "Total,,,,1242.5,\n").encode(),
    "other names": CLEAN.replace("station,date,lon,lat,pm25", "Site ID, DATE ,Longitude,LAT,PM2.5 (µg/m³)").encode(),
    "other dates": CLEAN.replace("2021-03-13", "13/03/2021").replace("2021-03-02", "2/3/2021").encode(),
    "typographic": CLEAN.replace("-89", "−89").replace(",8,", ",８ µg/m³,n/a").encode(),
    "spaces around quotes": CLEAN.replace("007,", '"007" , ').encode(),
    "row index": EXPECTED.to_csv().encode(),
    "parquet": EXPECTED.to_parquet(),
    "xlsx": workbook(),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zip": zipped({"README.txt": "Hello", "__MACOSX/._a.csv": "\0", "folder/a.csv": CLEAN}),
    "tar.xz": lzma.compress(tarred("./a.csv", CLEAN.encode())),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(write, form):
    pd.testing.assert_frame_equal(read_matched_table(write(SAVED[form])), EXPECTED)


def test_parquet_types_are_not_taken_at_face_value(write):
    """As a data frame, these dates would fall in 1970, and the station would be 1001.0."""
    columns = {"station": [1001.0, 1002.0], "date": [20210313, 20210302], "aod": [0.125, -9999]}
    found = read_matched_table(write(EXPECTED.assign(**columns).to_parquet()))
    pd.testing.assert_frame_equal(found, EXPECTED.assign(station=["1001", "1002"]))


def test_parquet_with_an_empty_column_and_several_row_groups(write):
    content = EXPECTED.assign(note=None).to_parquet(row_group_size=1)
    pd.testing.assert_frame_equal(read_matched_table(write(content)), EXPECTED)


def test_parquet_with_a_column_of_an_extension_type(write):
    content = EXPECTED.assign(note=pd.array(["{}", None], pd.ArrowDtype(pa.json_()))).to_parquet()
    pd.testing.assert_frame_equal(read_matched_table(write(content)), EXPECTED)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_with_delta_encoded_text(write, encoding):
    content = EXPECTED.to_parquet(use_dictionary=False, column_encoding={"station": encoding})
    pd.testing.assert_frame_equal(read_matched_table(write(content)), EXPECTED)


def test_delta_encoded_text_that_unfolds_past_the_limit_is_refused(write):
    rows, file = (
        pa.table({"lon": [116] * 1000, "lat": [39] * 1000, "note": ["x" * 20_000] * 1000}),
        pa.BufferOutputStream(),
    )
    options = {"compression": "zstd", "use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
    parquet.write_table(pa.concat_tables([rows] * 50), file, **options)
    with pytest.raises(InputError, match="limit"):
        read_points(write(file.getvalue().to_pybytes()))


def test_a_long_text_in_every_row_of_parquet_is_held_once(write):
    """Spelled out in each row, it would take 10 GB."""
    points = pd.DataFrame({"lon": 116, "lat": 39, "note": pd.Categorical.from_codes([0] * 100_000, ["x" * 100_000])})
    assert len(read_points(write(points.to_parquet(compression="zstd")))) == 100_000


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("北京", "gbk"),
        ("万寿西宫", "gbk"),
        ("Álvaro Obregón", "cp1252"),
        ("Zürich", "cp1252"),
        ("Estación", "cp1252"),
        ("Łódź", "utf-8"),
        ("Hà Nội", "utf-8"),
        ("Luë Sâtî-Laçdômö", "utf-8"),
    ],
)
def test_names_survive_their_encoding(write, name, encoding):
    assert read_points(write(["name,lon,lat", f"{name},116,39"], encoding=encoding))["id"].tolist() == [name]


@pytest.mark.parametrize(
    "lines",
    [
        ["lon,lat", """99°7'30"W,19°22′30″S"""],
        ["lon;lat", "-99º 7,5';S 19 22 30"],
        ["经度,纬度", "-99度7分30秒,19.375 S"],
        ["Longitude (W),Latitud Sur,lat (°S)", "99.125,0,19d22m30s"],
    ],
)
def test_degrees_as_surveyors_write_them(write, lines):
    assert read_points(write(lines)).to_numpy().tolist() == [["1", -99.125, -19.375]]


@pytest.mark.parametrize("row", ["19.4N,99.1W", "99°7'O,19", "99°70',19", "486000,2147000", "-99.1E,19"])
def test_doubtful_degrees_are_refused(write, row):
    with pytest.raises(InputError, match=r"row 2.*no longitude"):
        read_points(write(["lon,lat", row]))


def test_inside_may_be_written_as_words(write):
    rows = [f"a,2021-04-13,116,39,50,{inside}" for inside in ("TRUE", "False", "1")]
    assert read_matched_table(write(["station,date,lon,lat,pm25,inside", *rows]))["inside"].tolist() == [1, 0, 1]


def test_points_are_numbered_where_unnamed(write):
    assert read_points(write(["Y,X", "39,116", "40,243"])).to_numpy().tolist() == [["1", 116, 39], ["2", -117, 40]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("pm25", "pm10"), "no column 'pm25'"),
        (CLEAN.replace(",8,", ",,"), "row 3, column 'pm25'"),
        (CLEAN.replace(",8,", ",-999,"), "missing reading"),
        (CLEAN + "B,2021-03-01,1,2,3,4\nB,2021-03-02,1,2,3,cloudy\n", "row 5, column 'aod'"),
        (CLEAN.replace("2021-03-13", "1/2/2021"), "ambiguous"),
        (CLEAN.replace("aod", "PM2_5").replace("pm25", "PM2.5"), "ambiguous. Rename"),
        ('station,date,lon,lat,pm25\nA,2021-03-01,116,39,"1,234"\n', "decimals or thousands"),
        (CLEAN[:-12], "truncated in row 3"),
        (CLEAN + '"B,2021', "quotation"),
        (CLEAN.replace("007", '"007') + '"B",2021-03-01,1,2,3,4\n', "line 4 is unclosed"),
        ("", "empty"),
        ("<html><table><tr><td>station</td></tr></table></html>", "a web page"),
        ("%PDF-1.7\n\0\1", "not CSV, a workbook or Parquet"),
    ],
)
def test_a_bad_table_gets_its_cause(write, content, cause):
    with pytest.raises(InputError, match=cause):
        read_matched_table(write(content.encode()))


@pytest.mark.parametrize("form", ["parquet", "xlsx", "gzip", "bzip2", "zip", "tar.xz"])
def test_a_truncated_file_is_damaged(write, form):
    with pytest.raises(containers.DamagedFileError, match=r"readings\.csv"):
        read_points(write(SAVED[form][: len(SAVED[form]) * 2 // 3]))


def test_member_names_never_reach_the_disk(write, tmp_path):
    path = write(tarred("../outside.csv", CLEAN.encode()), "folder/a.tar")
    assert len(read_matched_table(path)) == 2
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_limits(write, monkeypatch):
    nested = CLEAN.encode()
    for _ in range(containers.MAX_DEPTH + 1):
        nested = gzip.compress(nested)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(far_cell := io.BytesIO())
    with zipfile.ZipFile(far_cell) as parts:
        single_quotes = zipped({name: parts.read(name).replace(b'"', b"'") for name in parts.namelist()})
    with zipfile.ZipFile(bzip2 := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", CLEAN)
    long_texts = pd.DataFrame({"lon": ["1" * 100_000] * 700})
    monkeypatch.setattr(containers, "MAX_MEMBERS", 3)
    for content, cause in (
        (gzip.compress(bytes(1 << 20)) * 20, "expands past 16 MiB"),
        (nested, "layers deep"),
        (zipped({f"{number}.png": "" for number in range(4)}), "more than 3 files"),
        (far_cell.getvalue(), "past the limit"),
        (single_quotes, "past the limit"),
        (bzip2.getvalue(), "cannot be limited"),
        (long_texts.to_parquet(compression="zstd", use_dictionary=False), "bytes, past the limit"),
        (b"," * (2 << 20), "a line past the limit"),
        (b"Park,lon,1\nPark,lon,2\n" * 1000, "more than 1,000 rows begin"),
        (b"1\n" * 10_000 + b"," * 10_000 + b"\n", "past the limit"),
    ):
        with pytest.raises(InputError, match=cause):
            read_points(write(content))


SPELLINGS = (
    *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%Y%m%d%H%M", "%Y年%m月%d日 %H:%M", "%d.%m.%Y %H:%M"),
    *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d-%b-%Y %H:%M", "%B %d, %Y %H:%M", "%Y-%m-%d %H:%M:00.000+0800"),
    *("%Y年%m月%d日%H时%M分", "%Y-%m-%d %H:%M:59"),
)


def moments_in(texts):
    return parse_stamps(texts).minutes.astype("datetime64[m]").tolist()


@given(st.datetimes(datetime(1971, 1, 1), datetime(2069, 1, 1)), st.sampled_from(SPELLINGS))
def test_dates_read_back(moment, spelling):
    moments = [moment.replace(second=0, microsecond=0), datetime(2021, 3, 31)]
    assert moments_in([each.strftime(spelling) for each in moments]) == moments


def test_dates_that_are_numbers_or_empty():
    found = moments_in(["44268.5", "20210313", "2.0210313E+07", "2021-03-12 23:59:59.999", "", "soon"])
    assert found == [datetime(2021, 3, 13, 12), *[datetime(2021, 3, 13)] * 3, None, None]


@pytest.mark.parametrize("texts", [["01/02/2021"], ["13/01/2021", "01/13/2021"], ["21/03/01", "21/03/02"]])
def test_doubtful_dates_are_refused(texts):
    with pytest.raises(AmbiguousDateError, match=texts[0]):
        parse_stamps(texts)


def test_the_real_matched_table(data):
    path = data / "bth_2015/benchmark.csv"
    expected = pd.read_csv(path, parse_dates=["date"])
    pd.testing.assert_frame_equal(read_matched_table(path), expected, check_dtype=False, rtol=1e-12)


def test_fill_values_in_a_matched_table_are_gaps(tmp_path):
    rows = (
        f"a,2021-04-13,116,39,50,{aod}" for aod in ("0.4", "-9999", "-28672", "-3.4028235e38", "9.96921e36", "-0.02")
    )
    (path := tmp_path / "matched.csv").write_text("\n".join(["station,date,lon,lat,pm25,aod", *rows]))
    assert read_matched_table(path)["aod"].fillna(7).tolist() == [0.4, 7, 7, 7, 7, -0.02]


@pytest.mark.parametrize("heading", ["Código", "ID_paciente", "folio", "subject_id", "序号", "elevation"])
def test_points_keep_their_ids_or_are_numbered_with_a_warning(tmp_path, caplog, heading):
    (path := tmp_path / "points.csv").write_text(f"{heading};Latitud;Longitud\n007;-33,4;-70,6\n", "utf-8")
    numbered = heading == "elevation"
    assert read_points(path).values.tolist() == [["1" if numbered else "007", -70.6, -33.4]]
    assert ("numbered from 1. Left out: elevation" in caplog.text) == numbered
