"""What a sender of pictures knows of a camera, and tells the daemon for its status."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

WORDS_CHARACTERS = 1000
REPEAT_SECONDS = 30  # A sender repeats its report this often, since a daemon does not save it.
VALID_SECONDS = 300  # A daemon drops a report after this long, since its sender must have stopped.

Words = Annotated[str, Meta(max_length=WORDS_CHARACTERS)]
UnixTime = Annotated[float, Meta(ge=0, le=1e10)]
# A camera is offline if it gives no good frames, and unanswered if its frames get no answers.
Problem = Literal["offline", "unanswered"]


class Move(Struct, frozen=True):
    """How the scene has slid in a camera's frame. Distances are shares of the frame."""

    right: float  # at the middle of the frame
    down: float
    slid: float  # under the region that is farthest off
    since: UnixTime
    before: Words = ""  # the paths of two pictures on the sender's machine
    after: Words = ""

    def __str__(self) -> str:
        across = f"{abs(self.right):.1%} {'left' if self.right < 0 else 'right'}"
        along = f"{abs(self.down):.1%} {'up' if self.down < 0 else 'down'}"
        return f"the scene slid {across} and {along}, and a region by {self.slid:.1%} of the frame"


class CameraReport(Struct, frozen=True):
    problem: Problem | None = None
    cause: Words | None = None
    since: UnixTime | None = None  # when the problem began, or when the last one ended
    moved: Move | None = None
    provider: Words | None = None  # of onnxruntime, which runs the backbone
    provider_failure: Words | None = None
