class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  path:
    description: The file.
    type: str
    required: true
  lines:
    description: The numbers of the lines, counted from 1.
    type: list
    elements: int
    required: true
"""
