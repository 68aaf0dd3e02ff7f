import functools
import http.server
import threading
import types

import pytest

from tcoh.data import coil_files, norb_files


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves an empty folder on the loopback interface, in place of the data sets' own hosts."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(QuietHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TCOH_CACHE", str(tmp_path / "cache"))
        local = [file._replace(url=f"{url}/{file.name}") for file in norb_files.DOWNLOADS]
        monkeypatch.setattr(norb_files, "DOWNLOADS", local)
        monkeypatch.setattr(coil_files, "DOWNLOAD", coil_files.DOWNLOAD._replace(url=f"{url}/coil-100.zip"))
        yield types.SimpleNamespace(url=url, folder=folder, cache=tmp_path / "cache")
        httpd.shutdown()
