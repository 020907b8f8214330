"""Databricks' `dbutils.secrets` and `dbutils.fs`."""

import os
import re
from typing import Any, NamedTuple

from silt._api import SESSION
from silt._result import Result
from silt._values import StrPath
from silt.errors import PySparkSubset, SiltError, create_unsupported_error


class FileInfo(NamedTuple):
    """An entry of a directory listing. The `name` of a directory ends with `/`."""

    path: str
    name: str
    size: int
    modificationTime: int

    def isDir(self) -> bool:
        """Return whether the entry is a directory."""
        return self.name.endswith("/")

    def isFile(self) -> bool:
        """Return whether the entry is a file."""
        return not self.isDir()


class _Secrets(PySparkSubset):
    _pyspark_name = "dbutils.secrets"

    def get(self, scope: str, key: str) -> str:
        """Read the environment variable `SILT_SECRET_<SCOPE>_<KEY>`, with `_` for each non-alphanumeric character."""
        variable_name = re.sub("[^A-Z0-9]", "_", f"SILT_SECRET_{scope}_{key}".upper())
        if variable_name not in os.environ:
            message = f"the secret `{key}` does not exist in the scope `{scope}`"
            raise SiltError("RESOURCE_DOES_NOT_EXIST", message, None, f"set the environment variable {variable_name}")
        return os.environ[variable_name]


class _FileSystem(PySparkSubset):
    _pyspark_name = "dbutils.fs"
    _native_files = SESSION.files()

    def ls(self, dir: StrPath) -> list[FileInfo]:
        """List the entries of `dir`."""
        return [FileInfo(*row) for row in Result(self._native_files.list(os.fspath(dir)))]

    def cp(self, source: StrPath, to: StrPath, recurse: bool = False) -> bool:
        """Copy the file `source`, or with `recurse` the files in a directory."""
        self._native_files.copy(os.fspath(source), os.fspath(to), recurse)
        return True

    def mv(self, source: StrPath, to: StrPath, recurse: bool = False) -> bool:
        """Copy `source`, then remove it."""
        return self.cp(source, to, recurse) and self.rm(source, recurse)

    def rm(self, dir: StrPath, recurse: bool = False) -> bool:
        """Remove a file, or with `recurse` the files in a directory. Return `False` if `dir` does not exist."""
        try:
            self._native_files.remove(os.fspath(dir), recurse)
        except SiltError as error:
            if error.error_class != "PATH_NOT_FOUND":
                raise
            return False
        return True

    def mkdirs(self, dir: StrPath) -> bool:
        """Create the directory `dir` and its ancestors."""
        self._native_files.create_directories(os.fspath(dir))
        return True

    def put(self, file: StrPath, contents: str, overwrite: bool = False) -> bool:
        """Write `contents` to `file` as UTF-8."""
        self._native_files.put(os.fspath(file), contents.encode(), overwrite)
        return True

    def head(self, file: StrPath, maxBytes: int = 65536) -> str:
        """Return the first `maxBytes` bytes of `file`, decoded as UTF-8."""
        return self._native_files.head(os.fspath(file), maxBytes).decode(errors="replace")


secrets = _Secrets()
fs = _FileSystem()


def __getattr__(name: str) -> Any:
    raise create_unsupported_error(f"`dbutils.{name}`")
