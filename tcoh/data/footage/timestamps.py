"""When a still was taken: by its EXIF data or, failing that, by a timestamp in its name."""

import contextlib
import datetime
import re

from PIL import ExifTags, Image

_TAGS = (
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal),
    (ExifTags.Base.DateTime, ExifTags.Base.SubsecTime),
)
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)(?:[-_T ]| at )?"
    r"(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:\.(\d+)|[-_]?(\d{3}))?)?(?!\d)"
)
_UNIX = re.compile(r"(?<!\d)([12]\d{9})(?:\.(\d+)|(\d{3}))?(?!\d)")


def time_taken(image: Image.Image, name: str) -> float | None:
    """In seconds since 1970, by the camera's own clock."""
    exif = image.getexif()
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    for text in (*(f"{tags.get(whole)}.{tags.get(part, 0)}" for whole, part in _TAGS), name):
        for match in _DATE.finditer(text):
            with contextlib.suppress(ValueError):  # Digits that are no date.
                year, month, day, hour, minute, second = (int(each or 0) for each in match.groups()[:6])
                moment = datetime.datetime(year, month, day, hour, minute, second, tzinfo=datetime.UTC)
                return moment.timestamp() + float(f"0.{match[7] or match[8] or 0}")
    unix = _UNIX.search(name)
    return float(f"{unix[1]}.{unix[2] or unix[3] or 0}") if unix else None
