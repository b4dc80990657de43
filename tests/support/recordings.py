"""Between recordings made by hand, files and profiles."""

import kernelprof as kp
from kernelprof.analysis.analysis import Analysis
from kernelprof.formats.reader import all_sources


def profile_of(recording):
    return kp.Profile(Analysis.of(recording))


def analysis_of(*paths, rank=None):
    return Analysis.load(all_sources(paths, rank), rank=rank)


def read(*paths, rank=None):
    return analysis_of(*paths, rank=rank).recording()
