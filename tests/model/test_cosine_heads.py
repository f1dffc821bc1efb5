import warnings

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.model.classifier import read_classifier

WORLD = World(width=24, classes=5)
NAMES = np.array(["van", "car", "bus", "bike", "tram"])
ROWS, NUMBERS = WORLD.draw(400, np.random.default_rng(0))
# These rows differ in length, which a cosine ignores.
CAMERA = (
    WORLD.draw(2000, np.random.default_rng(1))[0] * np.linspace(0.5, 2, 2000, dtype="f")[:, None]
)
EMBEDDINGS = dict(zip(NAMES.tolist(), WORLD.means, strict=True))
COSINE_ANSWERS = NAMES[cosine_similarity(CAMERA, WORLD.means).argmax(1)]


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (ROWS, NAMES[NUMBERS]),
        (ROWS, None),
        (ROWS, [*NAMES[NUMBERS[:7]], *[None] * 393]),
        (ROWS[NUMBERS < 2], None),
        (ROWS[NUMBERS < 2], NAMES[NUMBERS[NUMBERS < 2]]),
        (ROWS[:3], None),
        (WORLD.means, NAMES),
    ],
    ids=[
        "labelled",
        "unlabelled",
        "few labels",
        "two classes",
        "two labelled",
        "3 rows",
        "one each",
    ],
)
def test_class_embeddings_keep_their_answers_and_can_be_served(tmp_path, rows, labels):
    SourceModel.fit(rows, labels, classifier=EMBEDDINGS).save(tmp_path / "model")
    model = SourceModel.load(tmp_path / "model")

    assert np.array_equal(model.predict(CAMERA), COSINE_ANSWERS)
    traffic, truth = WORLD.draw(600, np.random.default_rng(2))
    adapter = Adapter(model).partial_fit(traffic)
    assert adapter.status().feed == "ok"
    before, after = (np.mean(each.predict(traffic) == NAMES[truth]) for each in (model, adapter))
    assert after >= before - 0.03


def test_a_head_without_labelled_rows_gains_on_a_shifted_camera():
    model = SourceModel.fit(ROWS, classifier=EMBEDDINGS)
    rows, truth = WORLD.draw(1000, np.random.default_rng(3))
    rows += 0.6 * (WORLD.means[0] - WORLD.means[1])

    adapter = Adapter(model).partial_fit(rows)

    before, after = (np.mean(each.predict(rows) == NAMES[truth]) for each in (model, adapter))
    assert after > before + 0.03


@pytest.mark.parametrize("kind", ["normalised", "softmax", "similarity", "divided", "distance"])
def test_a_torch_head_on_prototypes_keeps_its_answers(tmp_path, kind):
    torch = pytest.importorskip("torch")
    functional, means = torch.nn.functional, torch.Tensor(WORLD.means)

    def cosines(x):
        return functional.normalize(x) @ functional.normalize(means).T

    class Head(torch.nn.Module):
        def forward(self, x):
            return {
                "normalised": lambda: 10 * cosines(x),
                "softmax": lambda: (10 * cosines(x)).softmax(1),
                "similarity": lambda: functional.cosine_similarity(x[:, None], means[None], dim=2),
                "divided": lambda: x @ means.T / x.norm(dim=1, keepdim=True) / means.norm(dim=1),
                "distance": lambda: -(x[:, None] - means).norm(dim=2),
            }[kind]()

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Head(), (torch.ones(1, 24),), tmp_path / "head.onnx", dynamo=False)

    model = SourceModel.fit(ROWS, classifier=tmp_path / "head.onnx")

    assert np.array_equal(model.predict(CAMERA), Head()(torch.Tensor(CAMERA)).argmax(1))
    if kind == "normalised":
        usual = normalize(CAMERA) * np.median(np.linalg.norm(ROWS, axis=1))
        expected = softmax(Head()(torch.Tensor(usual)).numpy(), axis=1)
        assert np.allclose(model.predict_proba(usual), expected, atol=1e-3)


@pytest.mark.parametrize(
    "mine",
    [
        NearestCentroid(),
        make_pipeline(StandardScaler(), NearestCentroid()),
        make_pipeline(Normalizer(), LogisticRegression(fit_intercept=False)),
    ],
)
def test_a_scikit_learn_head_on_prototypes_or_cosines_keeps_its_answers(mine):
    model = SourceModel.fit(ROWS, classifier=mine.fit(ROWS, NAMES[NUMBERS]))

    assert np.array_equal(model.predict(CAMERA), mine.predict(CAMERA))


def test_a_cosine_head_with_a_bias_needs_rows_of_unit_length():
    mine = make_pipeline(Normalizer(), LogisticRegression()).fit(ROWS, NUMBERS.clip(1))

    with pytest.raises(ValueError, match="send rows of unit length"):
        SourceModel.fit(CAMERA, classifier=mine)
    model = SourceModel.fit(normalize(ROWS), classifier=mine)
    assert np.array_equal(model.predict(normalize(CAMERA)), mine.predict(CAMERA))


def test_two_outputs_of_one_name_both_keep_answering():
    numbered = read_classifier(dict(enumerate(WORLD.means)))
    mine = numbered._replace(names=["crane", "car", "crane", "bike", "tram"])

    model = SourceModel.fit(ROWS, classifier=mine)

    names = np.array(["crane (0)", "car", "crane (2)", "bike", "tram"])
    expected = names[cosine_similarity(CAMERA, WORLD.means).argmax(1)]
    assert np.array_equal(model.predict(CAMERA), expected)


def test_an_embedding_of_zeros_is_refused():
    with pytest.raises(ValueError, match="'bus' is all zeros"):
        SourceModel.fit(ROWS, classifier=EMBEDDINGS | {"bus": np.zeros(24)})
