class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  compiler:
    description: The gcc for the module's build, such as V(gcc-12), where the default one would fail.
    type: str
"""
