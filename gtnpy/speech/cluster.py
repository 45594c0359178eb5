"""Running a corpus job on a Dask cluster, whose workers need none of this machine's files."""

import functools
import pickle
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from gtnpy.extras import require
from gtnpy.speech.corpus import (
    AHEAD,
    Batch,
    Failure,
    Job,
    Results,
    Utterance,
    batches,
    in_order,
    run_batch,
)

distributed = require("distributed", "dask")
_FEWEST_THREADS = 4  # To plan for, since workers may join later.


class _Resident(distributed.WorkerPlugin):  # type: ignore[misc,name-defined]
    """The scheduler hands this to each worker once, including those that join or restart."""

    def __init__(self, job: Job) -> None:
        self.pickled = pickle.dumps(job)

    def setup(self, worker: Any) -> None:
        self.job, self.pickled = pickle.loads(self.pickled), b""


def _run(name: str, batch: bytes) -> list[Any]:
    return run_batch(distributed.get_worker().plugins[name].job, pickle.loads(batch))


def _start(client: Any, name: str, batch: Batch) -> Callable[[], list[Any]]:
    loaded = run_batch(lambda each: each._replace(data=each.path.read_bytes()), batch)
    readable = [each for each in loaded if not isinstance(each, Failure)]
    failures = [each if isinstance(each, Failure) else None for each in loaded]
    with warnings.catch_warnings():
        # Scattered data dies with its worker. The scheduler keeps a task's, and can run it again.
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(_run, name, pickle.dumps(readable), pure=False)
    count = len(readable)

    def wait() -> list[Any]:
        try:
            results = iter(future.result())
        except distributed.KilledWorker:
            results = iter([Failure("each worker that tried its batch of files died")] * count)
        return [failure or next(results) for failure in failures]

    return wait


def run_on_cluster(job: Job, corpus: Sequence[Utterance], address: str) -> Results:
    """Like `run_locally`. The work of a worker that stops is done again by another."""
    name = f"gtnpy-{uuid.uuid4().hex}"
    with distributed.Client(address, set_as_default=False) as client:
        try:
            client.register_plugin(_Resident(job), name=name)
        except ImportError as error:
            raise ImportError(
                f"{address}: the scheduler and workers need gtnpy ({error})"
            ) from None
        try:
            threads = max(sum(client.nthreads().values()), _FEWEST_THREADS)
            start = functools.partial(_start, client, name)
            yield from in_order(start, batches(corpus, threads), AHEAD * threads)
        except CancelledError as error:
            raise ConnectionError(f"{address}: the cluster dropped the job ({error})") from None
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(name)
