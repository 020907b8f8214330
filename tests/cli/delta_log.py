"""Reads the JSON commits of a Delta log, independently of silt. Checkpoints are ignored."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

Action = dict[str, Any]


def get_commit_path(table_directory: Path, version: int) -> Path:
    return table_directory / "_delta_log" / f"{version:020}.json"


def list_commits(table_directory: Path) -> list[Path]:
    return sorted(table_directory.glob("_delta_log/*[0-9].json"))


def read_actions(commit_path: Path, action_type: str) -> list[Action]:
    actions = [json.loads(line) for line in commit_path.read_bytes().splitlines()]
    return [action[action_type] for action in actions if action_type in action]


def read_latest_actions(table_directory: Path, action_type: str) -> list[Action]:
    return read_actions(list_commits(table_directory)[-1], action_type)


def read_active_add_actions(table_directory: Path) -> dict[Path, Action]:
    """Return the `add` action of each data file in the latest version."""
    add_actions = {}
    for commit_path in list_commits(table_directory):
        for action in read_actions(commit_path, "remove"):
            del add_actions[table_directory / unquote(action["path"])]
        for action in read_actions(commit_path, "add"):
            add_actions[table_directory / unquote(action["path"])] = action
    return add_actions


def list_active_files(table_directory: Path) -> list[Path]:
    return list(read_active_add_actions(table_directory))


def read_schema(table_directory: Path) -> dict[str, Any]:
    metadata_actions = [action for path in list_commits(table_directory) for action in read_actions(path, "metaData")]
    return json.loads(metadata_actions[-1]["schemaString"])
