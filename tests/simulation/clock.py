"""Virtual time, and on it one event loop for each simulated process."""

import asyncio
from collections import deque
from heapq import heappop, heappush
from itertools import count

TICK_S = 1e-6  # a timer is never early, whatever a float rounds to
MOST_CALLS = 1_000_000


class Call:
    __slots__ = ("args", "callback", "loop")

    def __init__(self, loop, callback, args):
        self.loop = loop
        self.callback = callback
        self.args = args

    def cancel(self):
        self.callback = self.args = None


class Clock:
    """Time moves only when nothing is ready to run."""

    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self.loops = []
        self._timers = []
        self._order = count()

    def after(self, delay_s, callback, *args, loop=None):
        """With no `loop` it belongs to no process, and nothing can stop it."""
        call = Call(loop, callback, args)
        heappush(self._timers, (self.now + max(delay_s, 0) + TICK_S, next(self._order), call))
        return call

    def run(self, until):
        """Run until that future is done."""
        ready, timers, running = self.ready, self._timers, None
        outer = asyncio._get_running_loop()
        try:
            for _ in range(MOST_CALLS):
                if ready:
                    call = ready.popleft()
                elif until.done():
                    return until.result()
                else:
                    self.now, _, call = heappop(timers)
                if call.callback is None:
                    continue
                if loop := call.loop:
                    if loop.held is not None:
                        loop.held.append(call)
                        continue
                    if loop is not running:
                        asyncio._set_running_loop(running := loop)
                call.callback(*call.args)
            raise RuntimeError("the schedule spins")
        finally:
            asyncio._set_running_loop(outer)

    def dispose(self):
        """Unwind every task, even a dead process's, so that none is left to the garbage collector."""
        for loop in self.loops:
            loop.thaw()
        nothing = self.loops[0].create_future()
        nothing.set_result(None)
        while left := [task for loop in self.loops for task in loop.tasks if not task.done()]:
            for task in left:
                task.cancel()
            self.run(nothing)
        for loop in self.loops:
            for task in loop.tasks:
                task._log_traceback = False


class Loop(asyncio.AbstractEventLoop):
    """While it is frozen none of its code runs, not even a `finally`. A killed process stays frozen."""

    def __init__(self, clock):
        self.tasks = []
        self.held = None  # while frozen: what has come due
        self._clock = clock
        self._ready = clock.ready
        clock.loops.append(self)

    def freeze(self):
        if self.held is None:
            self.held = []

    def thaw(self):
        self._ready.extend(self.held or ())
        self.held = None

    def unheard_errors(self):
        """Once frozen, only its first task counts: the others' errors may have been about to be read."""
        tasks = self.tasks if self.held is None else self.tasks[:1]
        return [task.exception() for task in tasks if task._log_traceback]

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *args, context=None):
        call = Call(self, callback, args)
        self._ready.append(call)
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self._clock.after(delay, callback, *args, loop=self)

    def call_at(self, when, callback, *args, context=None):
        return self._clock.after(when - self._clock.now, callback, *args, loop=self)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = asyncio.Task(coro, loop=self, name=name or "")
        self.tasks.append(task)
        return task

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        """`unheard_errors` finds these, at a moment that does not depend on the garbage collector."""
