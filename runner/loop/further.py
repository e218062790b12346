"""Asking for further jobs of a group, when a run has room.

Releasing a job is the reconciler's work, so a program of the dispatcher answers. It gets a `Question` and a pipe.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from pydantic import ValidationError

from runner.admit.claim import WRAP_UP_SECONDS
from runner.admit.site import Site
from runner.contract.base import Model
from runner.contract.job import Job

# Between the answer and the claim, which checks again that the job's timeout fits.
CLAIM_SECONDS = 180
# Jobs may become ready through other runs' work. While some wait, a run with room asks after so many looks.
LOOKS_BETWEEN = 4


class Question(Model):
    ticket: str
    group: str
    busy: int
    room: int
    seconds_left: float


class Answer(Model):
    ids: list[str] = []
    is_more_to_come: bool = False
    has_left_jobs: bool = False  # To other runs, which may have ended. So even a run with no room must ask again.


def taken_file(site: Site) -> Path:
    """Return where the run notes the further jobs, for its later steps."""
    return site.jobs.with_name("further-jobs")


class Further:
    """Only the runner's main loop calls it."""

    def __init__(self, site: Site, wake: Callable[[], None]) -> None:
        self._site, self._wake = site, wake
        self._ended: Job | None = None  # The last job of a group that has ended here.
        self._has_new_room = False
        self._last = Answer()
        self._asked_at = -math.inf
        self._program_lives = False
        self._answers: SimpleQueue[Answer | None] = SimpleQueue()  # None says that the program has ended.

    @property
    def is_at_work(self) -> bool:
        return self._has_new_room or self._program_lives

    def note_end(self, job: Job) -> None:
        if self._site.further and self._site.identity["ticket"] and job.group and not job.lead:
            self._ended, self._has_new_room = job, True

    def give_up(self) -> None:
        """Ask no more, and wait for nothing. The run's last step finds what was given and not taken."""
        self._ended, self._has_new_room, self._program_lives = None, False, False

    def collect(self) -> list[str]:
        ids = []
        while not self._answers.empty():
            if answer := self._answers.get():
                ids += answer.ids
                self._last = answer
            else:
                self._program_lives = False
        if ids:
            with suppress(OSError), taken_file(self._site).open("a") as file:
                print(*ids, file=file)
        return ids

    def ask_if_due(self, busy: int) -> None:
        """Ask at once when idle. Otherwise let ends gather, since each answer costs pushes."""
        if not (job := self._ended) or self._program_lives:
            return
        looks = (time.monotonic() - self._asked_at) / self._site.look_every
        has_room = busy < job.limits.pack
        self._has_new_room &= has_room
        is_expecting = self._last.has_left_jobs or (self._last.is_more_to_come and has_room)
        if (self._has_new_room and (looks >= 1 or not busy)) or (is_expecting and busy and looks >= LOOKS_BETWEEN):
            left = (self._site.deadline or 0) - time.monotonic() - WRAP_UP_SECONDS - CLAIM_SECONDS
            ticket, group = self._site.identity["ticket"], str(job.group)
            self._ask(Question(ticket=ticket, group=group, busy=busy, room=job.limits.pack, seconds_left=left))

    def _ask(self, question: Question) -> None:
        self._has_new_room, self._asked_at = False, time.monotonic()
        with suppress(RuntimeError):  # The machine is out of threads. The run's last step reconciles anyway.
            Thread(target=self._run_program, args=[question], daemon=True).start()
            self._program_lives = True

    def _run_program(self, question: Question) -> None:
        try:
            ours, theirs = os.pipe()
            command = [sys.executable, "-P", "-m", str(self._site.further), question.model_dump_json(), str(theirs)]
            with open(ours, "rb") as pipe:
                with open(theirs, "wb"):
                    program = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs])
                with suppress(ValidationError):  # It has said why it has no answer.
                    self._answers.put(Answer.model_validate_json(pipe.read()))
                    self._wake()
            program.wait()
        except OSError as error:
            self._site.say("runner", f"It cannot ask for further jobs: {error}")
        finally:
            self._answers.put(None)
            self._wake()
