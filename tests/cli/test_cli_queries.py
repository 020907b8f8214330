"""Queries through `silt sql`."""

from cli_driver import Silt


def test_order_by_with_limit_0_returns_no_rows(silt: Silt) -> None:
    assert silt.run_sql("SELECT * FROM VALUES (1), (2) t(a) ORDER BY a LIMIT 0") == []
