DOCUMENTATION = r"""
module: trial_build
short_description: Try the module's build before changing the driver
description:
  - Builds the downloaded source in a scratch directory, and ends the run if it does not compile.
options:
  package:
    description: The version of the driver's packages, under which a failure is recorded.
    type: str
    required: true
  packages:
    description: The new packages that the build needs. They are installed first, and removed again if it
      fails.
    type: list
    elements: str
  sources:
    description: The packages that hold the module's source.
    type: list
    elements: str
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.compiler
  - stackfix.nvidia.module_build
"""

EXAMPLES = r"""
- name: Try the module's build before changing the driver
  stackfix.nvidia.trial_build:
    number: 2
    kernel: 6.8.0-51-generic
    version: 580.95.05
    package: 580.95.05-0ubuntu1
    sources:
      - nvidia-kernel-source-580
"""
