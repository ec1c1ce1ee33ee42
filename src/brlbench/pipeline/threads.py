"""Libraries start a thread for every core that they see, in every rank, unless they are told otherwise."""

_LIBRARIES = "OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "RAYON"
_OTHERS = (
    *("PJRT_NPROC", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
    *("POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT", "VECLIB_MAXIMUM_THREADS"),
)


def thread_limits(cores: int) -> dict[str, str]:
    """Environment variables for a process that is yet to start. PyTorch follows OMP's, and JAX PJRT's."""
    return dict.fromkeys([*(f"{library}_NUM_THREADS" for library in _LIBRARIES), *_OTHERS], str(cores))
