import tarfile

import numpy as np
import pytest

from tcoh import InputError
from tcoh.data import places
from tcoh.data.footage import Frame


def write_set(folder, form):
    clips = {
        "sessions": [f"{place}/{name}/0" for place in range(7) for name in ("a", "b", "c", "none")],
        "tracks": [f"all/{name}/{track}" for name in "abc" for track in range(8)],
        "spaces": [f"{camera}/{space}" for camera in "AB" for space in range(4)],
    }[form]
    paths = [f"{clip}/{frame:05}.jpg" for clip in clips for frame in range(20)]
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    if form == "spaces":
        rows = [f"{path},{('busy', 'free')[row // 5 % 2]}" for row, path in enumerate(paths)]
        (folder / "states.csv").write_text("\n".join(["path,state", *rows]))
    found = places.read_folder(folder, "none")
    files = [str(path) for clip in found.clips for path in clip.paths]
    return found.laid_out([Frame(None, name=file, source=k // 20) for k, file in enumerate(files)])


@pytest.mark.parametrize("form", ["sessions", "tracks", "spaces"])
def test_no_frame_has_two_roles_and_each_stream_is_what_its_name_says(tmp_path, form):
    footage = write_set(tmp_path, form)
    assert footage.form == form
    for split in range(3):
        splits = {stream: places.split_of(footage, split, stream) for stream in places.STREAMS}
        for labelled, videos, test, unseen in splits.values():
            rows = np.concatenate([*labelled, *videos, test, unseen])
            assert len(rows) == len(set(rows))
            assert all(len(set(footage.labels[clip])) == 1 for clip in labelled)
            assert {footage.labels[clip[0]] for clip in labelled} == set(footage.labels[test])
        streamed = {stream: np.concatenate(split.videos) for stream, split in splits.items()}
        assert set(streamed["clips"]) == set(streamed["mixed"]) == set(streamed["strangers"])
        assert all(len(set(footage.labels[video])) == 1 for video in splits["clips"].videos)
        assert set(footage.labels[streamed["one_class"]]) == {0}
        assert np.mean(footage.labels[streamed["skewed"]] == 0) > 0.6


def test_sessions_label_one_place_stream_five_and_leave_one_unseen(tmp_path):
    footage = write_set(tmp_path, "sessions")
    labelled, videos, test, unseen = places.split_of(footage, split=2)

    files = sorted(tmp_path.glob("*/[abc]/*/*.jpg"))

    def found(rows):
        paths = [files[row].relative_to(tmp_path) for row in rows]
        return "".join(sorted({path.parts[0] for path in paths})), {int(path.stem) for path in paths}

    assert found(np.concatenate(labelled)) == ("2", set(range(20)))
    assert [found(video) for video in videos] == [(place, set(range(12))) for place in "34560"]
    assert found(test) == ("03456", set(range(14, 20)))
    assert found(unseen) == ("1", set(range(20)))


def test_an_archive_is_read_like_its_folder(tmp_path):
    write_set(tmp_path / "loose", "tracks")
    with tarfile.open(tmp_path / "signs.tar.xz", "w:xz") as tar:
        tar.add(tmp_path / "loose", "signs")
    packed, loose = (places.read_folder(tmp_path / name) for name in ("signs", "loose"))
    assert packed.fingerprint() == loose.fingerprint()
    (tmp_path / "loose/all/a/0/00000.jpg").write_bytes(b"changed")
    assert packed.fingerprint() != loose.fingerprint()


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_only_a_place_with_every_class_is_labelled(tmp_path):
    touch(tmp_path, "x/a/1.mp4 y/a/1.MOV y/b/t/1.png z/a/1.mp4 z/b/1.mp4 z/b/.DS_Store z/notes.txt")
    found = places.read_folder(tmp_path)
    assert (found.splits, len(found.clips)) == (2, 5)
    footage = found.laid_out(
        [
            Frame(None, name=str(clip.paths[0]), source=k)
            for k, clip in enumerate(found.clips)
            for _ in range(10)
        ]
    )
    assert [np.concatenate(places.split_of(footage, split).labelled).min() for split in (0, 1)] == [10, 30]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "no videos or images"),
        ("a/1.mp4 b/1.mp4", r"a.1\.mp4 is a video at the wrong depth"),
        ("a/t/1.jpg b/t/1.jpg", "a.t is a folder of frames at the wrong depth"),
        ("all/x/a/1.mp4 all/x/b/1.mp4", "wrong depth"),
        ("x/a/1.mp4 y/a/1.mp4", "two or more classes"),
        ("x/a/1.mp4 x/b/1.mp4", "two or more places"),
        ("x/a/1.mp4 y/b/1.mp4", "no place shows every class"),
    ],
)
def test_a_wrong_form_is_named_beside_the_right_one(tmp_path, names, message):
    with pytest.raises(InputError, match=f"(?s){message}.*PLACE/CLASS/CLIP.*kitchen/fork/1.mp4"):
        places.read_folder(touch(tmp_path, names))


@pytest.mark.parametrize(
    ("text", "message"), [("path;state", "no state for"), ("file,state\na,b", "path,state")]
)
def test_bad_states_are_named(tmp_path, text, message):
    (touch(tmp_path, "A/1/0.jpg B/1/0.jpg") / "states.csv").write_text(text)
    with pytest.raises(InputError, match=f"states.csv.*{message}"):
        places.read_folder(tmp_path)
