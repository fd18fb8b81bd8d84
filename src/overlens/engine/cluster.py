"""Connect to a Dask cluster, or start one on this machine."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from overlens.engine.workers import core_count
from overlens.errors import OverlensError
from overlens.extras import require_extra

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | Client"  # a scheduler's address, "local", or a client that stays the caller's

_CONNECT_S = _FIRST_WORKER_S = 10
_LOOPBACK = "127.0.0.1"
# Ctrl-C reaches the workers too, and each would print a traceback. The client closes them.
_LEAVE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


class ClusterError(OverlensError):
    """A cluster cannot be reached, or cannot do the work."""


@contextmanager
def connect(cluster: Cluster, workers: int | None = None) -> Iterator[Any]:
    """Yield a `distributed.Client` whose workers run this same overlens. `workers` is the size of a local cluster."""
    require_extra("cluster")
    with ExitStack() as stack:
        if cluster == "local":
            cluster = stack.enter_context(_local_cluster(workers or core_count())).scheduler_address
        client: Any = cluster
        if isinstance(cluster, str):
            stack.enter_context(_quietly())
            client = stack.enter_context(_client_of(cluster))
        _require_workers(client)
        require_same_version(client)
        yield client


@cache
def code_version() -> str:
    """Return a digest of overlens' source, which tells apart even two commits of one release."""
    files = sorted(Path(__file__).parents[1].rglob("[!.]*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(file.read_bytes().replace(b"\r", b"") for file in files)).hexdigest()[:16]


def require_same_version(client: Any) -> None:
    for worker, version in client.run(code_version, on_error="return").items():
        # One that has just died cannot answer, and is no reason to stop.
        if version != code_version() and not isinstance(version, OSError):
            raise ClusterError(
                f"The worker at {worker} lacks overlens, or has another version of it. "
                "Install the same on every machine, and start the workers again."
            )


def _local_cluster(workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},  # its health checks would still take port 8787
        memory_limit=0,  # an equal share of memory is too little for a large model
        preload=[_LEAVE_CTRL_C],
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs pages of tracebacks over a lost connection, which we report in one line."""

    def not_dask(record: logging.LogRecord) -> bool:
        return record.name != "distributed.client" and "distributed" not in repr(record.exc_info) + record.getMessage()

    loggers = [logging.getLogger(name) for name in ("distributed.client", "asyncio", "tornado.application")]
    for logger in loggers:
        logger.addFilter(not_dask)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(not_dask)


def _client_of(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address!r}: {str(error).rstrip('.')}. "
            "Give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786, or: local."
        ) from None


def _require_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
    except TimeoutError:
        address = client.scheduler.address
        raise ClusterError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
