"""Files laid out as national providers and makers of sensors lay them out. All values are invented."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hazemap.errors import InputError
from hazemap.pollutants import NO2, PM10, POLLUTANTS, SO2
from hazemap_pipelines.stations.purpleair import corrected_atm

AWKWARD = Path(__file__).parents[1] / "awkward"
MEANS = [21.5, 31.5, 41.5]
# µg/m³ in a ppb at 25 °C, as EPA and WHO tabulate them
PPB = {"no2": 1.88, "o3": 1.96, "so2": 2.62, "co": 1.145}
UK_HEADING = "PM2.5 particulate matter (Hourly measured)"


def values(data):
    return data.daily.iloc[:, 4].tolist()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("gios_native.csv", {}, [*MEANS, 121.5, 131.5, 141.5]),
        (
            "gios_with_row_numbers.csv",
            {"layout": "wide", "columns": {"time": "Wskaźnik"}},
            [*MEANS, 121.5, 131.5, 141.5],
        ),
        ("geodair.csv", {}, MEANS),
        ("SPO-XX0001A_06001_100.parquet", {"zone": "Europe/Athens"}, MEANS),
        ("SPO-XX0001A_06001_100.parquet", {"zone": "Europe/Athens", "where": {"Pollutant": 6001}}, MEANS),
        ("sensor_community_utc.csv", {"zone": "Asia/Shanghai"}, MEANS),
        ("hour_ending_full_stamps.csv", {}, MEANS),
        ("ukair_status_columns.csv", {"columns": {"pm25": UK_HEADING}}, MEANS),
        ("ukair_long_heading.csv", {}, MEANS),
        ("sinca_daily.csv", {}, MEANS),
        ("sinca_daily.csv", {"columns": {"pm25": "Registros validados"}}, MEANS[:2]),
        ("seoul_daily_cp949.csv", {}, [21, 31, 41, 121, 131, 141]),
        ("taiwan_hours_across_big5.csv", {}, [21.5] * 365),
        ("taiwan_traditional_headings.csv", {}, MEANS),
        ("spaced_header_tabbed_rows.txt", {"zone": "Asia/Shanghai"}, [21.5] * 60),
    ],
)
def test_awkward_files(read, name, settings, expected):
    data = read(AWKWARD / name, **settings)
    assert values(data) == expected
    assert data.daily["date"].min() == pd.Timestamp("2022-01-01" if len(expected) > 6 else "2022-03-13")
    assert set(data.daily["low_cost"]) == {name.startswith("sensor_community")}


def test_names_and_places_in_other_scripts(read):
    assert read(AWKWARD / "seoul_daily_cp949.csv").daily["station"].unique().tolist() == ["가나구", "다라구"]
    assert read(AWKWARD / "taiwan_traditional_headings.csv").daily.loc[0, ["station", "lon", "lat"]].tolist() == [
        "甲乙",
        121.1,
        24.5,
    ]


def hours(form, first="2022-07-13 00:00"):
    """24 stamps, each with a value. Their mean is 21.5, and that of the last 8 is 29.5."""
    return zip(pd.date_range(first, periods=24, freq="h").strftime(form), range(10, 34), strict=True)


def ending(form):
    return [(form.format(hour), hour + 9) for hour in range(1, 25)]


def eea_csv(name):
    label = POLLUTANTS[name].label
    ends = [stamp for stamp, _ in hours("%F %T +01:00", "2022-07-13 00:00")]
    return [
        "Countrycode,AirQualityStationEoICode,SamplingPoint,AirPollutant,Concentration,UnitOfMeasurement,DatetimeBegin,DatetimeEnd,Validity",
        *(
            f"XX,A,SPO_1,{label},{value},{'mg' if name == 'co' else 'µg'}/m3,{start},{end},1"
            for (start, value), end in zip(hours("%F %T +01:00", "2022-07-12 23:00"), ends, strict=True)
        ),
        f"XX,A,SPO_2,{label},50,µg/m3,2022-07-13 05:00:00 +01:00,2022-07-13 06:00:00 +01:00,-1",
    ]


def eea_points(name):
    code = {"pm25": 6001, "pm10": 5, "no2": 8, "o3": 7, "so2": 1, "co": 10}[name]
    stamps = zip(hours("%F %T", "2022-07-12 23:00"), hours("%F %T"), strict=True)
    unit = "mg.m-3" if name == "co" else "ug.m-3"
    rows = [(start, end, value) for (start, value), (end, _) in stamps]
    return [
        "Samplingpoint,Pollutant,Start,End,Value,Unit,AggType,Validity",
        *(f"A,{each},{a},{b},{v + (each != code)},{unit},hour,1" for each in (code, 38) for a, b, v in rows),
    ]


def uk_air(name):
    heading = {
        "pm25": "PM<sub>2.5</sub> particulate matter (Hourly measured)",
        "pm10": "PM<sub>10</sub> particulate matter (Hourly measured)",
        "no2": "Nitrogen dioxide",
        "o3": "Ozone",
        "so2": "Sulphur dioxide",
        "co": "Carbon monoxide",
    }[name]
    unit = "mgm-3" if name == "co" else "ugm-3"
    return [
        *("Data supplied by UK-AIR on 1/1/2023", "All Data GMT hour ending ", ",,A,,,,,"),
        f'Date,time,"Nitrogen oxides as nitrogen dioxide",status,unit,"{heading}",status,unit',
        " ",
        *(f"{stamp},99,R,ugm-3,{value},R,{unit}" for stamp, value in hours("%d-%m-%Y,%H:%M")),
    ]


def gios(name):
    unit = "mg/m3" if name == "co" else "ug/m3"
    head = [
        "Nr;1;2",
        "Kod stacji;A;B",
        f"Wskaźnik;{POLLUTANTS[name].label};NOx",
        "Czas uśredniania;1g;1g",
        f"Jednostka;{unit};ug/m3",
    ]
    return [*head, *(f"{stamp};{value},0;7" for stamp, value in hours("%F %T"))]


def air_korea(name):
    scale = 1000 if name in ("no2", "o3", "so2") else 1
    return [
        f"지역,측정소코드,측정소명,측정일시,{name.upper()}",
        *(f"서울,A,중구,{s},{v / scale}" for s, v in ending("20220713{:02}")),
    ]


def seoul(name):
    heading = {
        "pm25": "초미세먼지(㎍/㎥)",
        "pm10": "미세먼지 1시간(㎍/㎥)",
        "no2": "이산화질소농도(ppm)",
        "o3": "오존(ppm)",
        "so2": "아황산가스농도(ppm)",
        "co": "일산화탄소농도(ppm)",
    }[name]
    scale = 1000 if name in ("no2", "o3", "so2") else 1
    rows = (f"{s},A,99,{v / scale}" for s, v in hours("%Y%m%d%H%M", "2022-07-13 01:00"))
    return [f"측정일시,측정소명,미세먼지 24시간(㎍/㎥),{heading}", *rows]


def moenv(name):
    unit = "ppm" if name == "co" else "ppb" if name in PPB else "μg/m3"
    return [
        "siteid,sitename,itemengname,itemunit,monitordate," + ",".join(f"monitorvalue{hour:02}" for hour in range(24)),
        f"1,A,{POLLUTANTS[name].label},{unit},2022-07-13," + ",".join(map(str, range(10, 34))),
        "1,A,RH,%,2022-07-13" + ",x" * 24,
    ]


def moenv_yearly(name):
    return [
        "測站,日期,測項," + ",".join(f"{hour:02}" for hour in range(24)),
        f"A,2022/07/13 00:00:00,{POLLUTANTS[name].label}," + ",".join(map(str, range(10, 34))),
    ]


def pcd(name):
    return [
        f"ปี/เดือน/วัน,ชั่วโมง,{POLLUTANTS[name].label}",
        *(f"{stamp},{value}" for stamp, value in ending("220713,{}00")),
    ]


def sinca(name):
    rows = [f"{s};{';' * (v % 3)}{v}{';' * (3 - v % 3)}" for s, v in hours("%y%m%d;%H%M", "2022-07-13 01:00")]
    return ["FECHA (YYMMDD);HORA (HHMM);Registros validados;Registros preliminares;Registros no validados;", *rows]


BY_MASS = {eea_csv: "Europe/Paris", eea_points: "Europe/Paris", uk_air: "Europe/London", gios: "Europe/Warsaw"}
BY_VOLUME = {
    air_korea: "Asia/Seoul",
    seoul: "Asia/Seoul",
    moenv: "Asia/Taipei",
    moenv_yearly: "Asia/Taipei",
    pcd: "Asia/Bangkok",
    sinca: "America/Santiago",
}


@pytest.mark.parametrize("layout", [*BY_MASS, *BY_VOLUME])
def test_a_summer_day_of_each_pollutant(read, write, layout):
    for name, pollutant in POLLUTANTS.items():
        settings = {"pollutant": pollutant, "zone": (BY_MASS | BY_VOLUME)[layout]}
        path = write(layout(name), f"{name}/A.csv")
        if layout is sinca:  # whose files name no pollutant
            settings |= {"unit": {"so2": "ppb"}}
            path = write(layout(name), f"{pollutant.label}.csv")
        daily = read(path, **settings).daily
        expected = (29.5 if name == "o3" else 21.5) * (PPB.get(name, 1) if layout in BY_VOLUME else 1)
        assert daily[name].tolist() == [pytest.approx(expected, rel=0.003)]
        assert (str(daily["date"][0].date()), daily["hours"][0]) == ("2022-07-13", 24)
        assert daily["station"][0] == "A" or layout is sinca


def test_a_unit_that_varies_must_be_set(read, write):
    with pytest.raises(InputError, match="in several units"):
        read(write(sinca("so2"), "SO2.csv"), pollutant=SO2)


def test_uk_sites_side_by_side(read, write):
    head = ["Site Name,,North,,South,", "Latitude,,57.1,,55.9,", "Longitude,,-2.1,,-3.2,"]
    head += [f"End Date,End Time,{UK_HEADING},Status/units,{UK_HEADING},Status/units"]
    rows = [
        f"{s},{v},V ugm-3 (FIDAS),{v + 100},{'S' if v in (10, 33) else 'P'} ugm-3"
        for s, v in ending("01/02/2022,{:02}:00:00")
    ]
    data = read(write("\n".join([*head, *rows, "End"]).encode()))
    assert data.daily[["station", "lon", "pm25", "hours"]].to_numpy().tolist() == [
        ["North", -2.1, 21.5, 24],
        ["South", -3.2, 121.5, 22],
    ]
    assert (data.daily["date"] == "2022-02-01").all()
    assert not data.failures


def test_daily_means_keep_their_dates(read, write):
    thai = write(["Date,02T,05T", "2022-03-13,21,N/A", "2022-03-14,31,32", "หมายเหตุ,,"], "PM2.5(2022).csv")
    polish = write(
        ["Kod stacji,A", "Wskaźnik,PM2.5", "2022-03-13 00:00:00,21", "2022-03-14 00:00:00,31"], "p.csv", "cp1250"
    )
    rows = [f"A,6001,2022-03-{day - 1} 23:00,2022-03-{day} 23:00,{value}" for day, value in ((13, 21), (14, 31))]
    for path in (thai, polish, write(["Samplingpoint,Pollutant,Start,End,Value", *rows])):
        daily = read(path).daily[:2]
        assert (daily["date"].dt.day.tolist(), daily["pm25"].tolist()) == ([13, 14], [21, 31])


def test_providers_lists_of_sites(read, write):
    for name, lines in {
        "SPO-XX0001A_06001_100.parquet": [
            "Air Quality Station EoI Code,Sampling Point Id,Longitude,Latitude",
            "XX0001A,SPO-XX0001A_06001_100,21,52",
        ],
        "gios_native.csv": ["Nr,Kod stacji,Nazwa stacji,WGS84 φ N,WGS84 λ E", "1,XxAlfaPolna,Alfa,52,21"],
        "taiwan_hours_across_big5.csv": ["sitename,twd97lon,twd97lat,siteid", "甲乙,21,52,7"],
    }.items():
        assert read(AWKWARD / name, sites=[write(lines)]).daily.loc[0, ["lon", "lat"]].tolist() == [21, 52]


def test_what_would_be_lost_or_misread_stops(read, write):
    days = [f"2022-03-1{day},2{day},3{day}" for day in range(3)]
    for lines, settings, message in (
        (["date,A,", *days], {"layout": "wide"}, "row 2.* under no station's name"),
        (["date,PM2.5,B", *days], {"layout": "wide"}, "'PM2.5'.* under no station's name"),
        (
            ["date,A,B", *(f"{row}000".replace(",2", ",4000") for row in days)],
            {"layout": "wide"},
            "6 of the 6 .* impossible",
        ),
        *(
            ([f"date,pm25 ({unit}),x", *days], {}, "is not µg/m³")
            for unit in ("ng/m3", "ng m-3", "ng m⁻³", "ngm-3", "ng·m^-3", "ng/Nm³", "kg m**-3", "g m-3", "nanograms/m3")
        ),
        (["date,pm25,x", ",ng m-3,", *days], {}, "'pm25' is not µg/m³"),
        (["date,A,B (ng m-3)", *days], {"layout": "wide"}, r"'B \(ng m-3\)' is not µg/m³"),
        *(
            (["date,pm25,unit", f"2022-03-13,35,{unit}"], {}, "is not µg/m³")
            for unit in ("g/m3", "pg/m3", "ug/m2", "(ppb)")
        ),
        (["date,pollutant,value", "2022-03-13,F25,35"], {}, "Their parameters are: F25"),
        (["date,pm25", "2022-03-13,35", "é"], {"encoding": "ascii"}, "not text in 'ascii'"),
        (["date,pm25", "2022-03-13,35"], {"encoding": "ansi-8"}, "not text in 'ansi-8'. Name another"),
    ):
        with pytest.raises(InputError, match=message):
            read(write(lines), **settings)


@pytest.mark.parametrize("heading", ["pm25 (µg m-3)", "pm25 (µ g/m3)", "pm25 (?g/m3)", "pm25 [Reading M3]"])
def test_micrograms_are_not_taken_for_another_mass(read, write, heading):
    assert read(write([f"date,{heading}", "2022-03-13,35"])).daily["pm25"].tolist() == [35]


def test_a_list_of_sites_is_dated_by_a_name_without_leading_zeros(read, write):
    sites = [write(["id,lon,lat", f"A,{lon},39"], f"sites-2022.3.{day}.csv") for day, lon in ((1, 116), (14, 117))]
    path = write(["station,date,pm25", "A,2022-03-13,35", "A,2022-03-14,36"])
    assert read(path, sites=sites).daily["lon"].tolist() == [116, 117]


def test_what_headings_say_is_used(read, write):
    heading = "Fine dust in the outdoor air as measured on the roof of the town hall"
    path = write([f"Day (DD/MM/YYYY),{heading}", "01/02/2022,21", "02/02/2022,31"])
    with pytest.raises(InputError, match=heading):
        read(path)
    daily = read(path, columns={"pm25": heading, "time": "Day"}).daily
    assert daily["date"].dt.month.tolist() == [2, 2]
    path = write(["date,no2,unit,status,date,pm25,unit,status", "2022-03-13,5,ppb,invalid,2022-03-13,21,µg/m³,ok"])
    assert values(read(path)) == [21]
    assert values(read(path, pollutant=NO2)) == []


def test_an_encoding_can_be_named(read, write):
    path, sites = (
        write(["station,date,pm25", "Łódź,2022-03-13,21"], encoding="cp1250"),
        write(["station,lon,lat", "Łódź,19,51"], "s.csv", "cp1250"),
    )
    assert read(path, sites=[sites], encoding="cp1250").daily.loc[0, ["station", "lon"]].tolist() == ["Łódź", 19]


def test_epas_correction_at_points_worked_by_hand():
    x = np.array([10.0, 40, 100, 235, 400])
    # At 40: 0.655 x 40 + 1.44. At 235: half of 186.15 and half of 213.935.
    assert corrected_atm(x, np.full(5, 50)) == pytest.approx([6.68, 27.64, 80.04, 200.0425, 420.406], abs=1e-3)


def test_purpleair_hours_are_corrected_or_rejected(read, write):
    lines = ["UTCDateTime,mac_address,current_humidity,pm2_5_cf_1,pm2_5_atm,pm10_0_atm,pm2_5_atm_b,pm10_0_atm_b"]
    for stamp in pd.date_range("2022-03-13 08:00", periods=720, freq="2min"):
        a, b = (60, 10) if stamp.hour == 9 else (stamp.hour % 2 * 2 + 8, stamp.hour % 2 * 2 + 10)
        if not (stamp.hour == 10 and stamp.minute < 8):  # 26 of 30
            lines.append(f"{stamp:%Y/%m/%dT%T}z,8:3a,50,99,{a},{a},{b},{b}")
    data = read(write(lines), zone="UTC-8")
    assert data.daily[["station", "pm25", "hours", "low_cost"]].to_numpy().tolist() == [["8:3a", 6.68, 22, True]]
    assert data.report.counts["flagged"] == 2
    assert values(read(write(lines), zone="UTC-8", pollutant=PM10)) == [10]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("humidity,pm2.5_atm_a,pm2.5_atm_b", "50,9,11", 6.68),
        ("humidity,pm2.5_cf_1", "50,10", 6.65),
        ("humidity,pm2.5_atm,pm2.5_epa", "50,10,7", 7),
        ("sensor_index,pm2.5", "12,7", 7),
    ],
)
def test_purpleair_downloads(read, write, headings, cells, expected):
    path = write(
        [f"time_stamp,{headings}", *(f"{s},{cells}" for s, _ in hours("%FT%T-07:00"))],
        "12 2022-07-13 2022-07-14 60-Minute Average.csv",
    )
    assert read(path, screen=False).daily[["station", "pm25", "low_cost"]].to_numpy().tolist() == [
        ["12", expected, True]
    ]


def test_purpleair_sensors_in_one_table_stay_apart(read, write):
    rows = (f"{stamp},{unit},50,{value}" for stamp, _ in hours("%F %T") for unit, value in (("A", 10), ("B", 100)))
    path = write(["created_at,label,humidity,pm2.5_atm", *rows])
    with pytest.raises(InputError, match="tells its sensors apart"):
        read(path)
    assert values(read(path, columns={"station": "label"}, screen=False)) == [6.68, 80.04]


def test_openaqs_sensors_are_low_cost_unless_declared(read, write):
    lines = ["location_id,parameter,value,datetimeUtc,datetimeLocal,isMonitor,provider"]
    kinds = {1: "pm25,,EEA", 2: "pm25,false,Other", 3: "pm25,,AirGradient", 4: "pm25,,Other", "4": "um003,,Other"}
    for station, kind in kinds.items():
        parameter, rest = kind.split(",", 1)
        lines += [f"{station},{parameter},{v},{s}Z,{s}+00:00,{rest}" for s, v in hours("%FT%T", "2022-07-13 01:00")]
    assert read(write(lines)).daily["low_cost"].tolist() == [False, True, True, True]
    assert read(write(lines, "low-cost/locationid=1/a.csv")).daily["low_cost"].all()
    assert not read(write(lines), grade="reference").daily["low_cost"].any()
