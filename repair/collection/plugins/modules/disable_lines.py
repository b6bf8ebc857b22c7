DOCUMENTATION = r"""
module: disable_lines
short_description: Comment lines out
description:
  - Comments lines out by their numbers, so that the plan never holds the rest of a file that may have credentials
    in it.
options:
  replacements:
    description: For each of the lines, any line to put after it.
    type: list
    elements: str
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.file_lines
"""

EXAMPLES = r"""
- name: Comment lines out
  stackfix.nvidia.disable_lines:
    number: 2
    path: /etc/modprobe.d/local.conf
    lines:
      - 3
"""
