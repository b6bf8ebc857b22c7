"""The narrowed copy of apt's lists that a transaction runs on."""

import gzip

from repair.host.apt import list_files

NAME = "site_dists_s_main_binary-amd64_Packages"


def stanza(name, version="1"):
    return f"Package: {name}\nVersion: {version}\nDescription: x\n Package: in a description\nSHA256: 00\n"


def narrowed(tmp_path, files, *names):
    lists, folder = tmp_path / "li[s]ts", tmp_path / "narrow"
    lists.mkdir()
    for name, content in files.items():
        (lists / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    list_files.narrow(f"{lists}/", list(names), str(folder))
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_every_version_of_the_named_packages_is_kept_whole_and_nothing_else(tmp_path):
    wanted = [stanza("g++-12"), stanza("pci.ids"), stanza("libcuda1", "2"), stanza("libcuda1", "1")]
    others = [stanza("g-12"), stanza("pcixids"), stanza("libcuda1-361"), stanza("xlibcuda1")]
    text = "\n".join([wanted[0], *others, *wanted[1:]]).removesuffix("\n")
    found = narrowed(tmp_path, {NAME: text}, "g++-12", "pci.ids", "libcuda1:i386")
    assert found == {NAME: "".join(one + "\n" for one in wanted)}


def test_the_files_by_which_apt_trusts_a_source_come_along_and_none_is_added(tmp_path):
    files = {"a_InRelease": "a", "b_Release": "b", "b_Release.gpg": "signed", "c_Release": "c"}
    assert narrowed(tmp_path, {**files, "a_i18n_Translation-en": "x", "lock": ""}) == files


def test_a_compressed_list_is_read_and_a_damaged_or_empty_one_offers_nothing(tmp_path):
    files = {"a_Packages.gz": gzip.compress(stanza("dkms").encode()), "b_Packages.xz": b"junk", "c_Packages": ""}
    found = narrowed(tmp_path, files, "dkms")
    assert found == {"a_Packages": stanza("dkms") + "\n", "b_Packages": "", "c_Packages": ""}


def test_of_two_forms_of_a_list_the_plain_one_counts_as_it_does_for_apt(tmp_path):
    files = {"a_Packages.gz": gzip.compress(stanza("dkms", "1").encode()), "a_Packages": stanza("dkms", "2")}
    assert narrowed(tmp_path, files, "dkms") == {"a_Packages": stanza("dkms", "2") + "\n"}
