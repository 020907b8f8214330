"""Runs the task groups of a load as Ray tasks. The driver plans and commits the load, in Rust.

The native module calls `Executor.slots`, `Executor.start`, `JobHandle.poll` and `JobHandle.cancel` by name.
"""

from __future__ import annotations

import os
from typing import Any

from silt import _native
from silt.errors import SiltError

#: How many times Ray retries a task whose worker process or node fails.
MAX_TASK_RETRIES = 5
POLL_TIMEOUT_SECONDS = 0.1


def execute_task_group(stage_descriptor: bytes, task_group: bytes) -> bytes:
    """Run on a Ray worker. The arguments and the result are serialized by the native module."""
    return _native.run_share(stage_descriptor, task_group)


class JobHandle:
    """The Ray tasks of one stage."""

    def __init__(self, ray: Any, task_refs: list[Any]) -> None:
        self._ray = ray
        self._pending_indices = {task_ref: index for index, task_ref in enumerate(task_refs)}
        self._is_cancelled = False

    def poll(self) -> list[tuple[int, bytes]] | None:
        """Return the index and result of each newly finished task group, or `None` if none is pending."""
        if not self._pending_indices:
            return None
        # The cost of `ray.wait` is linear in its argument, so collect all finished tasks in one call.
        pending_refs = list(self._pending_indices)
        finished_refs, _ = self._ray.wait(pending_refs, num_returns=len(pending_refs), timeout=POLL_TIMEOUT_SECONDS)
        results = []
        for task_ref in finished_refs:
            index = self._pending_indices.pop(task_ref)
            try:
                results.append((index, self._ray.get(task_ref)))
            except self._ray.exceptions.RayError as error:
                if not self._is_cancelled:
                    raise _convert_ray_error(error) from error
        return results

    def cancel(self) -> None:
        """Cancel the pending tasks. `poll` then ignores their errors."""
        self._is_cancelled = True
        for task_ref in self._pending_indices:
            self._ray.cancel(task_ref)


def _convert_ray_error(error: Exception) -> SiltError:
    cause = getattr(error, "cause", None)
    if isinstance(cause, SiltError):
        return cause
    hint = "this batch was not committed; check that silt-loader is installed on every node, and rerun the load"
    return SiltError("IO_ERROR", f"Ray could not run a task: {cause or error}", None, hint)


class Executor:
    """Submits task groups to a connected Ray cluster."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._remote_function = ray.remote(num_cpus=1, max_retries=MAX_TASK_RETRIES)(execute_task_group)

    def slots(self) -> int:
        """Return the number of CPUs in the cluster."""
        return int(self._ray.cluster_resources().get("CPU", 1))

    def start(self, stage_descriptor: bytes, task_groups: list[bytes]) -> JobHandle:
        """Submit one Ray task for each of `task_groups`."""
        descriptor_ref = self._ray.put(stage_descriptor)
        task_refs = [self._remote_function.remote(descriptor_ref, task_group) for task_group in task_groups]
        return JobHandle(self._ray, task_refs)


def connect_executor() -> Executor:
    """Reuse the process's Ray connection, or connect to a running cluster. Never start a cluster."""
    try:
        import ray
    except ImportError as error:
        hint = "pip install 'silt-loader[ray]'"
        raise SiltError("UNSUPPORTED_FEATURE", "Ray is not installed", None, hint) from error
    if not ray.is_initialized():
        address = os.environ.get("RAY_ADDRESS") or "auto"
        try:
            ray.init(address, include_dashboard=False, logging_level="warning", log_to_driver=False)
        except ConnectionError as error:
            hint = "set RAY_ADDRESS, start a cluster with `ray start --head`, or call `ray.init` first"
            raise SiltError("IO_ERROR", "cannot connect to a Ray cluster", None, hint) from error
    return Executor(ray)
