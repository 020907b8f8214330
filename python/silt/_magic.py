"""The IPython extension that `%load_ext silt` loads."""

from typing import Any

from silt._api import sql
from silt._result import Result


def load_ipython_extension(shell: Any) -> None:
    """Register the `%sql` and `%%sql` magics in `shell`."""

    def run_sql_magic(line: str, cell: str = "") -> Result | None:
        """Run SQL. As in Databricks, the result is also assigned to `_sqldf`."""
        result = sql(f"{line}\n{cell}" if line else cell)
        if not result.columns:
            return None
        shell.user_ns["_sqldf"] = result
        return result

    shell.register_magic_function(run_sql_magic, "line_cell", "sql")
