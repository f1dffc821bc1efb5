"""A command that fails halfway leaves a state from which it can be repeated."""

import errno

import numpy as np
import pytest

from harness.local_daemon import LocalDaemon
from streamda import SourceModel
from streamda.wire.messages import Refusal


def send(daemon, rows):
    daemon.ask("predict", "gate", rows.astype(np.float32).tobytes(), shape=rows.shape)


def test_a_move_that_saved_only_the_record_still_brings_the_frozen_model(
    model_path, shifted, tmp_path
):
    old, home = (LocalDaemon(model_path, tmp_path / name) for name in ("old", "home"))
    send(old, shifted.rows[:300])
    old.ask("label", "gate", answers={str(x): int(shifted.labels[x]) for x in range(290, 300)})
    old.ask("control", "gate", action="freeze")
    frozen = old.ask("export", "gate", format="arrays")
    assert frozen[0]["kind"] == "aligned"
    copy, file = old.ask("checkpoint", "gate")

    home.ask("adopt", "gate", file, fingerprint=copy["fingerprint"])
    home.fleet.store.delete("gate")  # as if the kill had come before the checkpoint was written
    home.stop(kill=True)
    home.start()
    send(home, shifted.rows[300:700])
    home.ask("adopt", "gate", file, fingerprint=copy["fingerprint"])
    assert home.ask("export", "gate", format="arrays") == frozen
    assert len(home.ask("labels", "gate")[0]["labels"]) == 10
    for daemon in old, home:
        daemon.stop(kill=True)


def test_a_forget_that_is_refused_on_a_full_disk_leaves_the_stream(
    model_path, world, shifted, rng, tmp_path, monkeypatch
):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    daemon = LocalDaemon(model_path, tmp_path)
    send(daemon, shifted.rows[:8])
    daemon.ask("rollout", None, SourceModel.fit(*world.draw(200, rng)).to_bytes(), streams=["gate"])
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="No space"):
        patch.setattr(daemon.fleet.store, "save_plans", refuse)
        daemon.ask("control", "gate", action="forget")
    # The server keeps a stream whose `forget` was refused, and goes on sending its rows.
    assert "gate" in daemon.ask("status")[0]["streams"]
    daemon.ask("control", "gate", action="forget")
    report = daemon.ask("status")[0]
    assert not report["streams"] and not daemon.fleet.registry.plan(None).exceptions
    daemon.stop(kill=True)
