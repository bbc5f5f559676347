"""The `encoding` read option."""

import json

import pytest

import pulsecheck_core as pc
from tests.formats.samples import BOOK, MESSAGES, TABLE, create_abides_log, create_expected_tape, write_file, write_pair
from tests.tapes import assert_same_rows

SYMBOL = "SOCIÉTÉ"
TEXTS = {
    "table.csv": "symbol," + TABLE.replace("\n2", f"\n{SYMBOL},2"),
    "log.json": json.dumps(create_abides_log() | {"symbol": SYMBOL}, ensure_ascii=False),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", TEXTS)
def test_utf_8_with_or_without_byte_order_mark_is_default(tmp_path, name, encoding):
    assert pc.read(write_file(tmp_path / name, TEXTS[name].encode(encoding))).instrument.symbol == SYMBOL


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", TEXTS)
def test_other_encoding_is_rejected_unless_declared(tmp_path, get_inspect_error, name, encoding):
    path = write_file(tmp_path / name, TEXTS[name].encode(encoding))
    assert "set the read option encoding" in get_inspect_error(path)
    tape = pc.read(path, encoding=encoding)
    assert tape.instrument.symbol == SYMBOL
    assert_same_rows(tape, pc.read(write_file(tmp_path / "utf-8" / name, TEXTS[name])))


def test_encoding_applies_to_both_files_of_lobster_pair(tmp_path):
    path = write_pair(tmp_path, MESSAGES.encode("utf-16"), BOOK.encode("utf-16"))
    assert_same_rows(pc.read(path, encoding="utf-16"), create_expected_tape(100))


@pytest.mark.parametrize(
    "data", [TABLE.encode("utf-16")[:-1], b"\xff\xfe\x00\xd8a\x00"], ids=["truncated", "surrogate"]
)
def test_text_invalid_in_declared_encoding_is_rejected(tmp_path, get_inspect_error, data):
    assert "is not utf-16 text" in get_inspect_error(write_file(tmp_path / "table.csv", data), "encoding=utf-16")


@pytest.mark.parametrize("encoding", ["ansi-art", "base64", ""])
def test_unknown_encoding_is_rejected(tmp_path, get_inspect_error, encoding):
    assert "not a text encoding" in get_inspect_error(write_file(tmp_path / "t.csv", TABLE), f"encoding={encoding}")
