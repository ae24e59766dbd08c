"""Connect to a `dask.distributed` scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .tasks import run_each

__all__ = ["connected", "run_each"]

CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None, timeout: float = CONNECT_SECONDS) -> Iterator[Any]:
    """Yield a client that all Dask work in the `with` block uses; or None for no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A cluster needs dask.distributed: pip install 'napari-ucm[cluster]'") from error
    try:
        client = Client(address, timeout=timeout)
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield client
