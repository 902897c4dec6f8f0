"""The way to a Dask scheduler. Dask's errors become Posterity's here."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from posterity.core.extras import require
from posterity.core.notices import warn
from posterity.errors import InputError, PosterityError, printable, quoted

_PATIENCE = 10  # seconds to wait for a scheduler


def usable_cpus() -> int:
    """The processors that this process may use, within its affinity and its container's quota."""
    return int(require("dask.system", "dask").cpu_count())


def local_cluster(workers: int) -> Any:
    """On loopback alone. A scheduler serves a health page even with no dashboard, by default on port 8787."""
    return require("distributed", "dask").LocalCluster(
        host="127.0.0.1",
        processes=True,
        n_workers=workers,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


class Scheduler:
    """Connected, or for the address "local" started, until `stack` is closed."""

    def __init__(self, address: str, files: int, stack: ExitStack) -> None:
        distributed = require("distributed", "dask")
        self._address = address
        if not isinstance(address, str) or (address != "local" and ":" not in address):
            raise InputError(f"--cluster {quoted(address)} is neither local nor an address such as tcp://HOST:8786.")
        with self._failing("can't be reached"):
            if address == "local":
                address = stack.enter_context(local_cluster(min(usable_cpus(), files))).scheduler_address
            self._client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
        stack.callback(self._client.close)
        if not self.threads():
            warn(f"The cluster {quoted(address)} has no workers yet. Waiting.")

    @contextmanager
    def _failing(self, how: str = "failed") -> Iterator[None]:
        try:
            yield
        except PosterityError:
            raise
        except Exception as error:  # whatever a worker raised, too
            reason = printable(f"{type(error).__name__}: {error}".partition("\n")[0][:300].rstrip(". "))
            raise PosterityError(
                f"The cluster {quoted(self._address)} {how} ({reason}). Its scheduler must be up, both it and the "
                "workers need Posterity installed, and a worker needs the memory for a file's rows."
            ) from None

    def threads(self) -> int:
        with self._failing():
            return sum(self._client.nthreads().values())

    def submit(self, task: Callable[..., Any], *futures: Any, priority: int) -> Any:
        with self._failing():
            return self._client.submit(task, *futures, key=f"posterity-{os.urandom(16).hex()}", priority=priority)

    def result(self, future: Any) -> Any:
        with self._failing():
            return future.result()
