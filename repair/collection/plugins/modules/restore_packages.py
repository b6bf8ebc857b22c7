DOCUMENTATION = r"""
module: restore_packages
short_description: Restore packages from the backup
description:
  - Installs the saved packages in one transaction, and restores their configuration. It is a step of a rollback.
options:
  kept:
    description: Packages of the change that stay as they are, with their configuration.
    type: list
    elements: str
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.transaction
  - stackfix.nvidia.compiler
"""

EXAMPLES = r"""
- name: Restore packages from the backup
  stackfix.nvidia.restore_packages:
    number: 2
    install:
      - nvidia-driver-535 535.288.01-0ubuntu1
    remove:
      - nvidia-driver-580 580.95.05-0ubuntu1
"""
