"""Ending the command at Ctrl-C.

A `KeyboardInterrupt` cannot do that. Python drops one that lands in a garbage collector's callback, some
imports catch it, and it waits for a compilation or for other threads to finish. So nothing is raised: the
unfinished files are deleted and the process exits.
"""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from jqsp_jax import drafts

_EXIT_CODE = 128 + signal.SIGINT  # as shells report it
_STANDARD_ERROR = 2
_SHOW_CURSOR = b"\x1b[?25h"  # which a progress bar hides
_ending = threading.RLock()


def end_on_interrupt() -> None:
    """Makes Ctrl-C end this process, unless it is handled already or ignored, as in a background job."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    # The handler stops the main thread before its next statement, and so before it replaces any file.
    signal.signal(signal.SIGINT, lambda number, frame: _end())
    # The thread acts while the main one is inside compiled code, where no handler runs.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    threading.Thread(target=_watch, args=[reader], daemon=True).start()


def _watch(signals: socket.socket) -> None:
    while signal.SIGINT not in signals.recv(1):
        pass
    _end()


def _end() -> NoReturn:
    with _ending:
        drafts.discard_all()
        # A worker that is still starting does not yet watch for its parent's end.
        for worker in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
            worker.terminate()
        with suppress(OSError):
            cursor = _SHOW_CURSOR if os.isatty(_STANDARD_ERROR) else b""
            os.write(_STANDARD_ERROR, cursor + b"\nAborted!\n")
        os._exit(_EXIT_CODE)
