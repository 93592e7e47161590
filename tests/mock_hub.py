"""A Hugging Face hub on loopback, with its file host on a second port, that misbehaves on request."""

import hashlib
import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

Request = namedtuple("Request", "port method path headers")
PAGE_ENTRIES = 5


def is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(path, data):
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_hash(data)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, stop_after=None):
        self.send_response(status)
        for name, values in {"Content-Length": len(body), **(headers or {})}.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, str(value))
        self.end_headers()
        self.close_connection = stop_after is not None
        if self.command == "GET":
            self.wfile.write(body[:stop_after])

    def answer_range(self, data, headers=None, stop_after=None, most=None):
        if "Range" not in self.headers:
            return self.answer(200, data, headers, stop_after)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        piece = data[int(first) : int(last or len(data)) + 1][:most]
        span = {"Content-Range": f"bytes {first}-{int(first) + len(piece) - 1}/{len(data)}"}
        return self.answer(206, piece, {**span, **(headers or {})}, stop_after)

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path = unquote(url.path)
        hub.requests.append(Request(self.server.server_port, self.command, path, self.headers))
        parts = path.split("/")[1:]
        if parts[0] == "storage":
            data = hub.blobs[parts[1]]
            return hub.storage_fault(self, data) if hub.storage_fault else self.answer_range(data)
        if hub.fault:
            return hub.fault(self)
        is_api = parts[0] == "api"
        owner, name, route, *rest = parts[2:] + ["revision"] if is_api else parts
        if f"{owner}/{name}" not in hub.repositories:
            return self.answer(404 if "Authorization" in self.headers else 401, b"{}", {"X-Error-Code": "RepoNotFound"})
        commit, files = hub.repositories[f"{owner}/{name}"]
        allowed = hub.token is None or self.headers["Authorization"] == f"Bearer {hub.token}"
        if route == "revision":
            siblings = [{"rfilename": file} for file in files]
            return self.answer(200, json.dumps({"id": f"{owner}/{name}", "sha": commit, "siblings": siblings}).encode())
        if route == "tree":
            return self.answer_tree(url, files, allowed)
        if not allowed:
            return self.answer(401, b"{}", {"X-Error-Code": "GatedRepo"})
        return self.answer_file(commit, "/".join(rest[1:]), files)

    do_HEAD = do_GET

    def answer_tree(self, url, files, allowed):
        hub, entries = self.server.hub, [{"type": "directory", "oid": "0" * 40, "size": 0, "path": "docs"}]
        for path, data in files.items():
            entry = {"type": "file", "oid": git_hash(data), "size": len(data), "path": path}
            if is_large(path):
                oid = blob_name(path, data) if allowed else "*" * 64
                entry["lfs"] = {"oid": oid, "size": len(data), "pointerSize": 134}
            entries.append(hub.edit_entry(entry))
        end = int(parse_qs(url.query).get("cursor", [0])[0]) + PAGE_ENTRIES
        link = hub.write_link(f"{hub.link_host}{url.path}?recursive=true&cursor={end}")
        self.answer(
            200, json.dumps(entries[end - PAGE_ENTRIES : end]).encode(), {"Link": link} if entries[end:] else {}
        )

    def answer_file(self, commit, path, files):
        if path not in files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        data, blob = files[path], blob_name(path, files[path])
        if not is_large(path):
            return self.answer_range(data, {"X-Repo-Commit": commit, "ETag": f'"{blob}"'})
        location = f"{self.server.hub.storage_url}/storage/{blob}/{quote(path)}"
        linked = {"X-Linked-Etag": f'"{blob}"', "X-Linked-Size": len(data)}
        return self.answer(302, b"Found", {"Location": location, "X-Repo-Commit": commit, **linked})


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.url = hub, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class MockHub:
    def __init__(self):
        self.repositories, self.blobs, self.requests = {}, {}, []
        self.token = None  # Gates every repository.
        self.fault = None  # fault(handler) answers in the hub's place.
        self.storage_fault = None  # storage_fault(handler, data) answers in the file host's place.
        self.edit_entry = lambda entry: entry
        self.write_link = lambda url: f'<{url}>; rel="next"'
        self.front, self.storage = Server(self), Server(self)
        self.url = self.link_host = self.front.url
        self.storage_url = self.storage.url

    def publish(self, repository, files):
        blobs = {blob_name(path, data): data for path, data in files.items()}
        self.blobs.update(blobs)
        self.repositories[repository] = (git_hash(repr((list(files), list(blobs))).encode()), files)

    def storage_requests(self):
        return [request for request in self.requests if request.port == self.storage.server_port]

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()
