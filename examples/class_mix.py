"""Correct probabilities for a camera whose class mix you know, by Bayes' rule.

answer = client.predict("gate-3", rows, probabilities=True)
corrected = with_class_mix(answer.probabilities, answer.classes, {"car": 9, "truck": 1})
labels = [answer.classes[column] for column in corrected.argmax(axis=1)]
"""

import numpy as np


def with_class_mix(probabilities, classes, camera_mix, model_mix=None):
    """Each row's probabilities, given the share or count of each class at this camera.

    A class that `camera_mix` leaves out is never answered. `model_mix` is the mix that the model
    expects, which is taken to be even unless it is given.
    """
    if unknown := camera_mix.keys() - set(classes):
        raise ValueError(f"the model has no class {unknown.pop()!r}; its classes are {classes}")
    weights = [camera_mix.get(name, 0) / (model_mix[name] if model_mix else 1) for name in classes]
    # A very sure model rounds the other classes to 0, and a row needs some class to be left.
    weighted = np.maximum(probabilities, np.finfo(np.float32).tiny) * np.array(weights)
    return weighted / weighted.sum(axis=1, keepdims=True)
