"""Every state of a folder that kill -9 could leave behind."""

import os
import shutil
import threading

import pytest


def states_of(folder, work):
    """Run `work`, and copy `folder` before each file or folder is renamed or deleted. Returns the copies."""
    copies, lock = [], threading.RLock()

    def after_a_copy(step):
        def call(*arguments, **options):
            with lock:
                copies.append(shutil.copytree(folder, folder.with_name(f"killed-{len(copies)}")))
                return step(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "link", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        work()
    return copies


def litter(folder):
    """Leave what macOS does when it shows a folder on a shared drive."""
    for path in [folder, *folder.rglob("*")]:
        if path != folder:
            path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        if path.is_dir():
            (path / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
