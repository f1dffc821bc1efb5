"""What `fit` found when it tried adaptation on its own rows, in a user's words."""

from streamda.model.rehearsal import Rehearsal


def self_test(rehearsal: Rehearsal | None) -> str:
    caution = ", so streams will adapt with more caution"
    if rehearsal is None:
        return f"too few rows to try adaptation on{caution}"
    gain = round(100 * rehearsal.gain, 1)
    held_out = "cameras" if rehearsal.cameras else "stretches of the source"
    points = f"{abs(gain):.1f} ± {100 * rehearsal.error:.1f} points on held-out {held_out}"
    return f"adaptation lost {points}{caution}" if gain < 0 else f"adaptation gained {points}"
