"""Pictures and mock streams that the tests of feeds share."""

import time
from fractions import Fraction
from itertools import count

import av
import numpy as np
import pytest
from PIL import Image

from harness import live

needs_mediamtx = pytest.mark.skipif(not live.find_program("mediamtx"), reason="needs mediamtx")


def grey(level, size=(64, 64)):
    noise = np.random.default_rng(level).integers(-8, 9, (*size[::-1], 3))
    return Image.fromarray(np.uint8(level + noise))


def level_of(frame):
    return pytest.approx(np.mean(frame.picture), abs=5)


def save(picture, path):
    picture.save(path.with_name(".draft"), "PNG")
    path.with_name(".draft").replace(path)


def streaming(packet_at, rate=20, sound=False):
    """An answer that sends MPEG-TS. `packet_at(n)` gives frame n, or None to leave it out."""

    def answer(request):
        request.reply()
        began, options = time.monotonic(), {"flush_packets": "1", "max_interleave_delta": "1"}
        with av.open(request.wfile, "w", "mpegts", container_options=options) as out:
            stream = out.add_stream("libx264", rate, width=64, height=64)
            audio = sound and out.add_stream("mp2", 48_000, layout="mono")
            for number in count():
                time.sleep(max(began + number / rate - time.monotonic(), 0))
                if found := packet_at(number):
                    packet = av.Packet(found[0])
                    packet.stream, packet.time_base = stream, Fraction(1, rate)
                    packet.pts = packet.dts = number
                    packet.is_keyframe = found[1]
                    out.mux(packet)
                if audio:
                    silence = np.zeros((1, 48_000 // rate), np.int16)
                    frame = av.AudioFrame.from_ndarray(silence, layout="mono")
                    frame.sample_rate, frame.pts = 48_000, number * silence.size
                    out.mux(audio.encode(frame))

    return answer
