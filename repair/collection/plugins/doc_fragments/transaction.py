class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  install:
    description: The packages to install, each as C(NAME VERSION). C(was VERSION) follows in brackets where
      one is replaced.
    type: list
    elements: str
  remove:
    description: The packages to remove, each as C(NAME VERSION).
    type: list
    elements: str
  wanted:
    description: The new packages to mark as manually installed. Every other mark stays as it was.
    type: list
    elements: str
  answers:
    description: Lines for C(debconf-set-selections).
    type: list
    elements: str
  unpurged:
    description: The removed packages that keep their configuration and data, since they are outside the stack.
    type: list
    elements: str
  left_alone:
    description: Packages outside the stack that are broken for reasons of their own, and stay so.
    type: list
    elements: str
  restored_files:
    description: Configuration files that someone deleted, and that come back.
    type: list
    elements: str
"""
