"""From pictures to vectors, with an ONNX backbone of your choice. Needs opencv-python-headless.

    python camera.py source backbone.onnx photos/ -o source.npz    # photos/CLASS/*.jpg
    python camera.py stream backbone.onnx gate.mp4 --stream gate-3

The backbone takes RGB images and gives a vector, a feature map or tokens for each: any image
classifier without its last layer.
"""

import argparse
import hashlib
import itertools
import json
import os
import shlex
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime

from streamda import Client

# The mean and the deviation that a backbone expects to be taken out of pixels from 0 to 255.
PIXELS = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": (0, 255),
    "signed": (127.5, 127.5),
    "raw": (0, 1),
}
INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}


class Backbone:
    def __init__(self, path, size, pixels):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        if others or len(shape) != 4 or self._input.type not in INPUT_TYPES:
            raise ValueError(f"{path} must take one input, a batch of RGB images")
        self._channels_last = shape[3] == 3
        sides = shape[1:3] if self._channels_last else shape[2:4]
        self._height, self._width = (side if isinstance(side, int) else size for side in sides)
        self._type = INPUT_TYPES[self._input.type]
        pixels = "raw" if self._type == "uint8" else pixels
        self._mean, self._deviation = PIXELS[pixels]
        # All that shapes the vectors, so that the daemon notices if a camera's set-up differs.
        self.name = f"{digest}-{self._width}x{self._height}-{pixels}"

    def __call__(self, bgr):
        small = cv2.resize(bgr, (self._width, self._height), interpolation=cv2.INTER_AREA)
        image = (small[:, :, ::-1].astype(np.float32) - self._mean) / self._deviation
        image = image if self._channels_last else image.transpose(2, 0, 1)
        output = self._session.run(None, {self._input.name: image[None].astype(self._type)})[0][0]
        if output.ndim == 3:  # A feature map, laid out as the input is.
            return output.mean(axis=(0, 1) if self._channels_last else (1, 2), dtype=np.float32)
        return np.atleast_2d(output).mean(axis=0, dtype=np.float32)  # Tokens, or one vector.


def source(backbone, arguments):
    folder, output = arguments.folder, arguments.output
    if output.suffix != ".npz" or not output.parent.is_dir():
        raise ValueError(f"{output}: name an .npz file in a folder that exists")
    features, labels = [], []
    for path in sorted(folder.glob("*/**/*")):
        parts = path.relative_to(folder).parts
        if path.is_dir() or any(part.startswith(".") for part in parts):
            continue
        content = np.fromfile(path, np.uint8)
        if not content.size or (image := cv2.imdecode(content, cv2.IMREAD_COLOR)) is None:
            print(f"left out {str(path)!r}: not an image", file=sys.stderr)
            continue
        features.append(backbone(image))
        labels.append(parts[0])
    if len(set(labels)) < 2:
        raise ValueError(f"{folder} needs two or more folders of images, one for each class")
    np.savez(output, features=features, labels=labels)
    print(
        f"Wrote {len(labels)} vectors of {len(features[0])} values, in {len(set(labels))} classes."
    )
    fit = ["streamda", "fit", str(output), "-o", "model.sda", "--extractor", backbone.name]
    print(f"Next: {shlex.join(fit)}")


def frames(video, every):
    """Numbered frames of a file, a URL, or a local camera given by its number."""
    capture = cv2.VideoCapture(int(video) if video.isdigit() else video)
    if not capture.isOpened():
        raise ValueError(f"cannot open the video {video}")
    for number in itertools.count():
        if not capture.grab():
            return
        if number % every == 0 and (frame := capture.retrieve()[1]) is not None:
            yield number, frame


def stream(backbone, arguments):
    key, server_key = arguments.keys
    endpoints = arguments.to or "tcp://127.0.0.1:5555"
    unanswered = 0
    with Client(endpoints, key=key, server_key=server_key, extractor=backbone.name) as client:
        for number, frame in frames(arguments.video, max(arguments.every, 1)):
            try:
                (label,), (confidence,), model = client.predict(arguments.stream, backbone(frame))
            except TimeoutError as error:  # A live camera has to outlast the daemon's restart.
                print(f"frame {number}: {error}", file=sys.stderr)
                unanswered += 1
                continue
            answer = {"frame": number, "label": label, "confidence": confidence, "model": model}
            print(json.dumps(answer), flush=True)
    if unanswered:
        raise TimeoutError(f"{unanswered} frames got no answer")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("backbone", type=Path)
    shared.add_argument("--size", type=int, default=224, help="unless the backbone fixes it")
    shared.add_argument("--pixels", choices=PIXELS, default="imagenet", help="how they are scaled")
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("source", parents=[shared], help="labelled images to a file")
    command.set_defaults(run=source)
    command.add_argument("folder", type=Path, help="holds a folder of images for each class")
    command.add_argument("-o", "--output", type=Path, required=True)

    command = commands.add_parser("stream", parents=[shared], help="a video to the daemon")
    command.set_defaults(run=stream)
    command.add_argument("video", help="a file, an rtsp:// address, or a local camera's number")
    command.add_argument("--stream", required=True)
    command.add_argument("--every", type=int, default=1, metavar="N", help="use every Nth frame")
    command.add_argument("--to", action="append", metavar="ENDPOINT")
    command.add_argument(
        "--keys", nargs=2, default=(None, None), metavar=("KEY_SECRET", "DAEMON_KEY")
    )

    arguments = parser.parse_args()
    try:
        arguments.run(Backbone(arguments.backbone, arguments.size, arguments.pixels), arguments)
    except (ValueError, OSError) as error:
        sys.exit(f"camera: {error}")


if __name__ == "__main__":
    main()
