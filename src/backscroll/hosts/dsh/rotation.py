"""Moving a very long direct message to a new session, once Dream & Memory has kept what matters of it."""

import asyncio
import hashlib
import json
import math
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from backscroll.engine.backoff import seconds_until
from backscroll.engine.policy import Trigger
from backscroll.hosts.core.contract import CodedText, phrase
from backscroll.hosts.core.jobs import Jobs
from backscroll.hosts.core.peer import Peer, RemoteError
from backscroll.hosts.dsh.neighbours import CodedError, reported
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.limits import MIB
from backscroll.masking import Mask
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey
from backscroll.store.worker import Worker

Facts = dict[str, Any]
Fault = Literal["busy", "configuration", "evidence", "handoff"]

_WAIT_MINUTES = (3, 10, 30)
_LONGEST_WAIT = 60 * _WAIT_MINUTES[-1]
_STATE: StateKey[dict[str, Any]] = StateKey("rotation", dict[str, Any], {})
_HANDOFF_FILE = "DREAMS.md"
_MEMORY_FILE = "MEMORY.md"
_CORE_FAULTS: dict[str, Fault] = {
    "rotation-busy": "busy",
    "rotation-pending-input": "busy",
    "rotation-source-changed": "busy",
    "rotation-unavailable": "configuration",
    "rotation-owner-missing": "configuration",
    "rotation-scope-mismatch": "configuration",
}


class RotationError(CodedError):
    def __init__(self, code: Fault, message: str) -> None:
        super().__init__(message)
        self.code = code


class Rotation:
    def __init__(self, peer: Peer, store: SessionStore, worker: Worker, log: Path, jobs: Jobs) -> None:
        self.events = 0  # in the host's log, as last told
        self._peer, self._session, self._log, self._jobs = peer, store.name, log, jobs
        self._store, self._worker = store, worker
        self._task: asyncio.Task[bool] | None = None

    @property
    def log_bytes(self) -> int:
        return self._log.stat().st_size if self._log.exists() else 0

    def is_long(self, settings: PluginSettings) -> bool:
        return self.events >= settings.rotation_events or self.log_bytes >= settings.rotation_mib * MIB

    async def consider(self, settings: PluginSettings) -> bool:
        """After a turn. True if idle compaction must stay away: its events would void the handoff."""
        if settings.rotation != "auto" or not self.is_long(settings):
            return False
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._try(settings))
        task = self._task
        await asyncio.wait([task])
        return task.cancelled() or task.result()

    async def status(self, settings: PluginSettings) -> dict[str, Any]:
        state = await self._jobs.get(_STATE)
        if "error" in state:
            state["error"] = await self._worker.read(lambda: Mask(self._store).text(state["error"]))
        size = {"events": self.events, "bytes": self.log_bytes, "isLong": self.is_long(settings)}
        return {"size": size, "rotation": state or None, "lines": list(_size_lines(size, state))}

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _try(self, settings: PluginSettings) -> bool:
        facts = await self._facts()
        state = await self._jobs.get(_STATE)
        signature = _signature(facts, settings)
        is_waiting = seconds_until(state.get("until", 0), most=_LONGEST_WAIT) or state.get("signature") == signature
        if is_waiting or "next" in state or not _is_owners_message(facts):
            return False
        try:
            with reported(self._peer, "rotation"):
                state = {"next": await self._rotate(facts, settings)}
        except RotationError as error:
            if error.code == "busy":  # the next turn's end is soon enough
                return False
            failures = state.get("failures", 0)
            wait = {"failures": failures + 1, "until": time.time() + 60 * _WAIT_MINUTES[min(failures, 2)]}
            state = {"error": str(error), **({"signature": signature} if error.code == "configuration" else wait)}
        await self._jobs.put(_STATE, state)
        return "next" in state

    async def _rotate(self, facts: Facts, settings: PluginSettings) -> str:
        _check_configuration(facts)
        if job := self._jobs.running:
            if job.trigger is Trigger.MANUAL:
                raise RotationError("busy", "a compaction is running")
            await self._jobs.stop()  # its finished leaves are kept
        last_seq = (await self._facts())["lastSeq"]
        await self._check_quiet(last_seq)
        place = {"cwd": facts["cwd"], "preset": facts["preset"]}
        # The same for every try, so that a retry makes no second session.
        next_id = "session-" + hashlib.sha256(f"backscroll rotation of {self._session}".encode()).hexdigest()[:32]
        try:
            async with asyncio.timeout(settings.job_timeout):
                run = await self._peer.call("dream", session=self._session, cwd=facts["cwd"])
                artifact = _verified(run or {}, Path(facts["cwd"]))
                _check_read(run, self._session, Path(facts["cwd"]))
                await self._check_quiet(last_seq)
                await self._peer.call("ensureSession", id=next_id, **place)
                await self._check_quiet(last_seq)
                result = await self._peer.call(
                    "rotate", previous=self._session, next=next_id, ownerIdentityId=facts["dream"]["ownerIdentityId"],
                    expectedSeq=last_seq, memoryRunId=run["id"], artifactHash=artifact, **place,
                )  # fmt: skip
        except RemoteError as error:
            raise RotationError(_CORE_FAULTS.get(error.code, "handoff"), str(error)) from None
        except TimeoutError:
            raise RotationError("handoff", "the handoff took over job_timeout") from None
        if not (result and result.get("rotated")):
            raise RotationError("handoff", "Channel Core did not move the conversation")
        return next_id

    async def _check_quiet(self, last_seq: int) -> None:
        now = await self._facts()
        if not now.get("isQuiet") or now["lastSeq"] != last_seq or not _is_owners_message(now):
            raise RotationError("busy", "the session has new input")

    async def _facts(self) -> Facts:
        facts: Facts = await self._peer.call("rotationFacts", session=self._session)
        return facts


def _is_owners_message(facts: Facts) -> bool:
    """Channel Core also trusts a session that it has archived, so a live binding is needed too."""
    core, binding = facts.get("core"), facts.get("binding")
    if not core or core["closed"] or facts["isChild"] or not facts["cwd"] or binding is None:
        return False
    if binding.get("kind", "dm") != "dm" or binding.get("provider", "discord") not in ("discord", "feishu"):
        return False
    # With no owner set, nobody can be verified: that is a fault of configuration, reported next.
    return bool(facts["isTrusted"] or not (facts.get("dream") or {}).get("ownerIdentityId"))


def _check_configuration(facts: Facts) -> None:
    dream = facts.get("dream") or {}
    workspace = (dream.get("workspace") or "").strip() or facts["cwd"]
    needs = {
        "Dream & Memory is missing or disabled": dream.get("enabled"),
        "Dream & Memory has no ownerIdentityId": dream.get("ownerIdentityId"),
        "Dream & Memory needs autoPromote": dream.get("autoPromote"),
        "Dream & Memory is set to another preset": (dream.get("agentPreset") or "") == facts["preset"],
        "Dream & Memory is set to another workspace": Path(workspace).resolve() == Path(facts["cwd"]).resolve(),
        "Channel Core needs sharedDM": facts["core"].get("sharedDM") is not False,
    }
    if fault := next((fault for fault, is_met in needs.items() if not is_met), None):
        raise RotationError("configuration", fault)


def _verified(run: dict[str, Any], workspace: Path) -> str:
    """The hash of the handoff file, once the run's own account and the file on disk agree."""
    is_whole = run.get("state") == "completed" and run.get("id") and run.get("staged", 0) <= run.get("promoted", 0)
    if not is_whole or any(run.get(flaw) for flaw in ("draftOnly", "empty", "rejected")):
        raise RotationError("evidence", "the Dream run did not complete and publish all that it staged")
    claimed = next((one.get("hash") for one in run.get("artifacts") or [] if one.get("path") == _HANDOFF_FILE), None)
    try:
        info = (file := workspace / _HANDOFF_FILE).lstat()
        is_plain = stat.S_ISREG(info.st_mode) and info.st_size <= MIB
        if is_plain and claimed == hashlib.sha256(file.read_bytes()).hexdigest():
            return str(claimed)
    except OSError:
        pass
    raise RotationError("evidence", f"{_HANDOFF_FILE} is not the file that the Dream run reported")


def _check_read(run: dict[str, Any], session: str, workspace: Path) -> None:
    """Some versions of Dream & Memory ignore the session that they are given, and still report success."""
    if not (run.get("sessionCount") and (run.get("isSessionRecorded") or _is_cited(session, workspace))):
        raise RotationError("evidence", "nothing shows that the Dream run read this session")


def _is_cited(session: str, workspace: Path) -> bool:
    """A published fact names its sources as `session#seq`."""
    try:
        memory = (workspace / _MEMORY_FILE).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return False
    return bool(re.search(rf"(?<![A-Za-z0-9_-]){re.escape(session)}#\d", memory))


def _signature(facts: Facts, settings: PluginSettings) -> str:
    configuration = [facts.get("dream"), facts.get("core"), facts.get("preset"), settings.model_dump(mode="json")]
    return hashlib.sha256(json.dumps(configuration, sort_keys=True).encode()).hexdigest()


def _size_lines(size: dict[str, Any], rotation: dict[str, Any]) -> Iterator[CodedText]:
    if size["isLong"]:
        mib = f"{size['bytes'] / MIB:.1f}"
        message = f"This session is long: {size['events']:,} events, in a log of {mib} MiB."
        yield phrase("status.long", message, events=size["events"], mib=mib)
    if "next" in rotation:
        yield phrase("status.moved", f"The conversation has moved to {rotation['next']}.", next=rotation["next"])
    elif rotation:
        wait = _rotation_wait(rotation)
        message = f"Rotation failed ({rotation['error']}), and waits for {wait['message']}."
        yield phrase("status.rotation_failed", message, detail=rotation["error"], wait=wait)


def _rotation_wait(rotation: dict[str, Any]) -> CodedText:
    if "signature" in rotation:
        return phrase("wait.settings", "a change of settings")
    minutes = math.ceil(seconds_until(rotation.get("until", 0), most=_LONGEST_WAIT) / 60)
    if minutes > 0:
        return phrase("wait.minutes", f"{minutes} min", minutes=minutes)
    return phrase("wait.turn", "the next turn")
