import json
import socket
import sys
import urllib.error
import urllib.request

import pytest


def test_server_rejects_requests_without_its_token(start_server, archive, table_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    image = archive.collection.table["image"][0]
    request = json.dumps({"action": "label_images", "images": [image], "label": "knee"}).encode()
    base_url, token = start_server(archive).url.split("?")
    assert base_url.startswith("http://127.0.0.1:")
    for wrong_query in ("", "?token=", f"?{token[:-1]}", "?token=%C3%A4"):
        for path, body in (("", None), ("request", request)):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                opener.open(base_url + path + wrong_query, body)
    assert not table_path.exists()
    reply = json.load(opener.open(f"{base_url}request?{token}", request))
    assert "knee" in reply["view"]["labels"]


@pytest.mark.parametrize(("platform", "expected"), [("win32", False), ("linux", True)])
def test_port_is_not_shared_on_windows(start_server, archive, monkeypatch, platform, expected):
    monkeypatch.setattr(sys, "platform", platform)
    option = start_server(archive).socket.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)
    assert bool(option) == expected
