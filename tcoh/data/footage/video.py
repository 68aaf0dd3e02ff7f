"""Decodes video."""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from tcoh.data.footage.pictures import Picture
from tcoh.data.footage.selection import interval_of, rate_keeping
from tcoh.data.footage.source import OnDamage, Source, SourceKind
from tcoh.data.footage.timing import ROUNDING_SECONDS, Clock
from tcoh.data.footage.truncation import is_truncated
from tcoh.errors import InputError
from tcoh.io.cores import usable_cores

MAX_VIDEO_PIXELS = 40_000_000  # 8K is 35.4 million.
_FALLBACK_RATE = 25  # FFmpeg's, for a stream that states none.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop WebM's alpha plane.
_CAMERA_POLL_SECONDS = 0.005
_UNTIMED = ("h264", "hevc")  # With no container, their pictures have no times.
INDEXED = ("mov,", "matroska,")  # Demuxers whose times never go back, and which seek to a key frame.
# PyAV 18, the last for Python 3.11, refuses a title that is not UTF-8. Later ones have no such option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
# FFmpeg would otherwise study up to 5 s of a stream before its first frame.
QUICK_START: dict[str, Any] = {"analyzeduration": "200000"}

Packets = Iterable["av.Packet[Any]"]
Decode = Callable[..., Iterator[Picture]]  # `decode_pictures`, with all that it needs but the container.


def read_video(source: Source, *, fps: float | None, keep_at_least: int) -> Generator[Picture, None, None]:
    with naming_errors(source.name):
        check_video(source)
        if fps and source.span:
            fps = max(fps, keep_at_least / (source.span[1] - source.span[0]))
        elif fps and keep_at_least:
            with opened(source) as stream:
                fps = rate_keeping(keep_at_least, (seconds for seconds, _ in timed_packets(stream)), fps)
        with open_container(file_url(source)) as container:
            yield from decode_pictures(container, source, fps=fps)


def file_url(source: Source) -> str:
    return f"file:{source.paths[0]}"  # Without the prefix, `take:1.mp4` would name a protocol.


def open_container(
    url: Any, demuxer: str | None = None, *, patience: float | None = None, **options: Any
) -> InputContainer:
    """With a `patience`, opening or reading gives up after that many seconds."""
    return av.open(
        url,
        mode="r",
        format=demuxer,
        timeout=patience,
        options={"max_pixels": str(MAX_VIDEO_PIXELS)},
        # The whitelist keeps a playlist off the network. Generated timestamps misorder B-frames in AVI.
        container_options={"protocol_whitelist": "file,pipe", "fflags": "-genpts", **options},
        **_LENIENT_TAGS,
    )


@contextlib.contextmanager
def naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: cannot read it ({error.strerror}).") from error
    except av.FFmpegError as error:
        raise InputError(f"{name}: truncated, damaged or not a video ({error.strerror}).") from error


def decode_pictures(
    container: InputContainer,
    source: Source,
    *,
    fps: float | None,
    on_damage: OnDamage | None = None,
    packets: Packets | None = None,
) -> Iterator[Picture]:
    """Decodes every picture, and gives those that thinning keeps. A span counts its pictures from 0.

    `packets` stands in for the container's own.
    """
    stream, form = video_stream(container, source.name), container.format.name
    by_arrival = source.kind is SourceKind.LIVE and (is_of_images(container) or form in _UNTIMED)
    # A pipe can bring a recording faster than it plays, and H.264 and H.265 state their rate.
    least_step = nominal_step(stream) * (form in _UNTIMED and not packets)
    is_still = by_arrival and form not in (*_UNTIMED, "mpjpeg", "mjpeg" if packets else "")
    clock, arrived = Clock(nominal_step(stream)), -math.inf
    start, end = source.span or (0, math.inf)
    last_interval, index = -1, -1
    # Each further thread delays the output by a frame.
    threaded = source.kind is not SourceKind.LIVE and not source.span
    if start and container.format.name.startswith(INDEXED):
        first = next(_decode(container, stream, source, threaded=False), None)
        if first and (origin := first.best_effort_timestamp) is not None and stream.time_base:
            clock.advance(to_seconds(origin, stream))
            clock.skip_ahead()
            container.seek(origin + math.floor(min(start, 1e9) / stream.time_base), stream=stream)
    for frame in _decode(container, stream, source, threaded=threaded, on_damage=on_damage, packets=packets):
        arrived = max(time.perf_counter(), arrived + least_step)
        seconds = clock.advance(arrived if by_arrival else to_seconds(frame.best_effort_timestamp, stream))
        if seconds + ROUNDING_SECONDS >= end:
            return
        if seconds + ROUNDING_SECONDS < start:
            continue
        index += 1
        interval = interval_of(seconds, fps) if fps else index
        if interval == last_interval:
            continue
        last_interval = interval
        yield Picture(frame, index, seconds, source.name, pixel_aspect(stream), is_still)
    if index < 0 and not source.span:
        raise InputError(f"{source.name}: the video has no frames that can be decoded.")


def is_of_images(container: InputContainer) -> bool:
    """Whether it holds one image, or several end to end. FFmpeg makes up 25 a second for those."""
    return container.format.name.endswith(("_pipe", "mjpeg", "mpjpeg"))


def pixel_aspect(stream: av.VideoStream) -> Fraction:
    return stream.sample_aspect_ratio or Fraction(1)


def check_video(source: Source) -> None:
    """Refuses a file for what its headers show, without decoding anything."""
    path, url = source.paths[0], file_url(source)
    file_size = path.stat().st_size
    if file_size == 0:
        raise InputError(f"{source.name}: the file is empty.")
    with open_container(url, codec_whitelist="none", analyzeduration="1") as container:
        if is_truncated(path, container.format.name) or any(
            entry.pos + entry.size > file_size
            for stream in container.streams.video
            for entry in stream.index_entries[-1:]
        ):
            raise InputError(f"{source.name}: the video is truncated. Copy or export it again.")
        for stream in container.streams.video:
            if stream.codec_context is not None and stream.width * stream.height > MAX_VIDEO_PIXELS:
                raise InputError(
                    f"{source.name}: {stream.width}x{stream.height} is too large; "
                    f"the limit for video is {MAX_VIDEO_PIXELS / 1e6:g} megapixels a frame."
                )


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """The default video track. Cover art does not count."""
    streams = [
        stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition
    ]
    if not streams:
        raise InputError(f"{name}: there is no video track.")
    stream = max(streams, key=lambda stream: Disposition.default in stream.disposition)
    if stream.codec_context is None:
        raise InputError(f"{name}: there is no decoder for this video's codec.")
    return stream


def _decoder(stream: av.VideoStream, threaded: bool) -> av.VideoCodecContext:
    decoder = stream.codec_context
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in _ALPHA_DECODERS:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r"))
    if decoder.is_open:  # It has read the first frame before a seek.
        return decoder
    decoder.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
    decoder.thread_type = "AUTO"
    # As FFmpeg would choose, but that knows of no quota.
    decoder.thread_count = min(usable_cores() + 1, 16) if threaded and usable_cores() > 1 else 1
    return decoder


def _decode(
    container: InputContainer,
    stream: av.VideoStream,
    source: Source,
    *,
    threaded: bool,
    on_damage: OnDamage | None = None,
    packets: Packets | None = None,
) -> Iterator[av.VideoFrame]:
    is_live = source.kind is SourceKind.LIVE
    decoder = _decoder(stream, threaded)
    # MPEG-TS also flags the packet at the seam of two whole recordings.
    trust_packet_flags = container.format.name != "mpegts"
    count = expected_count = 0
    ends_damaged = False
    for packet in packets or _packets(container, stream):
        expected_count += bool(packet.size) and not packet.is_discard
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:  # Decoders have many codes for a bad packet.
            if not is_live and not isinstance(error, av.InvalidDataError):
                raise
            frames, is_damaged = [], True
        else:
            is_damaged = (trust_packet_flags and packet.is_corrupt) or any(f.is_corrupt for f in frames)
        if not packet.size:  # It has drained the decoder.
            decoder.flush_buffers()
        ends_damaged = is_damaged or (ends_damaged and not packet.size)
        if not is_damaged:
            count += len(frames)
            yield from frames
        elif not is_live:
            raise InputError(f"{source.name}: the video is truncated or damaged after {count} frames.")
        elif on_damage and count:  # A stream joined midway cannot be decoded until its next key frame.
            on_damage(InputError(f"{source.name}: a damaged frame after {count} others"))
    if ends_damaged and count:
        raise InputError(f"{source.name}: the stream is truncated, or its last frame is damaged.")

    # PyAV hides an error that arrives behind a good frame, as the last few do when threads decode them.
    # Some whole files also have fewer frames than packets, so a pass without threads decides.
    if threaded and count < expected_count:
        with open_container(file_url(source)) as again:
            for _ in _decode(again, video_stream(again, source.name), source, threaded=False):
                pass


def _packets(container: InputContainer, stream: av.VideoStream) -> Packets:
    while True:
        try:
            # An empty packet flushes the decoder. Theora writes them, with a time, for repeated frames.
            yield from (packet for packet in container.demux(stream) if packet.size or packet.dts is None)
            return
        except av.BlockingIOError:  # Some cameras say "try again" instead of waiting for a frame.
            time.sleep(_CAMERA_POLL_SECONDS)


@contextlib.contextmanager
def opened(source: Source) -> Iterator[av.VideoStream]:
    """A file's video track. Errors name the file."""
    with naming_errors(source.name), open_container(file_url(source)) as container:
        yield video_stream(container, source.name)


def timed_packets(stream: av.VideoStream) -> Iterator[tuple[float, "av.Packet[Any]"]]:
    """Each packet in the order of decoding, and the time of its picture as `decode_pictures` counts it."""
    clock, first_delay = Clock(nominal_step(stream)), None
    for packet in cast(InputContainer, stream.container).demux(stream):
        if packet.size and not packet.is_discard:
            shown, decoded = (to_seconds(ticks, stream) for ticks in (packet.pts, packet.dts))
            delay = 0.0 if shown is None or decoded is None else shown - decoded
            first_delay = delay if first_delay is None and decoded is not None else first_delay
            yield max(clock.advance(decoded) + delay - (first_delay or 0), 0), packet


def nominal_step(stream: av.VideoStream) -> float:
    return float(1 / (stream.guessed_rate or stream.average_rate or _FALLBACK_RATE))


def to_seconds(ticks: int | None, stream: av.VideoStream) -> float | None:
    time_base = stream.time_base
    return None if ticks is None or time_base is None else ticks * time_base.numerator / time_base.denominator
