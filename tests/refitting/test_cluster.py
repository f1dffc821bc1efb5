"""A refit on a real Dask worker."""

from functools import partial

import pytest

from streamda import Adapter, refit
from streamda.daemon.cluster_job import on_cluster
from streamda.refitting.fleet import examples_of, judged_refit

pytest.importorskip("distributed", reason="needs the dask extra")

from tests.dann.test_cluster import start_cluster


def test_a_cluster_fits_what_this_process_would_and_passes_on_a_refusal(model, shifted):
    adapters = [Adapter(model).partial_fit(shifted.rows[:100])]
    with start_cluster(workers=1) as cluster:
        found = on_cluster(
            cluster.scheduler_address, partial(judged_refit, model, examples_of(model, adapters))
        )
        with pytest.raises(ValueError, match="no camera to learn from"):
            on_cluster(cluster.scheduler_address, partial(judged_refit, model, {}))
    assert found.model.weights == pytest.approx(refit(model, adapters).weights, abs=0.01)
