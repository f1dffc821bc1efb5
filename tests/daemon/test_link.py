import socket

import numpy as np
import pytest

from streamda.daemon.link import Link


@pytest.mark.parametrize("buffer", [250, 1000, 1 << 20])
def test_messages_of_any_size_arrive_whole_and_in_order_and_nobody_waits(buffer, monkeypatch):
    monkeypatch.setattr("streamda.daemon.link.BUFFER_BYTES", buffer)
    rng = np.random.default_rng(0)
    sent = [rng.bytes(int(size)) for size in 2 ** rng.uniform(0, 21, 60)]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        sender, receiver, received = Link(ours), Link(theirs), []
        for message in sent:
            sender.send(message)
        assert sender.unsent
        while len(received) < len(sent):
            received += receiver.receive()
            sender.flush()
        assert received == sent

        ours.close()
        with pytest.raises(ConnectionError):
            receiver.receive()
