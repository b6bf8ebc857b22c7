"""`python3 -m repair`. Any Python must be able to read this file, so that one that is too old is told so."""

import sys

_ADVICE = """
To run it with nothing to install, take the single file, stackfix-VERSION-linux-x86_64. It brings its own Python.
`make dist` builds it on any working machine: see docs/install.md.
Or install this checkout with its dependencies, under Python 3.10 or later: pipx install .
"""
_EXIT_BAD_INPUT = 3

if sys.version_info < (3, 10):  # noqa: UP036
    sys.stderr.write("stackfix: This Python, " + sys.version.split()[0] + ", is too old." + _ADVICE)
    sys.exit(_EXIT_BAD_INPUT)

try:
    from repair.cli.main import run_as_program

    run_as_program()
except ImportError as error:
    package = (error.name or "repair").partition(".")[0]
    if package == "repair":
        raise
    sys.stderr.write("stackfix: This Python lacks " + package + ", or has too old a version of it." + _ADVICE)
    sys.exit(_EXIT_BAD_INPUT)
