DOCUMENTATION = r"""
module: kernel_module
short_description: Make sure that a kernel has the NVIDIA module
description:
  - Fails unless the kernel ends up with a module of this driver version. It has DKMS build one if need be,
    and loads nothing.
options:
  dkms:
    description: DKMS builds the module. Otherwise a package brings it.
    type: bool
    default: false
  optional:
    description: Only report a failed build, as for a fallback kernel.
    type: bool
    default: false
extends_documentation_fragment:
  - stackfix.nvidia.runtime
  - stackfix.nvidia.step
  - stackfix.nvidia.compiler
  - stackfix.nvidia.module_build
"""

EXAMPLES = r"""
- name: Make sure that a kernel has the NVIDIA module
  stackfix.nvidia.kernel_module:
    number: 2
    kernel: 6.8.0-51-generic
    version: 580.95.05
    dkms: true
"""
