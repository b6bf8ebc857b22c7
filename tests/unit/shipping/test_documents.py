"""The man page that the build writes."""

import importlib
import re

import pytest

from tests.unit.shipping.test_binaries import PACKAGING


@pytest.fixture(autouse=True)
def _build_scripts(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGING)


def test_the_man_page_ends_with_the_usual_sections():
    headings = re.findall(r"(?m)^\.SH (.*)", importlib.import_module("packages").man_page())
    assert headings[-3:] == ["EXAMPLES", "EXIT STATUS", "FILES"]
