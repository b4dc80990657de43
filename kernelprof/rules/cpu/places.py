"""Tells whose code a sample fell in."""

import re

from kernelprof.model.cpu import NUMBA, Mix, Site


def _library_is(pattern: str, site: Site) -> bool:
    return bool(re.match(pattern, site.library or ""))


def in_numba(site: Site) -> bool:
    return site.library == NUMBA


def in_numpy(site: Site) -> bool:
    return _library_is("_multiarray_umath", site)


def in_blas(site: Site) -> bool:
    return _library_is("lib.*blas|libmkl", site)


def in_interpreter(site: Site) -> bool:
    return _library_is(r"(lib)?python\d", site)


def in_libm(site: Site) -> bool:
    return _library_is(r"libm[.-]", site)


def in_libc(site: Site) -> bool:
    return _library_is(r"libc[.-]", site)


def hottest(mix: Mix) -> str:
    library, function = next(iter(mix.functions))
    return f"`{function}` of {library}" if function else str(library)
