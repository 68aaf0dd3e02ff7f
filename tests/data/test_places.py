import tarfile

import numpy as np
import pytest

from tcoh import InputError
from tcoh.data import places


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
    return places.read_set(folder)


@pytest.mark.parametrize("form", ["sessions", "tracks", "spaces"])
def test_no_frame_has_two_roles_and_each_stream_is_what_its_name_says(tmp_path, form):
    footage = write_set(tmp_path, form)
    assert footage.form == form
    for turn in range(3):
        splits = {stream: places.split(footage, turn, stream) for stream in places.STREAMS}
        for labelled, videos, test, unseen in splits.values():
            rows = np.concatenate([*labelled, *videos, test, unseen])
            assert len(rows) == len(set(rows))
            assert all(len(set(footage.labels[clip])) == 1 for clip in labelled)
            assert {footage.labels[clip[0]] for clip in labelled} == set(footage.labels[test])
        streamed = {stream: np.concatenate(each.videos) for stream, each in splits.items()}
        assert set(streamed["clips"]) == set(streamed["mixed"]) == set(streamed["strangers"])
        assert all(len(set(footage.labels[video])) == 1 for video in splits["clips"].videos)
        assert set(footage.labels[streamed["one_class"]]) == {0}
        assert np.mean(footage.labels[streamed["skewed"]] == 0) > 0.6


def test_sessions_label_one_place_stream_five_and_leave_one_unseen(tmp_path):
    footage = write_set(tmp_path, "sessions")
    labelled, videos, test, unseen = places.split(footage, turn=2)

    def found(rows):
        paths = [footage.paths[row].relative_to(tmp_path) for row in rows]
        return "".join(sorted({path.parts[0] for path in paths})), {int(path.stem) for path in paths}

    assert found(np.concatenate(labelled)) == ("2", set(range(20)))
    assert [found(video) for video in videos] == [(place, set(range(12))) for place in "34560"]
    assert found(test) == ("03456", set(range(14, 20)))
    assert found(unseen) == ("1", set(range(20)))


def test_an_archive_is_read_like_its_folder_and_a_wrong_form_is_named(tmp_path):
    footage = write_set(tmp_path / "loose", "tracks")
    (tmp_path / "footage").mkdir()
    with tarfile.open(tmp_path / "footage/signs.tar.xz", "w:xz") as tar:
        tar.add(tmp_path / "loose", "signs")
    with places.unpacked(tmp_path, "signs") as folder:
        np.testing.assert_array_equal(places.read_set(folder).labels, footage.labels)
    with pytest.raises(InputError, match="expected PLACE/CLASS/CLIP"):
        places.read_set(tmp_path / "loose/all")
    with pytest.raises(InputError, match=r"cutlery\.tar\.xz"), places.unpacked(tmp_path, "cutlery"):
        pass
