"""Python finds this file only where the extension of the same name was not built."""

from kernelprof.common.errors import NoCoreError

raise NoCoreError(
    "this kernelprof was installed without its native core, so it can read profiles but not record "
    "them. The core needs Linux and a C++17 compiler: with those, install kernelprof again"
)
