"""Runs many cameras in one `tcoh watch --config --review`, and answers questions meanwhile. Linux only.

Each camera is H.264 that this script streams over HTTP in real time, and has a model of its own.
"""

import collections
import contextlib
import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
from absl import app, flags
from speed import footage
from speed.commands import TCOH, cost_of

_CAMERAS = flags.DEFINE_integer("cameras", 10, "How many.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 300, "For how long they run.", lower_bound=1)
_MOVING = flags.DEFINE_float("moving", 1, "The share of the time in which a scene moves.", 0.01, 1)
_FRAMES = flags.DEFINE_list("frames", ["0", "1000", "4000"], "Those of footage that each model starts with.")
_DISTIL = flags.DEFINE_bool("distil", False, "Gives the models students.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with footage/. Default: rendered toys.")
_BACKBONE = flags.DEFINE_string("backbone", "auto", "As for `tcoh fit`.")
_SIZE, _STREAM_FPS, _FPS = (640, 360), 10, 2
_CLIP_SECONDS, _ANSWERS = 120, 3
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def streaming(video: Path) -> int:
    """Serves the video for ever. The camera /N starts at its Nth key frame. Returns the port."""
    with av.open(str(video)) as container:
        packets = [(bytes(packet), packet.is_keyframe) for packet in container.demux(video=0) if packet.size]
    keys = [number for number, (_, is_key) in enumerate(packets) if is_key]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            first, began = keys[int(self.path[1:]) * 7 % len(keys)], time.monotonic()
            for count in range(10**9):
                time.sleep(max(began + count / _STREAM_FPS - time.monotonic(), 0))
                try:
                    self.wfile.write(packets[(first + count) % len(packets)][0])
                except OSError:
                    return

        def log_message(self, *_: object) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def filled(model: Path, scene: footage.Scene, frames: int) -> Path:
    """Tuned on that many frames, less its labelled ones. Each pass over the clips has its own noise."""
    if not frames:
        return model
    seconds = max(frames - sum(len(clip) for _, clip in scene.labelled), 20) / _STREAM_FPS
    footage.write_recording(video := model.with_name("long.mp4"), scene, seconds, (320, 180), _STREAM_FPS, 1)
    cost_of(*TCOH, "tune", model, video, "--fps=0", f"--out={(full := model.with_name(str(frames)))}")
    return full


def request(address: str, name: str, **fields: object) -> Any:
    body, headers = json.dumps(fields).encode() if fields else None, {"Content-Type": "application/json"}
    return json.load(_OPENER.open(urllib.request.Request(f"{address}api/{name}", body, headers)))


def answer_seconds(address: str, camera: int) -> float:
    """From naming what a camera shows, as a new class, until its frames are read by a model that has it."""
    number = request(address, "capture", sensor=camera, region="")["number"]
    began, name = time.monotonic(), f"new {number}"
    request(address, f"answer?model={camera}", first=number, kind="class", label=name)
    while name not in request(address, "cameras")["cameras"][camera]["sensors"][0]["classes"]:
        time.sleep(0.2)
    return time.monotonic() - began


def processor_seconds(process: subprocess.Popen[str]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: subprocess.Popen[str]) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e6


def watched(model: Path, port: int) -> list[str]:
    """Cores and frames are counted from when every camera has given a row. Memory is for the whole run."""
    count, folder = _CAMERAS.value, Path(tempfile.mkdtemp(dir=model.parent))
    cameras = {
        f"c{k}": {"source": f"http://127.0.0.1:{port}/{k}", "models": [f"{k}.tcoh"]} for k in range(count)
    }
    for number in range(count):
        shutil.copy(model, folder / f"{number}.tcoh")
    settings = {"fps": _FPS, "lag": 2, "review": True, "events": False, "cameras": cameras}
    settings["distil"] = _DISTIL.value
    (config := folder / "cameras.yaml").write_text(json.dumps(settings))
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*TCOH, "watch", f"--config={config}"], **pipes) as process:
        assert process.stdout and process.stderr
        address, rows, said = process.stderr.readline().split()[4], collections.Counter[str](), list[str]()
        names = ([line.split(",")[-2]] for line in process.stdout if line.startswith("http"))
        for work in (map(rows.update, names), map(said.append, process.stderr)):
            threading.Thread(target=list, args=[work], daemon=True).start()
        while len(rows) < count and process.poll() is None:
            time.sleep(0.1)
        began, spent, before, waits = time.monotonic(), processor_seconds(process), rows.total(), []
        for number in range(_ANSWERS):
            time.sleep(max(began + _SECONDS.value * (number + 1) / (_ANSWERS + 1) - time.monotonic(), 0))
            waits.append(answer_seconds(address, number % count))
        time.sleep(max(began + _SECONDS.value - time.monotonic(), 0))
        seconds = time.monotonic() - began
        cores, share = (
            (processor_seconds(process) - spent) / seconds,
            (rows.total() - before) / (count * _FPS * seconds),
        )
        process.send_signal(signal.SIGTERM)
        stopped, peak = time.monotonic(), 0.0
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):  # It has just ended.
                peak = peak_megabytes(process)
            time.sleep(0.1)
        assert process.returncode == 0, said
    unlearned = sum(
        int(found.replace(",", "")) for found in re.findall(r"only predicted: ([\d,]+)", "".join(said))
    )
    return [
        f"{cores:.2f}",
        f"{peak:,.0f}",
        f"{100 * min(share, 1):.1f}",
        f"{100 * unlearned / rows.total():.1f}",
        f"{min(waits):.1f} to {max(waits):.1f}",
        f"{time.monotonic() - stopped:.0f}",
    ]


def main(_: Sequence[str]) -> None:
    scene = footage.scene_of(_DATA_DIR.value and Path(_DATA_DIR.value))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TCOH_CACHE"], model, labelled = folder, Path(folder, "new"), Path(folder, "labelled")
        footage.write_clips(labelled, scene.labelled)
        cost_of(*TCOH, "fit", labelled, f"--out={model}", f"--backbone={_BACKBONE.value}", "--nocrop")
        length = min(_CLIP_SECONDS, 2 * _SECONDS.value)
        footage.write_recording(
            video := Path(folder, "camera.h264"), scene, length, _SIZE, _STREAM_FPS, _MOVING.value
        )
        port = streaming(video)
        print("| frames at the start | cores | peak MB | frames predicted, % | not learned from, % ", end="")
        print(f"| seconds for an answer | seconds to stop |\n{'|---' * 7}|")
        for frames in map(int, _FRAMES.value):
            print(f"| {frames:,} | {' | '.join(watched(filled(model, scene, frames), port))} |", flush=True)


if __name__ == "__main__":
    app.run(main)
