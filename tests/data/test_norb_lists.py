import re

import numpy as np
import pytest

from tcoh.data.norb import lists as norb_lists
from tcoh.data.turntable import walks
from tcoh.errors import InputError

TEXT = """\
Config Type: Test
------------------
nClass: 1
nObjxClass: 2
nSeqxObj: 1
seqLen: 2
------------------

---------------
Class:    0
Object:   0
Sequence: 0
---------------
00_00_00_00.bmp
00_00_02_00.bmp

---------------
Class:    0
Object:   1
Sequence: 0
---------------
01_08_34_05.bmp
01_07_34_05.bmp
---------------
average distance: 1.50
"""


@pytest.mark.parametrize(
    "text",
    [TEXT, TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, TEXT.replace("\n", " \t\n") + "\n\n", TEXT.rstrip()],
    ids=["plain", "crlf", "bom", "blanks", "no final newline"],
)
def test_a_list_is_read_and_written_back_clean(tmp_path, text):
    (tmp_path / "in.txt").write_bytes(text.encode())
    sequences = norb_lists.read_list(tmp_path / "in.txt")
    assert sequences.walks().tolist() == [[[0, 6], [971, 863]]]
    norb_lists.write_list(tmp_path / "out.txt", sequences)
    assert (tmp_path / "out.txt").read_bytes() == TEXT.encode()


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("00_00_02_00", "00_00_03_00", 15),
        ("00_00_02_00", "00_09_02_00", 15),
        ("00_00_02_00", "01_00_02_00", 15),
        ("00_00_02_00.bmp", "oops", 15),
        ("00_00_02_00.bmp\n", "", 17),
        ("Object:   1", "Object:   0", 19),
        ("seqLen: 2", "seqLen: two", 6),
        ("seqLen: 2\n", "", 9),
        ("1.50\n", "1.50\nmore\n", 26),
        (TEXT[TEXT.index("01_07") :], "", 23),
        (TEXT, "", 1),
    ],
    ids=lambda value: str(value)[:16],
)
def test_errors_name_the_file_and_line(tmp_path, old, new, line):
    (tmp_path / "bad.txt").write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=re.escape(f"bad.txt, line {line}:")):
        norb_lists.read_list(tmp_path / "bad.txt")


def test_a_binary_file_is_named(tmp_path):
    (tmp_path / "bad.txt").write_bytes(b"\x1f\x8b\xff")
    with pytest.raises(InputError, match=r"bad\.txt cannot be read"):
        norb_lists.read_list(tmp_path / "bad.txt")


def test_generated_walks_survive_a_round_trip(tmp_path):
    poses = walks.training_walks(0, 10, 3, 4)
    norb_lists.write_list(tmp_path / "list.txt", norb_lists.from_walks(poses, seed=0))
    np.testing.assert_array_equal(norb_lists.read_list(tmp_path / "list.txt").walks(), poses)


def test_the_authors_lists_round_trip_byte_for_byte(real_data, tmp_path):
    paths = sorted(real_data.rglob("t*_conf*.txt"))
    if not paths:
        pytest.skip("needs the authors' lists")
    for path in paths:
        norb_lists.write_list(tmp_path / "copy.txt", norb_lists.read_list(path))
        assert (tmp_path / "copy.txt").read_bytes() == path.read_bytes()
