"""Where the single file unpacks itself, and what it keeps apart from its caller."""

import pytest

from tests.bed.image import fitted
from tests.dist.shipped import FILE, VERSION_LINE, built, with_file

pytestmark = pytest.mark.slow
STORE = "/home/admin/.cache/stackfix-unpacked-1000"
WHERE = f"./{FILE} --bundled-python -I -c 'import sys; print(sys.prefix)'"
TLS_SERVER = """
import http.server, os, ssl
server = http.server.HTTPServer(("127.0.0.1", 8443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/root/site.crt", "/root/site.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
os.fork() or server.serve_forever()
"""
BROKEN_OPENSSL = "config_diagnostics=1\nopenssl_conf=a\n[a]\nproviders=b\n[b]\nnone=c\n[c]\nactivate=1\n"


@pytest.fixture
def machine(boot):
    return with_file(boot(fitted()))


def admin(machine, line, **options):
    return machine.run(line, user="admin", **options)


def place(machine, prefix="", **options):
    """Return the directory under which it has unpacked itself."""
    return admin(machine, prefix + WHERE, **options).stdout.partition("/stackfix-unpacked-")[0]


def remount(machine, options, *directories):
    for directory in directories:
        machine.run(f"mount --bind {directory} {directory}; mount -o remount,bind,{options} {directory}")


def test_first_runs_at_once_share_one_copy_and_later_runs_leave_it_alone(machine):
    runs = [machine.start(f"./{FILE} --version", user="admin") for _ in range(3)]
    assert [run.wait().output for run in runs] == [VERSION_LINE] * 3
    listing = f"find {STORE} ! -name used ! -name checked ! -name '0.*' -printf '%p %i %C@\\n'"
    before = machine.run(listing).stdout
    admin(machine, f"./{FILE} plan --example")
    assert machine.run(listing).stdout == before
    assert len(machine.run(f"ls -d {STORE}/*/").stdout.split()) == 1


def test_a_read_only_home_and_a_noexec_tmp_are_passed_over(machine):
    remount(machine, "ro", "/home/admin")
    remount(machine, "noexec", "/tmp", "/var/tmp")
    assert place(machine) == "/dev/shm"
    assert "to install" in admin(machine, f"./{FILE} plan --example cuda-swaps-driver").stdout


def test_with_no_place_it_gives_each_reason_and_its_advice_works(machine):
    remount(machine, "noexec", "/home/admin", "/tmp", "/dev/shm")
    machine.run("mount -t tmpfs -o size=20m,mode=1777 - /var/tmp; install -d -o admin /srv/mine")
    refused = admin(machine, f"sh {FILE} --version", check=False)
    assert (refused.returncode, refused.stdout) == (3, "")
    assert f"{STORE}: is mounted noexec" in refused.stderr
    assert "/var/tmp/stackfix-unpacked-1000: has less than" in refused.stderr
    mistyped = admin(machine, f"XDG_CACHE_HOME=/srv/mine sh {FILE} plna", check=False)
    assert f"sh ./{FILE} --help" in mistyped.stderr


def test_a_copy_keeps_working_on_a_disk_that_has_filled_up(machine):
    machine.run("mkdir /home/admin/.cache; mount -t tmpfs -o size=300m,uid=1000,mode=700 - /home/admin/.cache")
    assert place(machine) == "/home/admin/.cache"
    admin(machine, "cat /dev/zero > .cache/full", check=False)
    assert place(machine) == "/home/admin/.cache"


def test_a_run_that_is_killed_while_unpacking_leaves_nothing_that_the_next_one_uses(machine):
    first = machine.start(f"./{FILE} --version", user="admin")
    machine.run(f"until [ -e {STORE}/partial/lib ]; do sleep 0.01; done; kill -KILL -{first.pid}", timeout=60)
    assert first.wait().stdout == ""
    assert admin(machine, f"./{FILE} --version").output == VERSION_LINE
    assert not machine.exists(f"{STORE}/partial")


@pytest.mark.parametrize(
    "damage",
    ["rm lib/python3*/site-packages/repair/knowledge/tables/*", ": > lib/libz-sf.1", "rm listing", "rm -r ./*"],
)
def test_a_damaged_copy_is_replaced(machine, damage):
    place(machine)
    admin(machine, f"cd {STORE}/*/; {damage}")
    assert "to install" in admin(machine, f"./{FILE} plan --example cuda-swaps-driver").stdout


def test_a_file_that_a_crash_left_empty_is_found_at_the_next_boot(machine):
    place(machine)
    place(machine)  # this one records the check
    admin(
        machine, f"cd {STORE}/*/; truncate -s 0 lib/python3*/__pycache__/argparse.*; sed -i 's/^[^ ]*/earlier/' checked"
    )
    assert admin(machine, f"./{FILE} --version").output == VERSION_LINE


def test_other_versions_go_once_they_have_not_been_used_for_a_week(machine):
    admin(machine, f"umask 077; mkdir -p {STORE}/old {STORE}/recent; cd {STORE}; touch recent/used")
    admin(machine, f"touch -d '8 days ago' {STORE}/old/used")
    place(machine)
    assert (machine.exists(f"{STORE}/old"), machine.exists(f"{STORE}/recent")) == (False, True)


def test_an_incomplete_file_says_so_even_beside_an_unpacked_copy(machine):
    place(machine)
    refused = admin(machine, f"truncate -s 20M {FILE}; ./{FILE} --version", check=False)
    assert (refused.returncode, refused.output) == (3, "stackfix: This file is damaged or incomplete. Copy it again.\n")


def test_root_takes_neither_a_users_copy_nor_a_users_variables(machine):
    place(machine)
    variables = {"XDG_CACHE_HOME": "/home/admin/.cache", "PYTHONEXECUTABLE": "/home/admin/bin/python3"}
    assert place(machine, "sudo -E ", env=variables) == "/var/cache"
    assert machine.run("find /home/admin -user root").stdout == ""


def test_root_passes_over_places_that_others_can_change(machine):
    machine.run("chmod g+w /var/cache; install -d -o guest /root/.cache")
    machine.run("install -d -m 700 -o guest /var/tmp/stackfix-unpacked-0")
    assert place(machine, "sudo ") == "/tmp"


def test_it_starts_from_anywhere_under_any_name_and_prints_that_name(machine):
    admin(machine, f"mkdir -p 'my home/bin' gone; cp {FILE} 'my home/bin/sf'")
    odd = {"HOME": "/home/admin/my home", "PATH": "/home/admin/my home/bin:/usr/bin"}
    assert ": sf --help" in admin(machine, "sf plna", env=odd, check=False).stderr
    assert admin(machine, "cd gone; rmdir ../gone; sf --version", env=odd).stdout == VERSION_LINE
    assert machine.run("runuser", "-u", "guest", "--", built(FILE), "--version", cwd="/root").output == VERSION_LINE
    assert admin(machine, f"env -i bash --posix {FILE} --version").output == VERSION_LINE
    assert "79" in admin(machine, f"./{FILE} explain", input="NVRM: Xid (PCI:0000:01:00): 79,\n", check=False).stdout


def test_the_callers_settings_do_not_reach_the_bundle_and_reach_its_children_unchanged(machine):
    admin(machine, "mkdir mine; cd mine; echo 'raise SystemExit(9)' | tee argparse.py yaml.py")
    admin(machine, "cd mine; touch libcrypto.so.3 libssl.so.3 libffi.so.8; cat > ssl.cnf", input=BROKEN_OPENSSL)
    mine = "/home/admin/mine"
    settings = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "CDPATH", "store", "uid"), mine)
    settings |= {"OPENSSL_CONF": f"{mine}/ssl.cnf", "TAR_OPTIONS": "--bad", "GZIP": "--bad", "LC_ALL": "C.UTF-8"}
    script = "import ctypes, os, ssl, yaml; ssl.create_default_context(); os.system('env')"

    inside = admin(machine, f'./{FILE} --bundled-python -I -c "{script}"', env=settings).stdout
    assert sorted(inside.splitlines()) == sorted(admin(machine, "env", env=settings).stdout.splitlines())
    assert "to install" in admin(machine, f"./{FILE} plan --example cuda-swaps-driver", env=settings).stdout
    assert "core" in admin(machine, f"{STORE}/*/bin/ansible-playbook --version", env=settings).stdout


def test_the_systems_libraries_get_the_systems_dependencies(machine):
    script = "import ctypes, lzma, ssl, zlib; ctypes.CDLL('libkmod.so.2'); print(open('/proc/self/maps').read())"
    loaded = admin(machine, f'./{FILE} --bundled-python -I -c "{script}"').stdout
    assert "/usr/lib/x86_64-linux-gnu/liblzma.so.5" in loaded
    assert "/usr/lib/x86_64-linux-gnu/libcrypto.so.3" in loaded


def test_it_trusts_what_the_system_trusts(machine):
    certificate = "-newkey rsa:2048 -nodes -keyout site.key -out site.crt -addext subjectAltName=IP:127.0.0.1"
    machine.run(f"openssl req -x509 -subj /CN=site {certificate}")
    machine.run("python3", "-c", TLS_SERVER)
    script = "from repair.backends.key_routes import _get; _get('https://127.0.0.1:8443/')"
    fetch = f'./{FILE} --bundled-python -I -c "{script}"'
    assert "CERTIFICATE_VERIFY_FAILED" in admin(machine, fetch, check=False).stderr
    machine.run("cp site.crt /usr/local/share/ca-certificates; update-ca-certificates")
    admin(machine, fetch)


def test_it_prints_the_licences_of_its_parts(machine):
    text = admin(machine, f"./{FILE} --licenses").stdout
    for words in ("ansible-core", "GNU GENERAL PUBLIC LICENSE", "PYTHON SOFTWARE FOUNDATION", "openssl", "libxml2"):
        assert words in text
    for words in ("Mozilla Public License", "Rust Standard Library", "Kirill Simonov", "Jason Evans"):
        assert words in text
    for crate in ("aho-corasick", "asn1", "pyo3", "reqwest"):
        assert f"\n  {crate} " in text
