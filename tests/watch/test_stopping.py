"""A watch ends when it is told to."""

import signal
import threading
import time

import pytest

from tcoh.cli.shutdown import ShutdownSignal
from tcoh.cli.watching import _Printer


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="sends a POSIX signal")
def test_the_wait_for_a_line_ends_when_a_signal_is_handled_after_its_deadline(cleanup, capsys):
    """That happens on a busy computer, and a watch that is stopping prints nothing that would wake it."""
    printer, handled = _Printer(ShutdownSignal()), threading.Event()
    earlier = signal.signal(signal.SIGUSR1, lambda *_: (time.sleep(0.5), handled.set()))
    cleanup.callback(signal.signal, signal.SIGUSR1, earlier)
    rescue = threading.Timer(60, printer.say, ["It was still waiting."])
    cleanup.callback(rescue.cancel)
    rescue.start()
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
    printer.print_waiting(0.5)
    assert handled.wait(60)
    assert capsys.readouterr().err == ""
