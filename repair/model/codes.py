"""The codes of findings, of explained causes and of blocked plans. docs/reference/findings.md describes each."""

from enum import Enum


class Code(str, Enum):
    """The values appear in JSON and in stored plans, so they never change."""

    # The driver and the kernel
    DRIVER_NOT_LOADED = "driver-not-loaded"
    DRIVER_LIBRARY_MISMATCH = "driver-library-mismatch"
    DRIVER_TOO_OLD = "driver-too-old"
    GPU_DROPPED_BY_DRIVER = "gpu-dropped-by-driver"
    GPU_TOO_NEW_FOR_DRIVER = "gpu-too-new-for-driver"
    OPEN_MODULE_REQUIRED = "open-module-required"
    PROPRIETARY_MODULE_REQUIRED = "proprietary-module-required"
    MODULE_NOT_BUILT = "module-not-built"
    KERNEL_HELD = "kernel-held"
    SECURITY_UPDATE = "security-update"
    DRIVER_LEFT_OVER = "driver-left-over"
    NEWER_RELEASE = "newer-release"
    BRANCH_ENDED = "branch-ended"
    NOUVEAU_LOADED = "nouveau-loaded"
    SECURE_BOOT = "secure-boot"
    UVM_FAULT = "uvm-fault"
    FABRIC_MANAGER = "fabric-manager"
    HARDWARE_FAULT = "hardware-fault"
    GPU_NOT_ANSWERING = "gpu-not-answering"
    NO_GPU = "no-gpu"

    # The display
    DISPLAY_CONFIG = "display-config"
    DISPLAY_INCOMPLETE = "display-incomplete"

    # Packages
    PACKAGE_CONFLICT = "package-conflict"
    DPKG_INTERRUPTED = "dpkg-interrupted"
    PACKAGE_SETUP_LOST = "package-setup-lost"
    OTHER_PACKAGE_FAILED = "other-package-failed"
    PACKAGE_LOCK = "package-lock"
    RUNFILE_CONFLICT = "runfile-conflict"
    REPO_KEY = "repo-key"
    REPO_CONFLICT = "repo-conflict"
    MODULAR_FILTERING = "modular-filtering"
    UPGRADE_WOULD_BREAK = "upgrade-would-break"
    PINS_OUTDATED = "pins-outdated"
    UPGRADE_STOPPED = "upgrade-stopped"
    UNFINISHED_CHANGE = "unfinished-change"
    CONTAINER_TOOLKIT = "container-toolkit"

    # Toolkits and libraries
    GPU_TOO_OLD = "gpu-too-old"
    GPU_TOO_NEW = "gpu-too-new"
    CUDNN_MISMATCH = "cudnn-mismatch"
    TOOLKIT_MISMATCH = "toolkit-mismatch"
    LIBRARY_MISSING = "library-missing"
    LIBRARY_SHADOWED = "library-shadowed"
    HOST_COMPILER = "host-compiler"
    PTX_TOO_NEW = "ptx-too-new"

    # What stackfix does not know, or leaves alone
    GPU_UNKNOWN = "gpu-unknown"
    VERSION_UNKNOWN = "version-unknown"
    WSL = "wsl"
    CONTAINER = "container"
    JETSON = "jetson"
    DGX = "dgx"
    IMAGE_MANAGED = "image-managed"
    GPU_PASSED_THROUGH = "gpu-passed-through"
    PRIME_OFF = "prime-off"
    DRIVER_ELSEWHERE = "driver-elsewhere"
    WSL_DRIVER = "wsl-driver"
    RUNFILE = "runfile"
    NOT_PINNED = "not-pinned"
    CUDA_METAPACKAGE = "cuda-metapackage"
    TOOLKIT_NOT_ON_PATH = "toolkit-not-on-path"
    CONTAINER_RUNTIME = "container-runtime"
    CDI_SPEC = "cdi-spec"
    CONTAINER_CONFIG = "container-config"
    CONTAINER_SNAP = "container-snap"
    CONTAINER_CGROUPS = "container-cgroups"
    ENGINE_RESTART = "engine-restart"
    GPU_COMPUTES = "gpu-computes"
    GPU_TEST_FAILED = "gpu-test-failed"
    ENVIRONMENT_BUILD = "environment-build"
    WORKLOAD_BUILD = "workload-build"
    IMAGE_PLATFORM = "image-platform"
    PYTHON_MISMATCH = "python-mismatch"
    CPU_ONLY_BUILD = "cpu-only-build"
    OUT_OF_MEMORY = "out-of-memory"
    APPLICATION_BUG = "application-bug"
    NOT_GPU = "not-gpu"

    # Only as the reason why a plan is blocked
    NOT_AVAILABLE = "not-on-offer"
    WOULD_REMOVE = "would-remove"
    LICENCE_NEEDED = "licence-needed"
    OTHER_MODULES = "other-modules"
    GPUS_IRRECONCILABLE = "gpus-irreconcilable"
    UNSUPPORTED_DISTRIBUTION = "unsupported-distribution"
    APT_FILES_MOVED = "apt-files-moved"
    NEEDS_MACHINE = "needs-machine"
    KEY_UNAVAILABLE = "key-unavailable"
    WRONG_KEY = "wrong-key"
    REPOSITORY_UNAVAILABLE = "repository-unavailable"
    ROLLBACK_BLOCKED = "rollback-blocked"
    BACKUP_PRUNED = "way-back-pruned"

    def __str__(self) -> str:
        return self.value


WRONG_MODULE_FLAVOUR = (Code.OPEN_MODULE_REQUIRED, Code.PROPRIETARY_MODULE_REQUIRED)
