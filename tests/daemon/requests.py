"""What several of the daemon's tests ask it."""

from streamda.dann.runtime import open_session


def record(client, name):
    """A stream's status once it has learned all that was sent."""
    client.sync(name)
    return client.status(name)["streams"][name]


def exported(client, name, rows):
    """The probabilities that the stream's ONNX export gives."""
    return open_session(client.export(name).content).run(None, {"features": rows})[0]
