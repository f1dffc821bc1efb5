"""A new source model for a large fleet under load, and kill -9 during rollouts and moves."""

import io
import itertools
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.stress.rig import PATIENCE, Check, Rig, all_of, kill, none_of, some_of
from harness.daemons import running_daemon
from harness.states import lone_stream
from harness.synthetic import Camera
from streamda import Adapter, Client, SourceModel
from streamda.cli.rollout import rollout
from streamda.cli.stream import rebalance
from streamda.cli.views.output import console
from streamda.daemon.link import Batch
from streamda.daemon.storage.store import Store

SCENES = 10  # the streams share so many made-up cameras, to save time
WARM_UP, FIRST_ANSWERS = 3000, 200  # rows; the first is more than a stream stores
RATE = 300  # requests a second


def _next_model(rig: Rig, names: type) -> Path:
    rows, labels = rig.world.draw(3000, np.random.default_rng(rig.seed + 1))
    SourceModel.fit(rows, labels.astype(names)).save(path := rig.folder / "next.sda")
    return path


def run_under_load(rig: Rig, streams: int, *, timed: bool) -> list[Check]:
    """The new model's classes are text, so each answer shows which model gave it."""
    path, state = _next_model(rig, str), rig.folder / "state"
    old, new = SourceModel.load(rig.model_path), SourceModel.load(path)
    scenes = [camera.rows(WARM_UP + 2000) for camera in rig.cameras(min(SCENES, streams))]
    for (rows, _), towards in zip(scenes, itertools.cycle(rig.world.means)):
        rows += 0.6 * (towards - rig.world.means.mean(0))  # so that there is something to lose
    with closing(Store(state)) as store:
        store.save_model(old.fingerprint, old.to_bytes())
        for first, (rows, _) in enumerate(scenes):
            (stream := lone_stream(old)).hold(Batch("", rows[:WARM_UP].tobytes(), None, {}))
            for number in range(first, streams, SCENES):
                store.save(old.fingerprint, str(number), stream.state())

    answers: list[list] = [[] for _ in range(streams)]
    turns = itertools.cycle(range(streams))

    def ask(number: int, count: int) -> float:
        rows = scenes[number % SCENES][0][WARM_UP + len(answers[number]) :][:count]
        started = time.perf_counter()
        answers[number] += client.predict(str(number), rows).labels  # or it raises
        return time.perf_counter() - started

    def load(goes_on: Callable[[], bool]) -> list[float]:
        trips = []
        while goes_on():
            trips.append(ask(next(turns), 1))
            time.sleep(max(1 / RATE, 0.2 / streams))
        return trips

    with (
        running_daemon(rig.model_path, state=state) as daemon,
        Client(daemon.endpoint, PATIENCE) as client,
    ):
        until = time.monotonic() + max(streams / 60, 0.5)
        calm = load(lambda: time.monotonic() < until)
        command = [sys.executable, "-m", "streamda", "rollout", path, "--force"]
        command += ["--to", daemon.endpoint]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        with subprocess.Popen([*command, "--timeout", str(PATIENCE)], **quiet) as process:
            during = load(lambda: process.poll() is None)
        seconds, queued = time.monotonic() - until, daemon.metric("streamda_queued_rows")
        starts = [sum(isinstance(each, int) for each in given) for given in answers]
        for number, start in enumerate(starts):
            ask(number, max(start + FIRST_ANSWERS - len(answers[number]), 0))
        skipped = daemon.metric("streamda_rows_skipped_total")
        daemon.process.kill()  # a clean stop would learn and write every stream again

    twins = [_as_from_the_start(new, rows) for rows, _ in scenes]
    plain, right = [new.predict(rows[WARM_UP:]) for rows, _ in scenes], []
    for number, start in enumerate(starts):
        first, scene = slice(start, start + FIRST_ANSWERS), number % SCENES
        given = answers[number][first], twins[scene][first], plain[scene][first]
        right.append(np.array(given) == scenes[scene][1][WARM_UP:][first].astype(str))
    ours, twin, unadapted = 100 * np.mean(right, axis=(0, 2))
    before, after = (1000 * np.percentile(trips, 99) for trips in (calm, during))
    return [
        none_of("exit status", process.returncode),
        some_of("requests answered in the rollout", len(during)),
        Check("its seconds", f"{seconds:.0f}"),
        Check(
            "p99 in ms, calm and then",
            f"{before:.1f}, {after:.1f}",
            after <= 3 * before or not timed,
        ),
        Check("rows queued at its end, and skipped", f"{queued:.0f}, {skipped:.0f}"),
        Check("accuracy, and the twins'", f"{ours:.1f}, {twin:.1f}", ours >= twin - 1),
        Check("without adaptation", f"{unadapted:.1f}", unadapted < twin - 1),
    ]


def _as_from_the_start(model: SourceModel, rows: np.ndarray) -> np.ndarray:
    twin, answers = Adapter(model).partial_fit(rows[:WARM_UP]), []
    for batch in np.split(rows[WARM_UP:], len(rows[WARM_UP:]) // Camera.ROWS):
        answers.append(twin.predict(batch))
        twin.partial_fit(batch)
    return np.concatenate(answers)


def run_second_model(rig: Rig) -> list[Check]:
    second, sizes = _next_model(rig, int), []
    for more in [], [second]:
        with running_daemon(rig.model_path, *more) as daemon:
            processes = daemon.processes().values()
            sizes.append(sum(each.memory_info().rss for each in processes) / 1e6)
    cost, file = sizes[1] - sizes[0], second.stat().st_size / 1e6
    return [
        Check("MB with one model", f"{sizes[0]:.0f}"),
        Check(
            "MB more with a second, and its file's", f"{cost:.1f}, {file:.1f}", cost < 3 * file + 5
        ),
    ]


def run_kills(rig: Rig, kills: int, streams: int) -> list[Check]:
    """`kills` during rollouts, forth and back, and as many during moves between two daemons."""
    chance, console.quiet = random.Random(rig.seed), True
    models = [rig.model_path, _next_model(rig, int)]
    endpoints = [f"ipc://{rig.folder}/{side}" for side in range(2)]
    with ExitStack() as stack:

        def start(side: int):
            flags = rig.model_path, "--bind", endpoints[side]
            return stack.enter_context(running_daemon(*flags, state=rig.folder / f"state-{side}"))

        daemons = [start(0), start(1)]
        client = stack.enter_context(Client(endpoints, PATIENCE))
        for camera in rig.cameras(streams):
            rows, labels = camera.rows(1000)
            client.predict(camera.name, rows[10:])
            client.sync()
            client.teach(camera.name, rows[:10], labels[:10])

        kinds = {
            "rollouts": lambda each, turn: rollout(each, models[1 - turn % 2], force=True),
            "moves": lambda each, turn: rebalance(each, [endpoints[turn % 2]]),
        }
        known, checks = _copies(client), []
        for kind, command in kinds.items():
            for turn in range(2):  # undisturbed, to see how long it takes and what it should give
                started = time.monotonic()
                command(client, turn)
                seconds = time.monotonic() - started
                if kind == "rollouts" and not turn:
                    known |= _copies(client)
            whole, midway = [], 0
            for turn in range(kills):
                side = chance.randrange(2)
                family, before = daemons[side].processes(), _places(client)
                thread = threading.Thread(
                    target=_try, args=(partial(command, turn=turn), endpoints)
                )
                thread.start()
                time.sleep(chance.uniform(0, seconds))
                kill(family, chance)
                thread.join()
                daemons[side] = start(side)
                copies, places = _copies(client), _places(client)
                # A new home saves the record first, so its copy may hold only the labels so far.
                partial_copies = {(name, *labels) for name, _, *labels, _ in copies - known}
                told = {(name, *labels) for name, _, *labels, _ in known if kind == "moves"}
                is_kept = len({name for name, *_ in copies & known}) == streams
                command(client, turn)
                whole.append(is_kept and partial_copies <= told and _copies(client) <= known)
                midway += places not in (before, _places(client))
            checks += [
                Check(f"kills in {kind}", f"{kills}, of which {midway} left it half done"),
                all_of("after which every stream had its rows, labels and old or new model", whole),
            ]
        copies = len(_places(client))
    return [
        *checks,
        some_of("streams", streams),
        none_of("stale copies at the end", copies - streams),
    ]


def _try(command: Callable[[Client], None], endpoints: list[str]) -> None:
    with Client(endpoints, 2) as client, suppress(TimeoutError, ValueError):
        command(client)


def _places(client: Client) -> set[tuple[str, str, str]]:
    return {
        (name, endpoint, record["fingerprint"])
        for endpoint in client.endpoints
        for name, record in client.ask(endpoint, "status")[0]["streams"].items()
    }


def _copies(client: Client) -> set[tuple]:
    """What each daemon holds of each stream: its name, rows, labels and the weights that serve."""
    found = set()
    for name, endpoint, _ in _places(client):
        ask = partial(client.ask, endpoint, stream=name)
        (header, vectors), record = ask("labelled"), ask("status")[0]["streams"][name]
        weights = np.load(io.BytesIO(ask("export", format="arrays")[1]))["weights"]
        found.add((name, record["rows"], str(header["labels"]), vectors, weights.tobytes()))
    return found
