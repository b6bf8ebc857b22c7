class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kernel:
    description: The kernel's release, as C(uname -r) prints it.
    type: str
    required: true
  version:
    description: The driver's version.
    type: str
    required: true
"""
