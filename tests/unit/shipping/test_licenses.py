"""The licence listing that the build writes, and the parts without a text that stop it."""

import importlib
import json

import pytest
import yaml

from tests.unit.shipping.test_binaries import PACKAGING

ELF = b"\x7fELF"
RUST = ELF + b"rustc version 1.96.0\0/cargo/registry/src/index-19/asn1-0.25.1/src/lib.rs\0"


class Sources:
    def library(self, name, version):
        return [f"The text of {name} {version}"]

    def rust(self, version):
        return [f"The notices of Rust {version}"]

    def standard(self, identifier):
        return [f"The standard {identifier}"] * (identifier in ("MIT", "MPL-2.0"))


class Bundle:
    def __init__(self, root):
        self.tree, self.environment, self.from_conda = root / "tree", root / "conda", {}
        self.site = self.tree / importlib.import_module("common").SITE

    def wheel(self, name, files=(), text="Its own text"):
        files = {f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\n".encode(), **dict(files)}
        if text:
            files[f"{name}-1.dist-info/LICENSE"] = text.encode()
        for path, content in files.items():
            put(self.site / path, content)
        put(self.site / f"{name}-1.dist-info/RECORD", "".join(f"{path},,\n" for path in files).encode())
        return self

    def conda(self, name, binary, *crates):
        unpacked = self.environment / "unpacked" / name
        record = {"name": name, "version": "2", "license": "MIT", "files": [f"bin/{name}"]}
        record["extracted_package_dir"] = str(unpacked)
        put(self.environment / f"conda-meta/{name}.json", json.dumps(record).encode())
        put(unpacked / "info/licenses/LICENSE", b"The package's text")
        put(unpacked / "info/licenses/THIRDPARTY.yml", yaml.dump({"third_party_libraries": list(crates)}).encode())
        put(self.tree / "bin" / name, binary)
        self.from_conda[self.tree / "bin" / name] = self.environment / "bin" / name
        return self

    def listing(self):
        return importlib.import_module("licenses").text(self.tree, self.environment, self.from_conda, Sources())


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def crate(expression, *texts, name="asn1", version="0.25.1"):
    licences = [{"license": one, "text": text} for one, text in zip(expression.split()[::2], texts, strict=True)]
    return {"package_name": name, "package_version": version, "license": expression, "licenses": licences}


@pytest.fixture
def bundle(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PACKAGING)
    return Bundle(tmp_path)


def test_a_rust_program_brings_each_crates_text_once_and_the_standard_librarys(bundle):
    allocator = crate("MIT", "By A. Author", name="tikv-jemalloc-sys", version="0.6.1+5.3.0-1-ge13")
    text = bundle.conda("uv", RUST, crate("MIT", "By A. Author"), allocator).listing()
    assert "\n  asn1 0.25.1 (MIT)\n  tikv-jemalloc-sys " in text
    assert text.count("By A. Author") == 1
    for words in ("The package's text", "The notices of Rust 1.96.0", "The text of libjemalloc 5.3.0"):
        assert words in text


@pytest.mark.parametrize(
    ("one", "gets_standard_text"),
    [
        (crate("MIT", "NOT FOUND"), True),
        (crate("Zlib OR MIT", "Its Zlib", "NOT FOUND"), False),
        (crate("Zlib AND MIT", "Its Zlib", "NOT FOUND"), True),
    ],
)
def test_the_standard_text_stands_in_for_a_needed_one_that_a_crate_lacks(bundle, one, gets_standard_text):
    assert ("The standard MIT" in bundle.conda("uv", RUST, one).listing()) == gets_standard_text


@pytest.mark.parametrize(
    "one",
    [crate("MIT", "A text", version="0.24.0"), crate("Odd", "NOT FOUND"), crate("MIT AND Odd", "A text", "NOT FOUND")],
)
def test_a_crate_without_a_text_for_its_version_stops_the_build(bundle, one):
    with pytest.raises(SystemExit, match=r"asn1 0\.25\.1"):
        bundle.conda("uv", RUST, one).listing()


def test_a_library_beside_a_wheel_gets_its_releases_text_or_names_the_nearest(bundle):
    libraries = {"solv.libs/liblzma-51a76f52.so.5.2.4": ELF, "solv.libs/libxml2-d26e2e37.so.2.9.7": ELF}
    text = bundle.wheel("solv", libraries).wheel("certifi").listing()
    for words in ("The text of xz 5.2.4", "libxml2 2.9.7 in solv, with the texts of 2.9.8", "The standard MPL-2.0"):
        assert words in text


@pytest.mark.parametrize(
    ("name", "path", "content"),
    [("new", "new/new.so", ELF), ("solv", "solv/_solv.so", RUST), ("solv", "solv.libs/libnew-51a76f52.so.1", ELF)],
)
def test_a_binary_whose_contents_are_not_known_stops_the_build(bundle, name, path, content):
    with pytest.raises(SystemExit, match=path):
        bundle.wheel(name, {path: content}).listing()


def test_a_wheel_without_a_text_stops_the_build(bundle):
    with pytest.raises(SystemExit, match="bare"):
        bundle.wheel("bare", text="").listing()
