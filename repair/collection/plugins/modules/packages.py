DOCUMENTATION = r"""
module: packages
short_description: Install and remove packages in one transaction
description:
  - Runs apt or dnf once, with every package at its version. It first simulates the transaction, and refuses
    one that would do more than is listed. It also finishes what an interrupted package manager left.
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.transaction
  - stackfix.nvidia.compiler
"""

EXAMPLES = r"""
- name: Install and remove packages in one transaction
  stackfix.nvidia.packages:
    number: 2
    install:
      - nvidia-driver-580 580.95.05-0ubuntu1
    remove:
      - nvidia-driver-535 535.288.01-0ubuntu1
    wanted:
      - nvidia-driver-580
"""
