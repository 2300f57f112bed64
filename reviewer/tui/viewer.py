"""Opening an attachment in the system's viewer."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from evaldocket.rubrics.attachments import name_of, short_name
from evaldocket.rubrics.errors import DocketError

_INSTEAD = "Zoom in here, or make a packet and open that in your own browser."
_PATIENCE = 1.5  # Seconds. Some openers return at once, and others only when the viewer is closed.


def open_in_viewer(content: bytes) -> str:
    """Gives what to tell the user. The bytes name the file, so no record can choose which program opens it."""
    opener, path = _opener(), Path(_folder().name, name_of(content))
    try:
        with suppress(FileExistsError), open(path, "xb", opener=lambda at, flags: os.open(at, flags, 0o400)) as file:
            file.write(content)
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([opener, path], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    except OSError as error:
        path.unlink(missing_ok=True)
        raise DocketError(f"The viewer could not be started: {error.strerror}. {_INSTEAD}") from error
    with suppress(subprocess.TimeoutExpired):
        if process.wait(_PATIENCE):
            raise DocketError(f"{Path(opener).name} found no viewer for a {path.suffix} file. {_INSTEAD}")
    return f"Opened {short_name(path.name)} in your viewer."


def _opener() -> str:
    if sys.platform == "darwin":
        name, has_screen = "open", not os.environ.get("SSH_CONNECTION")
    elif os.environ.get("WSL_DISTRO_NAME") and shutil.which("wslview"):
        name, has_screen = "wslview", not os.environ.get("SSH_CONNECTION")
    else:
        name, has_screen = "xdg-open", bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if not has_screen:
        raise DocketError(f"There is no desktop here to open a viewer on, as over SSH. {_INSTEAD}")
    if not (found := shutil.which(name)):
        raise DocketError(f"No viewer can be opened, since {name} is not installed. {_INSTEAD}")
    return found


@cache
def _folder() -> TemporaryDirectory[str]:
    """Only this user may read it, and it is removed when the app ends."""
    return TemporaryDirectory(prefix="evaldocket-")
