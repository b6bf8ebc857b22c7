"""An index with dates and source archives, to be served on loopback."""

import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler

ANY = "py3-none-any.whl"
# torch 1.12.1 is of August 2022, and for Python 3.7 to 3.10.
FILES = {
    f"torch-1.12.1-{ANY}": ("2022-08-05", ["pillow"]),
    f"numpy-1.23.0-{ANY}": ("2022-06-22", []),
    f"pillow-9.2.0-{ANY}": ("2022-07-01", []),
    f"pillow-12.0.0-{ANY}": ("2025-10-15", []),
    f"setuptools-65.0.0-{ANY}": ("2022-08-14", []),
    "scipy-1.5.2-cp39-cp39-manylinux1_x86_64.whl": ("2020-07-23", []),
    "scipy-1.5.2.tar.gz": ("2020-07-23", []),
    "kernels-1.0.tar.gz": ("2022-01-01", []),
    f"later-1.0-{ANY}": ("2024-01-01", []),
    f"fussy-1.0-{ANY}": ("2022-01-01", ["torch>=2"]),
    f"serving-1.0-{ANY}": ("2022-01-01", ["tensorrt"]),
    f"tensorrt-8.0-{ANY}": ("2022-01-01", []),
    f"torch-1.7.0-{ANY}": ("2020-10-27", []),
    f"torch-2.10.0-{ANY}": ("2026-01-21", []),
    f"numpy-1.19.0-{ANY}": ("2020-06-20", []),
    f"setuptools-50.0.0-{ANY}": ("2020-08-30", []),
    "audio-0.7.tar.gz": ("2022-08-20", ["jit>=0.4", "[plots]", "absent"]),
    "audio-0.8.tar.gz": ("2023-01-01", ["absent"]),
    "speech-1.0.tar.gz": ("2022-01-01", ["audio<0.8"]),
    "deepspeed-0.9.0.tar.gz": ("2023-04-01", []),
    "deepspeed-0.18.0.tar.gz": ("2025-10-01", []),
    f"caller-1.0-{ANY}": ("2022-01-01", ["later"]),
    "stale-1.0.tar.gz": ("2022-01-01", ["absent"]),
    f"jit-0.4-{ANY}": ("2022-01-01", []),
    f"jit-0.5-{ANY}": ("2023-01-01", []),
    f"jit-0.9-{ANY}": ("2026-01-01", []),
    **{f"{name}-1.0-{ANY}": ("2020-06-01", []) for name in ("one", "two", "three")},
}


def archive(file):
    """Return a source archive as setuptools makes it. That of `kernels` has code to compile."""
    stem = file.removesuffix(".tar.gz")
    package = stem.partition("-")[0]
    texts = {
        "PKG-INFO": f"Metadata-Version: 1.1\nName: {package}\n",
        f"{package}.egg-info/requires.txt": "\n".join(FILES[file][1]),
        "kernel.cu" if package == "kernels" else "setup.py": "raise SystemExit",
    }
    return tarball({f"{stem}/{name}": text for name, text in texts.items()})


def tarball(texts):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, text in texts.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    has_dates = True

    def do_GET(self):
        name = self.path.strip("/")
        if name.endswith(".tar.gz"):
            self._send(archive(name))
            return
        if name.endswith(".metadata"):
            package, version, *_ = name.split("-")
            lines = ["Metadata-Version: 2.1", f"Name: {package}", f"Version: {version}"]
            body = "\n".join([*lines, *(f"Requires-Dist: {one}" for one in FILES[name.removesuffix(".metadata")][1])])
        else:
            body = json.dumps({"files": [self._entry(file) for file in FILES if file.startswith(f"{name}-")]})
        self._send(body.encode())

    def _send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(body)

    def _entry(self, file):
        dated = {"upload-time": f"{FILES[file][0]}T00:00:00Z"} if self.has_dates else {}
        return {"filename": file, "url": f"/{file}", "hashes": {}, "core-metadata": file.endswith(".whl"), **dated}

    def log_message(self, *arguments):
        pass
