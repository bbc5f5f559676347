"""Files that exceed the limits, and randomly mutated valid files."""

import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import zipfile
from dataclasses import replace

import databento_dbn as dbn
import numpy as np
import py7zr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pulsecheck_core as pc
from pulsecheck_core.formats import limits, parquet
from pulsecheck_core.formats.tables.writer import build_plain_table, serialise_csv
from tests.formats.samples import (
    BOOK,
    MESSAGES,
    STEM,
    TABLE,
    create_abides_log,
    create_expected_tape,
    encode_dbn,
    parse_mbo_records,
    write_file,
    write_pair,
)
from tests.formats.test_databento import AUCTION, MBP_ROWS, OPENING, create_mbp_records, transcode_to_csv
from tests.formats.test_rebuilding import EVENTS, ORDER_LOG, TARDIS
from tests.formats.test_table import create_frame

LIMITED_READ_SCRIPT = """
import resource, sys, pulsecheck_core as pc
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        print(pc.read(path))
    except pc.InputError as error:
        print(error)
"""


def read_with_resource_limits(*paths):
    command = [sys.executable, "-c", LIMITED_READ_SCRIPT, *paths]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
def test_input_over_limit_is_rejected_within_memory_and_cpu_limits(tmp_path):
    zeros = b"0" * 2**24
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{STEM}_message_1.csv", zeros * 5)
    with pq.ParquetWriter(tmp_path / "long.parquet", pa.schema({"time": pa.null()})) as writer:
        writer.write_table(pa.table({"time": pa.nulls(limits.MAX_ROWS + 1)}))
    wide = ",".join(f"{name}{n}" for n in range(1, 1002) for name in ("bid", "bidsize", "ask", "asksize"))
    causes = {
        tmp_path / "bomb.zip": "expands to more than 500 times its size",
        write_file(tmp_path / "bomb.csv.gz", gzip.compress(zeros) * 1000): "expands to more than 500 times its size",
        write_file(
            tmp_path / "bomb.dbn.zst", pa.compress(zeros, "zstd", True) * 9000
        ): "expands to more than 500 times",
        tmp_path / "long.parquet": "more than 100,000,000 rows",
        write_file(tmp_path / "line.csv", zeros): "a line of more than 1 MiB",
        write_file(
            tmp_path / "late.csv", (TABLE * 9).encode() + zeros + b"\n" + TABLE.encode()
        ): "a line of more than 1 MiB",
        write_file(tmp_path / "wide.csv", f"time,{wide}\n"): "1,001 levels, and the limit is 1,000",
        write_pair(tmp_path, depth=999_999): "999,999 levels, and the limit is 1,000",
    }
    for output, cause in zip(read_with_resource_limits(*causes), causes.values(), strict=True):
        assert cause in output


@pytest.mark.slow
def test_text_over_row_limit_is_rejected_before_parsing(tmp_path):
    digits = np.random.default_rng(0).integers(1, 8, 1000)
    block = gzip.compress("".join(f"1,{digit},1,1,1,1\n" for digit in digits).encode() * 1000)
    (output,) = read_with_resource_limits(write_file(tmp_path / f"{STEM}_message_1.csv.gz", block * 101))
    assert "more than 100,000,000 rows" in output


def test_book_over_price_limit_is_rejected(tmp_path, get_inspect_error):
    records = parse_mbo_records("\n".join(f"0 A B {n} {n} 1" for n in range(1, limits.MAX_RESTING_PRICES + 2)))
    assert "more than 100,000 prices" in get_inspect_error(write_file(tmp_path / "feed.dbn", encode_dbn(records)))


def create_archive(kind):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED)
        if kind == "zip"
        else py7zr.SevenZipFile(buffer, "w") as archive
    ):
        for name, text in ((f"{STEM}_message_2.csv", MESSAGES), (f"{STEM}_orderbook_2.csv", BOOK)):
            archive.writestr(*((zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED) if kind == "zip" else (text, name)))
    return buffer.getvalue()


ORDERS = OPENING + "1 M A 3 102 9\n2 T B 0 101 2\n2 F A 2 101 2\n2 C A 2 101 2\n" + AUCTION
VALID_FILES = {
    f"{STEM}_message_2.csv": lambda: MESSAGES.encode(),
    f"{STEM}_orderbook_2.csv": lambda: BOOK.encode(),
    "table.csv": lambda: TABLE.encode(),
    "epoch.csv": lambda: TABLE.replace("2012-06-21 09:30:0", "134028540").encode(),
    "us_dates.csv": lambda: TABLE.replace("2012-06-21", "6/21/12").replace("cancel", "modify").encode(),
    "events.csv": lambda: EVENTS.encode(),
    "orders.csv": lambda: ORDER_LOG.encode(),
    "levels.csv": lambda: TARDIS.encode(),
    "quotes.csv": lambda: b"date,time,bid,ask,ex,note\n" + b"20120621,0D09:30:00,1,1.5,N,a\n" * 3,
    "plain.csv": lambda: bytes(serialise_csv(build_plain_table(create_expected_tape()))),
    "table.csv.xz": lambda: lzma.compress(TABLE.encode()),
    "table.csv.gz": lambda: gzip.compress(TABLE.encode(), mtime=0),
    "table.parquet": lambda: create_frame().to_parquet(compression=None),
    "tape.parquet": lambda: bytes(parquet.serialise_tape(create_expected_tape())),
    "day.zip": lambda: create_archive("zip"),
    "day.7z": lambda: create_archive("7z"),
    "mbo.dbn": lambda: encode_dbn(parse_mbo_records(ORDERS)),
    "mbp.dbn": lambda: encode_dbn(create_mbp_records(MBP_ROWS), schema=dbn.Schema.MBP_10),
    "mbo.csv": lambda: transcode_to_csv(encode_dbn(parse_mbo_records(ORDERS)), pretty=True),
    "mbp.csv": lambda: transcode_to_csv(
        encode_dbn(create_mbp_records(MBP_ROWS), schema=dbn.Schema.MBP_10), pretty=False
    ),
    "log.json": lambda: json.dumps(create_abides_log()).encode(),
}
FRAGMENTS = [
    b"",
    b"-",
    b",",
    b";",
    b"\n",
    b'"',
    b".",
    b"e99",
    b"9" * 9,
    b"9" * 19,
    b"\xff" * 8,
    b"\0",
    b"nan",
    b"null",
    b"\xc2\xb2",
]


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset, fragment = rng.randrange(len(data) + 1), rng.choice(FRAGMENTS)
        match rng.randrange(8):
            case 0:
                del data[offset:]
            case 1:
                data[offset:offset] = data[rng.randrange(offset + 1) : offset]
            case 2 | 3:
                data[offset : offset + rng.randrange(8)] = fragment
            case 4 | 5:
                data[offset : offset + len(fragment)] = fragment
            case _:
                data[offset : offset + 1] = rng.randbytes(1)
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trials", [120, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", VALID_FILES)
def test_mutated_file_gives_tape_or_input_error(tmp_path, name, trials):
    write_pair(tmp_path)
    valid = VALID_FILES[name]()
    assert len(pc.read(write_file(tmp_path / name, valid), time_unit="s"))
    rejected_count = 0
    for seed in range(trials):
        (tmp_path / name).unlink()
        path = write_file(tmp_path / name, mutate_bytes(valid, random.Random(seed)))
        try:
            result = pc.inspect(path, time_unit="s")
        except pc.InputError:
            rejected_count += 1
            continue
        assert all(sum(tape.events.values()) == tape.rows for tape in result if tape.events), seed
    assert rejected_count


def test_tape_of_nine_days_is_rejected_by_read_and_shown_by_inspect(tmp_path):
    tape = create_expected_tape()
    time = np.append(tape.time[:-1], tape.time[0] + 9 * 86_400 * 10**9)
    pc.write(replace(tape, time=time), path := tmp_path / "long.parquet")
    with pytest.raises(pc.InputError, match=r"long\.parquet: .* spans 9\.0 days, and the limit is 7\."):
        pc.read(path)
    assert pc.inspect(path)[0].rows == len(tape)
