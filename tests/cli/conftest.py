from typing import NamedTuple

import pytest

from tcoh.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def tcoh(capsys):
    """Runs the command in this process, where an uncaught error fails the test."""

    def run(*arguments):
        capsys.readouterr()
        return Result(main([str(each) for each in arguments]), *capsys.readouterr())

    return run
