"""The order of writes, syncs and links in a commit, as `strace` records it."""

import re
from pathlib import Path

from cli_driver import Silt
from delta_log import get_commit_path

LINK_OR_RENAME_CALL = re.compile(r'(?:link|rename)\w*\([^"]*"(?P<source>.+?)"[^"]*"(?P<target>.+?)"')


def read_system_calls(trace_path: Path) -> list[str]:
    """Return one line for each call, in order of completion."""
    unfinished_calls = {}
    calls = []
    for line in trace_path.read_text().splitlines():
        thread_id, call = line.split(maxsplit=1)
        if call.endswith("<unfinished ...>"):
            unfinished_calls[thread_id] = call
        elif call.startswith("<..."):
            calls.append(unfinished_calls.pop(thread_id) + call)
        else:
            calls.append(call)
    return calls


def find_call_indices(calls: list[str], name_pattern: str, path: Path) -> list[int]:
    """Return the indices of the calls whose first argument is a file descriptor of `path`."""
    pattern = re.compile(rf"{name_pattern}\(\d+<{re.escape(str(path))}>")
    return [index for index, call in enumerate(calls) if pattern.match(call)]


def test_files_and_directories_are_synced_before_the_commit_is_linked(silt: Silt) -> None:
    silt.write_source_file("a.csv", "id,part\n1,x\n2,y\n")
    trace_path = silt.root_directory / "trace"
    strace = ["strace", "-fyqq", "-o", str(trace_path), "-e", "trace=/write|sync$|^link|^rename"]
    silt.expect_success("load", "in", "./t", "--partition-by", "part", wrapper=strace)
    calls = read_system_calls(trace_path)

    temporary_paths = {}
    link_indices = {}
    for index, call in enumerate(calls):
        if match := LINK_OR_RENAME_CALL.match(call):
            temporary_paths[Path(match["target"])] = Path(match["source"])
            link_indices[Path(match["target"])] = index
    commit_path = get_commit_path(silt.table_directory, 0)
    commit_index = link_indices[commit_path]
    assert calls[commit_index].startswith("link") or "RENAME_NOREPLACE" in calls[commit_index]

    for path in [commit_path, *silt.table_directory.rglob("*.parquet")]:
        written_path = temporary_paths.get(path, path)
        last_write_index = max(find_call_indices(calls, r"p?writev?\d*", written_path))
        last_sync_index = max(find_call_indices(calls, r"f\w*sync", written_path))
        assert last_write_index < last_sync_index < commit_index, path
        for directory in path.parents:
            if directory.is_relative_to(silt.root_directory) and directory != commit_path.parent:
                assert min(find_call_indices(calls, "fsync", directory)) < commit_index, directory
    assert max(find_call_indices(calls, "fsync", commit_path.parent)) > commit_index
