"""The metrics, the alert rules and the timer, before Debian's promtool, node_exporter and systemd-analyze."""

import re
from dataclasses import replace

import pytest

from repair.cli.hosts import EXAMPLES
from repair.machine.snapshot import load, save
from tests.bed.cache import CHECKOUT, cached
from tests.bed.debian import debian_535
from tests.bed.environment import CHECKOUT_INSIDE
from tests.bed.lab import Lab
from tests.bed.machine import inside
from tests.bed.shell import sh

PACKAGES = ("prometheus", "prometheus-node-exporter")
COLLECTOR = "/var/lib/prometheus/node-exporter"
RECIPES = f"{CHECKOUT_INSIDE}/monitoring"
SCRAPE = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9100/metrics').read().decode())"


@pytest.fixture(scope="module")
def programs():
    def unpack(folder):
        sh("apt-get", "-oAPT::Sandbox::User=root", "download", *PACKAGES, cwd=folder)
        for package in folder.glob("*.deb"):
            sh("dpkg-deb", "-x", package, folder)

    return inside(cached("prometheus", PACKAGES, unpack) / "usr/bin")


def test_the_timers_command_and_a_lab_feed_node_exporter(boot, programs, tmp_path):
    machine = boot(debian_535())
    machine.run(f"mkdir -p {COLLECTOR}; cp {RECIPES}/stackfix-verify.* /etc/systemd/system")
    assert machine.run("systemd-analyze verify /etc/systemd/system/stackfix-verify.*").output == ""
    command = re.search("ExecStart=(.*)", (CHECKOUT / "monitoring/stackfix-verify.service").read_text())[1]
    machine.run(f"umask 077; {command}")

    odd = replace(load(EXAMPLES / "upgrade-dropped-gpu.json"), name='a"b\\c\né\udcff')
    machine.write("/tmp/odd.json", save(odd, tmp_path / "odd.json").read_text())
    files = ("/tmp/odd.json", "/tmp/odd.json", "/tmp/absent.json")
    assert (
        machine.stackfix("verify", "--json", "--prometheus", f"{COLLECTOR}/lab.prom", "--snapshot", *files).returncode
        == 3
    )
    machine.run(f"for file in {COLLECTOR}/*; do {programs}/promtool check metrics < $file; done")

    options = ("--web.listen-address=127.0.0.1:9100", "--collector.disable-defaults", "--collector.textfile")
    exporter = machine.start(
        programs / "prometheus-node-exporter", *options, f"--collector.textfile.directory={COLLECTOR}", user="guest"
    )
    scraped = machine.run(f'until python3 -c "{SCRAPE}" 2>/dev/null; do sleep 0.1; done', timeout=60).stdout
    assert "node_textfile_scrape_error 0" in scraped and "level=error" not in exporter.output
    assert sorted(re.findall(r"(?m)^stackfix_state\{.*\} (\d)$", scraped)) == ["0", "2", "2", "3"]
    assert 'stackfix_state{host="lab-01"} 0' in scraped
    in_rules = re.findall(r"stackfix_\w+", (CHECKOUT / "monitoring/alerts.yml").read_text())
    assert set(in_rules) <= set(re.findall(r"(?m)^stackfix_\w+", scraped))

    machine.run(programs / "promtool", "check", "rules", f"{RECIPES}/alerts.yml")
    machine.run(programs / "promtool", "test", "rules", f"{CHECKOUT_INSIDE}/tests/system/monitoring/alerts_test.yml")


@pytest.mark.slow
def test_a_lab_run_that_is_stopped_ends_ansible_and_replaces_the_last_result():
    with Lab() as lab:
        lab.add("a", debian_535())
        lab.add("hung", debian_535()).run("sed -i '1i touch /tmp/reached; sleep 600' /home/admin/.bashrc")
        lab.write("lab.prom", 'stackfix_state{host="a"} 0\n')
        run = lab.start("verify", "--prometheus", "lab.prom")
        lab.hosts["hung"].run("until [ -e /tmp/reached ]; do sleep 0.1; done", timeout=120)
        lab.run("kill", run.pid)
        assert run.wait(60).returncode == 143
        assert re.findall("(?m)^stackfix_state.*", lab.run("cat lab.prom").stdout) == ['stackfix_state{host=""} 3.0']
        lab.run("while pgrep -f '[a]nsible-playbook'; do sleep 0.1; done", timeout=30)
        assert lab.run("find /tmp -name 'stackfix-*'").stdout == ""
