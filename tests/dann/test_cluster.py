"""A real Dask scheduler and worker processes, on loopback only."""

import asyncio
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

from harness.daemons import wait_for
from streamda.dann.trainer import TrainerError, run
from tests.dann.chores import chore

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

from streamda.dann import cluster as dask_trainer  # noqa: E402
from streamda.dann.cluster import DaskTrainer  # noqa: E402

PATIENCE = 180


def start_cluster(workers, port=0):
    # Without all three addresses, Dask looks up an outside route or listens on every interface.
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_port=port,
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(workers=2) as cluster:
        yield cluster


@pytest.fixture
def trainer(cluster):
    with closing(DaskTrainer(cluster.scheduler_address)) as trainer:
        yield trainer


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two unrelated self-signed identities, each as (authority, certificate, key)."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    folder, made = tmp_path_factory.mktemp("tls"), {}
    for name in ("fleet", "stranger"):
        certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
        request = f"openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN={name}".split()
        subprocess.run([*request, "-out", certificate, "-keyout", key], check=True)
        made[name] = certificate, certificate, key
    return made


@pytest.fixture(scope="module")
def tls_address(cluster, certificates):
    """The scheduler behind mutual TLS. Dask's tls:// is its tcp:// inside a TLS connection."""
    authority, certificate, key = certificates["fleet"]
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def relay(reader, writer):
        inner = await asyncio.open_connection("127.0.0.1", cluster.scheduler.port)
        await asyncio.gather(copy(reader, inner[1]), copy(inner[0], writer))

    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        yield f"tls://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()


def test_a_job_on_the_cluster_gives_the_network_that_it_gives_here(cluster, job, network):
    with closing(DaskTrainer(cluster.scheduler_address, time_limit=PATIENCE)) as trainer:
        remote = trainer.submit(partial(run, job)).result()
    rows = job.input.target_rows * job.input.scale + job.input.centre
    assert type(network)(remote).logits(rows) == pytest.approx(network.logits(rows), abs=1e-2)


def test_a_job_whose_worker_is_killed_is_finished_by_another(trainer, tmp_path):
    future = trainer.submit(chore(tmp_path / "pid"))
    wait_for((tmp_path / "pid").exists)
    first = psutil.Process(int((tmp_path / "pid").read_text()))
    worker = first.parent()
    assert worker in psutil.Process().children()
    worker.kill()
    assert int(future.result(PATIENCE)) != first.pid
    wait_for(lambda: not first.is_running() or first.status() == psutil.STATUS_ZOMBIE)


def test_a_crash_costs_that_job_only_and_the_cluster_keeps_no_rows(cluster, trainer):
    with pytest.raises(TrainerError, match="killed by signal 9"):
        trainer.submit(chore("crash")).result(PATIENCE)
    assert int(trainer.submit(chore("succeed")).result(PATIENCE)) > 0
    wait_for(lambda: not cluster.scheduler.tasks)


def test_a_hung_job_is_stopped_on_its_worker_too(cluster, tmp_path):
    with closing(DaskTrainer(cluster.scheduler_address, time_limit=4)) as trainer:
        assert isinstance(trainer.submit(chore(tmp_path / "pid")).exception(PATIENCE), TimeoutError)
    with distributed.Client(cluster, set_as_default=False) as client:
        busy = lambda dask_worker: len(dask_worker.active_threads)  # noqa: E731
        wait_for(lambda: not any(client.run(busy).values()))


def test_a_cluster_that_is_away_costs_only_the_jobs_of_that_time(monkeypatch):
    monkeypatch.setattr(dask_trainer, "CONNECT_LIMIT", 1)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with closing(DaskTrainer(f"tcp://127.0.0.1:{port}")) as trainer:
        with pytest.raises(TrainerError, match=str(port)):
            trainer.submit(chore("succeed")).result(PATIENCE)
        with start_cluster(workers=0, port=port) as cluster:
            stranded = trainer.submit(chore("succeed"))
            wait_for(lambda: cluster.scheduler.tasks)
        assert isinstance(stranded.exception(PATIENCE), TrainerError)
        with start_cluster(workers=1, port=port):
            assert int(trainer.submit(chore("succeed")).result(PATIENCE)) > 0


def test_jobs_travel_over_tls_only_between_trusted_certificates(
    tls_address, certificates, monkeypatch
):
    authority, *identity = certificates["fleet"]
    other_authority, *other_identity = certificates["stranger"]
    with closing(DaskTrainer(tls_address, PATIENCE, authority, *identity)) as trainer:
        assert int(trainer.submit(chore("succeed")).result()) > 0
    monkeypatch.setattr(dask_trainer, "CONNECT_LIMIT", 1)
    for files in ([authority, *other_identity], [other_authority, *identity]):
        with closing(DaskTrainer(tls_address, PATIENCE, *files)) as trainer:
            assert isinstance(trainer.submit(chore("succeed")).exception(), TrainerError)


def test_tls_that_is_half_set_up_is_refused_at_once(tmp_path):
    missing = [tmp_path / name for name in ("ca.pem", "edge.pem", "edge.key")]
    with pytest.raises(ValueError, match="not a tls:// address"):
        DaskTrainer("tcp://127.0.0.1:8786", 60, *missing)
    with pytest.raises(ValueError, match="needs an authority's certificate"):
        DaskTrainer("tls://127.0.0.1:8786", 60, missing[0])
    with pytest.raises(ValueError, match="cannot use the TLS files"):
        DaskTrainer("tls://127.0.0.1:8786", 60, *missing)


def test_a_scheduler_that_is_down_costs_no_threads_or_descriptors(monkeypatch):
    def held_after(failures):
        for _ in range(failures):
            assert isinstance(trainer.submit(chore("succeed")).exception(PATIENCE), Exception)
        return threading.active_count() + psutil.Process().num_fds()

    monkeypatch.setattr(dask_trainer, "CONNECT_LIMIT", 0.001)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{nobody.getsockname()[1]}"
        with closing(DaskTrainer(address)) as trainer:
            before = held_after(3)
            assert held_after(50) <= before + 4
