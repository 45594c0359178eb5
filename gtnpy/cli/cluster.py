"""Running a corpus job on a Dask cluster, whose workers need none of this machine's files.

All that we put on the cluster is tasks. The scheduler forgets a client's tasks when its connection
closes, so nothing stays behind, however this process ends. A worker dies of a message that it cannot
unpickle, so Dask sees only bytes and the standard library's objects until a task runs.
"""

import functools
import pickle
import pkgutil
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from gtnpy.cli.corpus import AHEAD, Batch, Failure, Job, Results, Wait, batches, in_order, run_batch
from gtnpy.cli.utterances import Utterance
from gtnpy.core.extras import require

distributed = require("distributed", "dask")
_FEWEST_THREADS = 4  # To plan for, since workers may join later.
# As source text, this imports gtnpy inside the task, where a failure is only the task's.
_TASK = f"resolve_name('{__name__}:_run_on_worker')(load_job, files)"

# A worker's jobs, each unpickled once, and kept for as long as Dask keeps its loader.
_jobs: weakref.WeakKeyDictionary[Callable[[], Job], Job] = weakref.WeakKeyDictionary()
_jobs_lock = threading.Lock()


def _run_on_worker(load_job: Callable[[], Job], files: bytes) -> bytes:
    with _jobs_lock:
        if load_job not in _jobs:
            _jobs[load_job] = load_job()
        job = _jobs[load_job]
    batch = [Utterance(Path(name), *fields) for name, *fields in pickle.loads(files)]
    return pickle.dumps(run_batch(job, batch))


def _submit(client: Any, name: str, *call: Any, **keywords: Any) -> Any:
    with warnings.catch_warnings():
        # Scattered data dies with its worker. The scheduler keeps a task's, and can run it again.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, **keywords, key=f"{name}-{uuid.uuid4().hex}", pure=False)


def _send_job(client: Any, job: Job) -> Any:
    """The future of a function that unpickles the job.

    Dask takes a function to be small, and so copies it to every worker, where it would send all the
    work to the holder of large bytes. The job's arrays share the buffers' memory.
    """
    views: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(job, protocol=5, buffer_callback=views.append)
    buffers = [bytearray(view.raw()) for view in views]
    return _submit(client, "gtnpy-job", functools.partial, pickle.loads, pickled, buffers=buffers)


def _portable(utterance: Utterance) -> tuple[str, str | None, bytes, str | None]:
    """A pickled Path does not open on another system, or in some other versions of Python."""
    return utterance.path.name, utterance.text, utterance.read(), utterance.key


def _start(client: Any, load_job: Any, batch: Batch) -> Wait:
    """Reads a batch's files here and sends them off. Those that cannot be read fail at once."""
    loaded = run_batch(_portable, batch)
    readable = [each for each in loaded if not isinstance(each, Failure)]
    failures = [each if isinstance(each, Failure) else None for each in loaded]
    names = {
        "resolve_name": pkgutil.resolve_name,
        "load_job": load_job,
        "files": pickle.dumps(readable),
    }
    future = _submit(client, "gtnpy-batch", eval, _TASK, names)
    count = len(readable)

    def wait() -> list[Any]:
        try:
            results = iter(pickle.loads(future.result()))
        except distributed.KilledWorker:
            results = iter([Failure("each worker that tried its batch of files died")] * count)
        return [next(results) if failure is None else failure for failure in failures]

    return wait


def run_on_cluster(job: Job, corpus: Sequence[Utterance], address: str) -> Results:
    """Like `run_locally`. The work of a worker that stops is done again by another."""
    with distributed.Client(address, set_as_default=False) as client:
        try:
            threads = max(sum(client.nthreads().values()), _FEWEST_THREADS)
            start = functools.partial(_start, client, _send_job(client, job))
            yield from in_order(start, batches(corpus, threads), AHEAD * threads)
        except (ImportError, AttributeError) as error:  # No gtnpy, or one with other names.
            raise ImportError(f"{address}: every worker needs the same gtnpy ({error})") from None
        except CancelledError as error:
            raise ConnectionError(f"{address}: the cluster dropped the job ({error})") from None
