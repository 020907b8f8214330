"""`silt.sql` and `silt.load`."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from silt import _native, _ray
from silt._progress import ProgressCallback, open_progress_callback
from silt._result import Result
from silt._steps import Request
from silt._values import StrPath, format_load_target, format_option_value, serialize_parameters
from silt.errors import create_invalid_option_error

ExecutorKind = Literal["local", "ray"]

#: Shared by `sql`, `load`, `%%sql`, `dbutils` and `session()`, so that a setting applies to all of them.
SESSION = _native.Session(None)


def _create_executor(kind: str) -> _ray.Executor | None:
    if kind not in ("local", "ray"):
        raise create_invalid_option_error(f"`executor` must be 'local' or 'ray', not {kind!r}")
    return _ray.connect_executor() if kind == "ray" else None


def sql(
    text: str,
    params: Mapping[str, object] | None = None,
    *,
    executor: ExecutorKind = "local",
    progress: bool | ProgressCallback | None = None,
) -> Result:
    """Run the SQL script `text`, and return the result of its last statement. The first error stops the script.

    `params` provides the values of the `:name` parameter markers.
    """
    with open_progress_callback(progress) as on_progress:
        rows = SESSION.sql(text, serialize_parameters(params), _create_executor(executor), on_progress)
    return Result._from_statement(rows)


def load(
    source: StrPath,
    target: StrPath,
    *,
    select: str | None = None,
    partition_by: str | Sequence[str] = (),
    dry_run: bool = False,
    executor: ExecutorKind = "local",
    progress: bool | ProgressCallback | None = None,
    **options: object,
) -> Result:
    """Load the new files in `source` into `target`, a table name or path. Create the table if it does not exist.

    docs/options.md lists the `options`, such as `format="json"` and `schemaHints="ts TIMESTAMP"`.
    """
    partition_columns = [partition_by] if isinstance(partition_by, str) else list(partition_by)
    load_options = [(name, format_option_value(value)) for name, value in options.items() if value is not None]
    request = Request(os.fspath(source), format_load_target(target), load_options, select, partition_columns)
    with open_progress_callback(progress) as on_progress:
        rows = SESSION.load(request, dry_run, _create_executor(executor), on_progress)
    return Result._from_statement(rows)
