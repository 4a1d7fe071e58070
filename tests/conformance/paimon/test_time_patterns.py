"""Seeded patterns and texts: the partitions that expire are Java's, at every cutoff."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from paimon import disk
from paimon.matrix import matrix
from paimon.test_expire_partitions import partitioned
from paimon.trial import call, like_java, said

DATES = [
    *["yyyy-MM-dd", "uuuuMMdd", "y/M/d", "yyMMdd", "dd MMMM yyyy", "yyyy-LLL-dd", "yyyy-DDD", "uDDD", "g", "yyyy-MM"],
    *["YYYY-ww-e", "YYYYwwee", "YY-w-EEE", "YYYY-MM-dd", "yyyy-MM-W-c", "G yyyy-MMMMM-d", "yyyy-ppM-ppd", "yyyyy-M-d"],
    *["[yyyyMMdd][yyyy-MM-dd]", "yyyy-MM[-dd]", "[yyyy-DDD'd'][yyyy-MM-dd]"],
]
CHECKS = ["", "", "", " EEE", " QQQ", " q", " 'w'ww", " W", " YYYY", " D", " GGGG", " eeee", " ''uuuu''", " g"]
TIMES = [
    *["", " HH", "'T'HH:mm:ss", "HHmmssSSS", " H:m:s.n", " kk:mm", " hh:mm a", " K a", " hh", " a", " HH a", " HH ss"],
    *["[ HH[:mm[:ss]]]", "[ HH:mm][ HH]", "['T'HH", " A", " N", " A.SSSSSS", " HH KK", " mm", " ppH"],
]
OFFSETS = ["", "", "X", "XX", "XXX", "XXXX", "XXXXX", "x", "xxx", "xxxxx", "Z", "ZZZZ", "ZZZZZ", " O", "[XXX]", " VV"]
ZONES = ["Z", "+08:00", "-03:30", "+05:45:10", "+00:30", "+08:00[Asia/Shanghai]", "Z[UTC]", "+08:00[GMT+08:00]"]
FIRST = datetime(2020, 12, 24, tzinfo=UTC)
DAYS = 16


def mistyped(draw, text):
    at = draw.randrange(len(text))
    digit = draw.choice("0123456789")
    put = draw.choice([digit, digit, digit, "", text[at] + digit, draw.choice("+-: Z") + text[at]])
    return draw.choice([text[:at] + put + text[at + 1 :]] * 5 + [text[: at + 1], text.replace("00", "24", 1)])


def values(java, draw, pattern):
    """Times around a new year, at which weeks are odd, and near misses of them."""
    hours = [0, 0, *draw.choices([0.5, 2.26, 9.01, 11.99, 12, 13.7, 16.0, 23.001], k=8)]
    moments = [FIRST + timedelta(days=draw.randrange(DAYS), hours=hour) for hour in hours]
    zones = draw.choices(ZONES, k=len(moments))
    times = [f"{moment:%Y-%m-%dT%H:%M:%S.%f}{zone}" for moment, zone in zip(moments, zones, strict=True)]
    printed = java.ask("print_times", pattern=pattern, times=times)
    return sorted({*printed, *(mistyped(draw, text) for text in printed * 4)} - {" "})


@pytest.mark.parametrize("seed", matrix(range(30), 0))
def test_seeded_patterns_expire_what_java_expires(java, tmp_path, seed):
    draw, expired = random.Random(seed), 0
    for number in range(6):
        pattern = "".join(map(draw.choice, (DATES, CHECKS, TIMES, OFFSETS)))
        table = partitioned(java, tmp_path / str(number) / "warehouse", {"dt": "STRING"}, values(java, draw, pattern))
        for days in (draw.randrange(DAYS), 400):
            # Each reads its own clock, a moment apart, so no time lies shortly after 14:05.
            cutoff = (FIRST + timedelta(days=days, hours=14, minutes=5)).timestamp()
            age = f"{int(time.time() - cutoff)} s"
            arguments = {"expiration_time": age, "timestamp_formatter": pattern, "max_expires": 1000}
            ours = call(table, "expire_partitions", "--dry-run", **arguments).rows
            assert ours == table.call("expire_partitions", **arguments), pattern
            expired += ours != [["No expired partitions."]]
    assert expired


@pytest.mark.parametrize("pattern", [{}, {"timestamp_pattern": "$month"}])
def test_a_month_alone_expires_nothing_as_in_java_and_the_call_says_why(java, warehouse, pattern):
    table = partitioned(java, warehouse, {"month": "STRING"}, ["2024-01", "2024-02", "2999-01"])
    untouched, arguments = disk.sizes(table), {"expiration_time": "1 d", "timestamp_formatter": "yyyy-MM", **pattern}
    assert "must give a day" in said(like_java(table, "expire_partitions", **arguments).outcome)
    assert disk.sizes(table) == untouched
    by_last_day = {"timestamp_formatter": "yyyy-MM-dd", "timestamp_pattern": "$month-31"}
    like_java(table, "expire_partitions", expiration_time="1 d", **by_last_day)
    assert table.ids() == [2]


def test_zone_ids_are_read_where_java_expects_a_name(java, warehouse):
    zones = ["UTC", "GMT", "Europe/Berlin", "+08:00", "Z", "Nowhere/Town", "utc"]
    table = partitioned(java, warehouse, {"dt": "STRING"}, [f"2024-01-01 10 {zone}" for zone in zones])
    like_java(table, "expire_partitions", expiration_time="1 d", timestamp_formatter="yyyy-MM-dd HH z")
    assert table.ids() == [5, 6]
