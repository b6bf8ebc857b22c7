"""The Jinja2 templates in templates/. Values are only ever data to them, never templates themselves."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Environment, Template


@cache
def _environment(brackets: bool) -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.overlay("[%", "%]", "[[", "]]") if brackets else environment


def compile_ahead(*templates: str) -> None:
    """Compile these templates, for a caller that has time now and will render them later."""
    for template in templates:
        _compiled(template)


def render(template: str, **values: object) -> str:
    return _compiled(template).render(values)


def _compiled(template: str) -> Template:
    """In a playbook's template the tags are square brackets, and the braces are left for Ansible."""
    return _environment(template.endswith(".yml.j2")).get_template(template)
