"""The subset of PySpark that Auto Loader notebooks use. It builds requests, which the native module executes."""
