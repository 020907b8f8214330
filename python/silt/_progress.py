"""The progress bar of a long-running load."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Called with `completed_files`, `total_files`, `completed_bytes` and `total_bytes`.
ProgressCallback = Callable[[int, int, int, int], None]

#: A load that finishes within this delay shows no progress bar.
DISPLAY_DELAY_SECONDS = 0.3
BAR_WIDTH = 30


class _ProgressBar:
    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._line_width = 0

    def draw(self, completed_files: int, total_files: int, completed_bytes: int, total_bytes: int) -> None:
        elapsed_seconds = time.monotonic() - self._start_time
        completed_bytes = min(completed_bytes, total_bytes)
        if not completed_bytes or elapsed_seconds <= DISPLAY_DELAY_SECONDS:
            return
        bar = ("█" * (BAR_WIDTH * completed_bytes // total_bytes)).ljust(BAR_WIDTH, "░")
        remaining_seconds = elapsed_seconds * (total_bytes - completed_bytes) / completed_bytes
        line = (
            f"{bar} {completed_files}/{total_files} files, {completed_bytes >> 20}/{total_bytes >> 20} MiB, "
            f"{completed_bytes / elapsed_seconds / 2**20:.0f} MiB/s, {remaining_seconds:.0f} s left"
        )
        self._line_width = max(self._line_width, len(line))
        print("\r" + line.ljust(self._line_width), end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._line_width:
            print("\r" + " " * self._line_width + "\r", end="", file=sys.stderr, flush=True)


@contextmanager
def open_progress_callback(progress: bool | ProgressCallback | None) -> Iterator[ProgressCallback | None]:
    """Yield the callback for the `progress` argument. `None` draws a bar only in a terminal or a notebook."""
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if progress is not True:
        yield progress or None
        return
    progress_bar = _ProgressBar()
    try:
        yield progress_bar.draw
    finally:
        progress_bar.clear()
