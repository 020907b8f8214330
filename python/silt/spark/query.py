"""`StreamingQuery`: a load that runs on a background thread."""

from __future__ import annotations

import atexit
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any, NamedTuple

from silt import _native
from silt._result import log_warnings
from silt.errors import PySparkSubset, SiltError, StreamingQueryException, create_invalid_option_error

POLL_INTERVAL_SECONDS = 0.05
MAX_RECENT_PROGRESS = 100

#: Called with a batch id and the table version that contains the batch's rows.
BatchHandler = Callable[[int, int], None]

_queries_lock = threading.Lock()
_active_queries: list[StreamingQuery] = []
#: The first query that failed since `resetTerminated`, or else the last one that terminated.
_terminated_queries: deque[StreamingQuery] = deque(maxlen=1)


class Trigger(NamedTuple):
    """When a query runs its batches, and whether it terminates by itself."""

    is_continuous: bool
    interval_seconds: float | None = None
    is_single_batch: bool = False


def _wait_until(
    condition: Callable[[], bool], timeout_seconds: float | None, sleep: Callable[[float], object] = time.sleep
) -> bool:
    """Poll `condition` until it is true or `timeout_seconds` has elapsed, and return its last value."""
    deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
    while not condition() and (deadline is None or time.monotonic() < deadline):
        sleep(POLL_INTERVAL_SECONDS)
    return condition()


class StreamingQuery(PySparkSubset):
    """A running or terminated stream. The native module calls the `_on_*` methods by name, on the query's thread."""

    def __init__(
        self,
        stream: _native.Stream,
        source: str,
        name: str | None,
        trigger: Trigger,
        batch_handler: BatchHandler | None,
    ) -> None:
        self.name = name
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{source} {stream.target}"))
        self.runId = str(uuid.uuid4())
        self._stream = stream
        self._source = source
        self._batch_handler = batch_handler
        self._recent_progress: deque[dict[str, Any]] = deque(maxlen=MAX_RECENT_PROGRESS)
        self._exception: StreamingQueryException | None = None
        self._handler_exception: BaseException | None = None
        self._is_handler_running = False
        self._last_progress_time = time.time()
        self._terminated_event = threading.Event()
        self._thread = threading.Thread(
            target=self._run_stream, args=[trigger], name=f"silt-{name or self.id}", daemon=True
        )
        with _queries_lock:
            if name is not None and any(query.name == name for query in _active_queries):
                raise create_invalid_option_error(f"a query with the `queryName` `{name}` is already active")
            if batch_handler and any(query._stream.target == stream.target for query in _active_queries):
                raise create_invalid_option_error(f"another query is using this `checkpointLocation` ({stream.target})")
            self._thread.start()
            _active_queries.append(self)

    def _run_stream(self, trigger: Trigger) -> None:
        try:
            self._stream.run(self, self._batch_handler is not None, trigger.is_continuous, trigger.interval_seconds)
        except SiltError as error:
            self._exception = StreamingQueryException(error.error_class, error.message, error.place, error.hint)
            self._exception.__cause__ = self._handler_exception
            # Log the error too, because the caller may never call `awaitTermination`.
            logging.getLogger("silt").error("the query %s failed: %s", self.name or self.id, error)
        finally:
            with _queries_lock:
                _active_queries.remove(self)
                self._terminated_event.set()
                if not (_terminated_queries and _terminated_queries[0]._exception):
                    _terminated_queries.append(self)

    def _on_notes(self, warnings: list[str]) -> None:
        log_warnings(warnings)

    def _on_batch(self, batch_id: int, version: int) -> None:
        assert self._batch_handler is not None
        self._is_handler_running = True
        try:
            self._batch_handler(batch_id, version)
        except BaseException as exception:
            self._handler_exception = exception
            raise
        finally:
            self._is_handler_running = False

    def _on_progress(
        self, batch_id: int, row_count: int, file_count: int, byte_count: int, duration_seconds: float
    ) -> None:
        now = time.time()
        row_metrics = {
            "numInputRows": row_count,
            "inputRowsPerSecond": row_count / max(now - self._last_progress_time, 1e-6),
            "processedRowsPerSecond": row_count / max(duration_seconds, 1e-6),
        }
        file_metrics = {"numFiles": str(file_count), "numBytes": str(byte_count)}
        source_description = f"CloudFilesSource[{self._source}]"
        sink_description = "ForeachBatchSink" if self._batch_handler else f"DeltaSink[{self._stream.target}]"
        start_time = datetime.fromtimestamp(now - duration_seconds, timezone.utc)
        self._last_progress_time = now
        self._recent_progress.append(
            {
                "id": self.id,
                "runId": self.runId,
                "name": self.name,
                "timestamp": start_time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
                "batchId": batch_id,
                **row_metrics,
                "durationMs": {"triggerExecution": round(duration_seconds * 1000)},
                "sources": [{"description": source_description, **row_metrics, "metrics": file_metrics}],
                "sink": {"description": sink_description, "numOutputRows": row_count},
            }
        )

    @property
    def isActive(self) -> bool:
        """Whether the query has not terminated."""
        return not self._terminated_event.is_set()

    @property
    def status(self) -> dict[str, Any]:
        """The query's current activity, with PySpark's keys and messages."""
        is_processing = self.isActive and (self._is_handler_running or self._stream.is_reading)
        if is_processing:
            message = "Processing new data"
        elif self.isActive:
            message = "Waiting for data to arrive"
        elif self._exception is None:
            message = "Stopped"
        else:
            message = f"Terminated with exception: {self._exception.message}"
        return {"message": message, "isDataAvailable": is_processing, "isTriggerActive": is_processing}

    @property
    def recentProgress(self) -> list[dict[str, Any]]:
        """The metrics of the last 100 batches, oldest first."""
        return list(self._recent_progress)

    @property
    def lastProgress(self) -> dict[str, Any] | None:
        """The metrics of the last batch, if there has been one."""
        return self._recent_progress[-1] if self._recent_progress else None

    def exception(self) -> StreamingQueryException | None:
        """Return the exception that terminated the query, if any."""
        return self._exception

    def _wait_while_active(self, condition: Callable[[], bool], timeout_seconds: float | None) -> bool:
        """Wait for `condition` or for termination. Return `False` on timeout, and raise if the query failed."""
        is_done = _wait_until(lambda: not self.isActive or condition(), timeout_seconds, self._terminated_event.wait)
        if self._exception is not None:
            raise self._exception
        return is_done

    def awaitTermination(self, timeout: float | None = None) -> bool:
        """Return whether the query terminates within `timeout` seconds. Ctrl-C interrupts only the wait."""
        return self._wait_while_active(lambda: False, timeout)

    def processAllAvailable(self) -> None:
        """Wait until the files that exist now are loaded."""
        listing_id = self._stream.ask_for_listing()
        self._wait_while_active(lambda: self._stream.has_listed(listing_id), None)

    def stop(self) -> None:
        """Terminate the query after its current batch commits."""
        self._stream.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join()


class StreamingQueryManager(PySparkSubset):
    """`spark.streams`: the streaming queries of this process."""

    @property
    def active(self) -> list[StreamingQuery]:
        """The queries that have not terminated."""
        with _queries_lock:
            return list(_active_queries)

    def get(self, id: str) -> StreamingQuery | None:
        """Return the active query with this `id`, if any."""
        return next((query for query in self.active if query.id == id), None)

    def awaitAnyTermination(self, timeout: float | None = None) -> bool:
        """Return whether any query terminates within `timeout` seconds. Raise its exception if it failed."""
        return _wait_until(lambda: bool(_terminated_queries), timeout) and _terminated_queries[0].awaitTermination()

    def resetTerminated(self) -> None:
        """Make `awaitAnyTermination` ignore the queries that have already terminated."""
        _terminated_queries.clear()


@atexit.register
def _stop_all_queries() -> None:
    """Prevent native threads from calling into the interpreter while it shuts down."""
    for query in StreamingQueryManager().active:
        query.stop()
