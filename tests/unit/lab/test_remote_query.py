"""A query hands over each answer as it comes, with a scripted Ansible."""

import ast
import hashlib
import threading
import time
from importlib.util import resolve_name

import pytest

from repair.deploy.ansible import Connection, Event
from repair.deploy.bundle import ROOT, asking_sources
from repair.host.ask import pack
from repair.lab.remote_query import RemoteQuery
from repair.model.errors import StackfixError


@pytest.fixture
def query(monkeypatch):
    """Ask hosts a and b. Host a answers at once, and Ansible then does `afterwards`."""

    def start(afterwards):
        def run_playbook(work, play, connection, on_event, cancelled, **options):
            (work / "project" / f"answer-{hashlib.sha256(b'a').hexdigest()}").write_text(pack({"boot": "1"}))
            on_event(Event("a", "", "ok"))
            on_event(Event("b", "", "started"))
            return afterwards(connection, cancelled)

        monkeypatch.setattr("repair.lab.remote_query.run_playbook", run_playbook)
        monkeypatch.setattr("repair.lab.remote_query._files", dict)
        answers = RemoteQuery(Connection(("inventory",))).query(["a", "b"], {})
        assert next(answers) == ("a", {"boot": "1"})
        return answers

    return start


def test_a_caller_that_gives_up_stops_ansible(query):
    stopped = threading.Event()

    def wait_for_b(connection, cancelled):
        while not cancelled():
            time.sleep(0.01)
        stopped.set()

    query(wait_for_b).close()
    assert stopped.is_set()


def test_a_host_that_ansible_never_finished_gets_its_last_words(query):
    ((_, error),) = query(lambda connection, cancelled: "Killed")
    assert error.message == "Ansible ended early: Killed"


def test_an_error_of_the_controller_reaches_the_caller(query):
    def fail(connection, cancelled):
        raise StackfixError("no-ansible", "Gone.")

    with pytest.raises(StackfixError, match="Gone"):
        list(query(fail))


def test_the_users_forks_stand(query, monkeypatch):
    monkeypatch.setenv("ANSIBLE_FORKS", "2")
    ((_, error),) = query(lambda connection, cancelled: str(connection.environment))
    assert error.message.endswith("{'ANSIBLE_TASK_TIMEOUT': '600'}")


def test_a_host_is_sent_every_module_that_its_reply_may_import():
    sources = asking_sources()
    for path, source in sources.items():
        package = path.rpartition("/")[0].replace("/", ".")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package).replace(".", "/")
                for stem in (module, *(f"{module}/{alias.name}" for alias in node.names)):
                    files = [file for file in (f"{stem}.py", f"{stem}/__init__.py") if (ROOT / file).is_file()]
                    assert set(files) <= sources.keys(), path
    assert "repair/host/actions/packages.py" not in sources
