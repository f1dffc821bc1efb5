"""`streamda send`: play a feature file at the daemon, as a camera would."""

import time
from pathlib import Path
from typing import Annotated

from rich.progress import track

from streamda.cli.options import argument, connecting, option, reading
from streamda.cli.views.output import errors, say
from streamda.files.reader import read_recording

LEARNING_TIMEOUT = 120.0  # The learner may be behind on other streams.


def send(
    client: connecting.Connected,
    file: Annotated[Path, argument("FILE", "Vectors in the order in which they were seen.")],
    stream: Annotated[str, option("--stream ID", "The stream to send them to.")],
    layout: reading.Options,
    batch: Annotated[int, option("--batch ROWS", "Rows in each message.", min=1)] = 8,
    rate: Annotated[
        float | None,
        option("--rate ROWS", "Rows a second. By default, as fast as they are learned.", min=0.001),
    ] = None,
    feedback: reading.Feedback = 0.0,
    extractor: Annotated[
        str | None, option("--extractor NAME", "What made the vectors, for the daemon to check.")
    ] = None,
    source: connecting.Source = None,
) -> None:
    """Send a file's vectors to a stream, and score the answers if the file has labels."""
    client.source = source
    report = client.status()
    if stream in report["streams"]:
        report = client.status(stream)
    elif source is None and len(sources := report["daemon"]["sources"]) > 1:
        raise ValueError(f"name the new stream's source with --source: {', '.join(sources)}")
    daemon = report["daemon"]
    recording = read_recording(file, layout, width=daemon["width"], columns=daemon["columns"])
    client.extractor = extractor or recording.extractor
    say(*(f"{file}: {note}" for note in recording.notes), to=errors)
    renamed = dict(daemon["renamed_classes"])  # The file may have the earlier names.
    rows, names = recording.features, [*daemon["classes"], *renamed]
    truth = [renamed.get(label, label) for label in recording.labels_as(names)]
    told = recording.feedback(names, feedback) or []

    answers, began = [], time.monotonic()
    starts, hidden = range(0, len(rows), batch), not errors.is_terminal
    for start in track(starts, "Sending", console=errors, transient=True, disable=hidden):
        if rate:
            time.sleep(max(began + start / rate - time.monotonic(), 0))
        else:  # Otherwise the file would be over before its first adapted model had served.
            client.sync(stream, timeout=LEARNING_TIMEOUT)
        span = slice(start, start + batch)
        refs = recording.refs and recording.refs[span]
        try:
            answers += client.predict(stream, rows[span], told[span] or None, refs).labels
        except (ValueError, TimeoutError) as error:
            raise ValueError(f"{file}, after {start:,} of {len(rows):,} rows: {error}") from None
    client.sync(stream, timeout=LEARNING_TIMEOUT)

    say(f"Sent {len(rows):,} rows to {stream} in {time.monotonic() - began:.1f} s.")
    if hits := [a == label for a, label in zip(answers, truth, strict=True) if label is not None]:
        sent = sum(label is not None for label in told)
        use = f"{sent:,} labels were sent as feedback" if sent else "the labels were not sent"
        say(f"Accuracy {sum(hits) / len(hits):.1%} on {len(hits):,} labelled rows; {use}.")
    if unknown := sum(label is not None for label in recording.labels) - len(hits):
        say(f"Not scored: {unknown:,} rows whose label is no class of the model.")
    record = client.status(stream)["streams"][stream]
    why = record["error"] or record["reason"]
    say(f"The {record['serving']} model serves (version {record['version']}): {why}")
