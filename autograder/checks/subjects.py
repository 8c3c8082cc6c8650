"""What a check can be run on: a student behind a worker, or staff's own code in the judge."""

import contextlib
import inspect
import signal
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NoReturn, Protocol

import torch

from autograder.host.calls import Host
from autograder.remote.failure import Failure, catchable_as
from autograder.wire.messages import Backward, Call, Message, Returned
from autograder.wire.values import Handle


class Subject(Protocol):
    on_gpu: bool

    def ask(self, request: Message) -> Returned: ...

    def keep_secret(self) -> None: ...


class LocalSubject:
    """The reference, or a known mistake. One of those may loop for ever, so calls are timed."""

    on_gpu = False

    def __init__(
        self, module: ModuleType, kit: ModuleType, dtype: torch.dtype, cpu_seconds: float
    ) -> None:
        self._host = Host(module, kit, dtype)
        self._cpu_seconds = cpu_seconds

    def ask(self, request: Message) -> Returned:
        assert isinstance(request, Call | Backward), "uploaded weights are opened only in a worker"
        try:
            with self._borrowing_the_judge():
                if isinstance(request, Call):
                    return self._host.call(request)
                return self._host.backward(request)
        except Failure:
            raise
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
            raise catchable_as(type(error).__name__)("raised", text, text) from error

    def keep_secret(self) -> None:
        """Nothing that staff's code prints is shown."""

    def argument_names(self, target: Handle) -> list[str]:
        function = self._host.find(target)
        with contextlib.suppress(ValueError, TypeError):  # a built-in has no signature
            return list(inspect.signature(getattr(function, "forward", function)).parameters)
        return []

    @contextlib.contextmanager
    def _borrowing_the_judge(self) -> Iterator[None]:
        random_state = torch.get_rng_state()
        signal.signal(signal.SIGVTALRM, _time_out)
        signal.setitimer(signal.ITIMER_VIRTUAL, self._cpu_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            torch.set_default_dtype(torch.float32)
            torch.set_rng_state(random_state)


def _time_out(*_: Any) -> NoReturn:
    raise Failure("timed_out", "It ran out of time.")
