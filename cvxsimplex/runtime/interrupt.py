"""Waiting for compiled code, which sees neither Ctrl-C nor the clock."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from cvxsimplex.core.errors import OutOfTime
from cvxsimplex.core.options import Options

Answer = TypeVar("Answer")

_PATIENCE = 0.75  # seconds past the deadline, after which the call is left behind
_WIND_DOWN = 0.5  # seconds that the call gets to end by itself after Ctrl-C
_POLL_INTERVAL = 0.05  # seconds between looks at the clock


def interruptibly(call: Callable[[], Answer], options: Options) -> Answer:
    """Run `call` in another thread, and stop waiting at Ctrl-C or soon after the deadline.

    Either way the options have then expired, so the call ends when it next looks at them.
    """
    future: Future[Answer] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, name="cvxsimplex", daemon=True)
    try:
        thread.start()
        while not _ends_within(future, _POLL_INTERVAL):
            _reclaim_ctrl_c()
            if options.time_left < -_PATIENCE:
                raise OutOfTime
    except KeyboardInterrupt:
        options.clock.stop()
        _ends_within(future, _WIND_DOWN)
        raise
    return future.result()


def _ends_within(future: Future[Answer], seconds: float) -> bool:
    return bool(wait([future], seconds).done)


def _reclaim_ctrl_c() -> None:
    """SCS and OSQP replace Python's handler, and then seldom look at what theirs has caught."""
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)
