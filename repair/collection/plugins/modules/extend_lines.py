DOCUMENTATION = r"""
module: extend_lines
short_description: Add words to lines
description:
  - Adds archive components to the lines of an apt source, so that the plan never holds the source's address.
options:
  words:
    description: For each of the lines, the words, separated by spaces.
    type: list
    elements: str
    required: true
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.file_lines
"""

EXAMPLES = r"""
- name: Add words to lines
  stackfix.nvidia.extend_lines:
    number: 2
    path: /etc/apt/sources.list
    lines:
      - 1
    words:
      - contrib non-free
"""
