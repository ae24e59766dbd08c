"""What Qt needs from a Linux system. macOS and Windows have it all."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple


class Need(NamedTuple):
    """The package that holds something, for each package manager."""

    apt: str
    dnf: str
    pacman: str


LIBRARIES = {
    "libfontconfig.so.1": Need("libfontconfig1", "fontconfig", "fontconfig"),
    "libEGL.so.1": Need("libegl1", "mesa-libEGL", "libglvnd"),
    "libGL.so.1": Need("libgl1", "mesa-libGL", "libglvnd"),
    "libglib-2.0.so.0": Need("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": Need("libdbus-1-3", "dbus-libs", "dbus"),
    "libxkbcommon.so.0": Need("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libxkbcommon-x11.so.0": Need("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libX11-xcb.so.1": Need("libx11-xcb1", "libX11-xcb", "libx11"),
    "libxcb-cursor.so.0": Need("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": Need("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": Need("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-randr.so.0": Need("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-shape.so.0": Need("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-xfixes.so.0": Need("libxcb-xfixes0", "libxcb", "libxcb"),
}
VIRTUAL_SCREEN = {
    "xvfb-run": Need("xvfb", "xorg-x11-server-Xvfb", "xorg-server-xvfb"),
    "xauth": Need("xauth", "xorg-x11-xauth", "xorg-xauth"),
}
INSTALL = {
    "apt": ["apt-get", "install", "-y", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
}


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def missing(virtual_screen: bool = False) -> list[Need]:
    if sys.platform != "linux":
        return []
    needs = [need for library, need in LIBRARIES.items() if not _loads(library)]
    return needs + [
        need for name, need in VIRTUAL_SCREEN.items() if virtual_screen and not shutil.which(name)
    ]


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install(needs: list[Need]) -> bool:
    """Install as root, or through a sudo that asks no password. Otherwise print the line to run."""
    if not needs:
        return True
    manager = next((name for name, command in INSTALL.items() if shutil.which(command[0])), None)
    packages = list(dict.fromkeys(getattr(need, manager or "apt") for need in needs))
    if manager is None:
        print(f"Please install what Debian calls: {' '.join(packages)}", file=sys.stderr)
        return False
    steps = [["apt-get", "update"]] * (manager == "apt") + [INSTALL[manager] + packages]
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    line = " && ".join(shlex.join(sudo + step) for step in steps)
    if not sudo or (
        shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0
    ):
        print(f"Installing system packages: {line}", file=sys.stderr)
        quiet = {"DEBIAN_FRONTEND": "noninteractive", **os.environ}
        # One stale source fails an update, and the install may well work anyway.
        if [subprocess.call(sudo + step, env=quiet, stdout=sys.stderr) for step in steps][-1] == 0:
            return True
    print(f"Some system packages are missing. Install them with:\n\n    {line}\n", file=sys.stderr)
    return False
