import contextlib
import os
import signal
import subprocess
import sys
import threading
import types

import av
import pytest

from tcoh.data.footage import SourceKind, live_source, read_frames, streams, video
from tcoh.errors import InputError

COUNT_FRAMES = """
from tcoh.data.footage import live_source, read_frames
try:
    for frame in read_frames(live_source("-"), size=16):
        print(frame.index, flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


def read_through_pipe(tmp_path, data):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    def write():
        with contextlib.suppress(BrokenPipeError):
            pipe.write_bytes(data)

    threading.Thread(target=write, daemon=True).start()
    return list(read_frames(live_source(str(pipe)), size=16))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ts", {}),
        ("a.mkv", {}),
        ("a.h264", {}),
        ("a.y4m", {"codec": "rawvideo"}),
        ("a.mp4", {"muxer_options": {"movflags": "faststart"}}),
        ("a.mp4", {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}}),
    ],
)
def test_named_pipe(media, tmp_path, name, options):
    data = media.encode(tmp_path / name, media.clip(), **options).read_bytes()
    media.assert_shows(read_through_pipe(tmp_path, data), media.clip())


def test_a_stream_joined_midway_starts_at_a_key_frame(media, tmp_path):
    data = media.encode(tmp_path / "a.ts", media.clip(60), g="20", sc_threshold="0", bf="0").read_bytes()
    media.assert_shows(read_through_pipe(tmp_path, data[188 * 15 :]), media.clip(60)[20:])


@pytest.mark.parametrize("data", [b"", b"no video here" * 100], ids=["empty", "text"])
def test_a_pipe_without_video_is_named(tmp_path, data):
    with pytest.raises(InputError, match="pipe: "):
        read_through_pipe(tmp_path, data)


def test_frames_arrive_before_the_end_and_ctrl_c_gets_through_a_silent_pipe(media, tmp_path):
    data = media.encode(tmp_path / "a.ts", media.clip(60)).read_bytes()
    command = [
        sys.executable,
        "-c",
        f"import signal; signal.signal(2, signal.default_int_handler){COUNT_FRAMES}",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        watchdog = threading.Timer(60, reader.kill)
        watchdog.start()
        reader.stdin.write(data)
        reader.stdin.flush()
        assert b"50\n" in reader.stdout
        reader.send_signal(signal.SIGINT)
        output = reader.stdout.read()
        watchdog.cancel()
    assert output.endswith(b"interrupted\n")
    assert reader.returncode == 0


def test_a_file_is_an_ordinary_video(media, tmp_path):
    assert live_source(str(media.encode(tmp_path / "a.mp4", media.clip(1)))).kind is SourceKind.VIDEO


@pytest.mark.parametrize(
    ("spec", "message"),
    [("rtsp://camera.invalid/1", "network"), ("camera:x", "no such file"), (".", "not a file")],
)
def test_bad_specs(spec, message):
    with pytest.raises(InputError, match=message):
        live_source(spec)


@pytest.mark.parametrize(
    ("platform", "spec", "expected"),
    [
        ("linux", "camera:1", ("/dev/video1", "v4l2")),
        ("linux", os.devnull, (os.devnull, "v4l2")),  # Any character device stands in for /dev/video0.
        ("darwin", "camera:1", ("1:none", "avfoundation")),
        ("win32", "camera:1", ("video=back", "dshow")),
    ],
)
def test_cameras(media, tmp_path, monkeypatch, platform, spec, expected):
    path = media.encode(tmp_path / "a.mkv", media.clip())
    opened = []

    def open_camera(url, demuxer, **options):
        opened.append((url, demuxer))
        return av.open(path)

    devices = [
        av.device.DeviceInfo(name, name, False, [kind])
        for name, kind in [("front", "video"), ("microphone", "audio"), ("back", "video")]
    ]
    monkeypatch.setattr(av.device, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(streams, "sys", types.SimpleNamespace(platform=platform))
    monkeypatch.setattr(video, "open_container", open_camera)
    media.assert_shows(list(read_frames(live_source(spec), size=16, fps=10)), media.clip()[::3])
    assert opened == [expected]


def test_a_missing_camera_is_named(monkeypatch):
    def no_camera(url, *args, **options):
        raise av.error.FileNotFoundError(2, "No such file or directory", url)

    monkeypatch.setattr(streams, "sys", types.SimpleNamespace(platform="linux"))
    monkeypatch.setattr(video, "open_container", no_camera)
    with pytest.raises(InputError, match="camera:3: cannot open this camera"):
        next(read_frames(live_source("camera:3"), size=16))
