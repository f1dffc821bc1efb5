import pickle
import warnings

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC

from streamda import Adapter, SourceModel
from streamda.model.classifier import read_classifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = np.array(["van", "car", "bus", "bike"])
LINEAR = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "svm": lambda: make_pipeline(RobustScaler(), MinMaxScaler(), SGDClassifier(random_state=0)),
    "sgd": lambda: make_pipeline(StandardScaler(), SGDClassifier("log_loss", random_state=0)),
    "ridge": lambda: make_pipeline(StandardScaler(), PCA(4), RidgeClassifier()),
    "lda": LinearDiscriminantAnalysis,
}


def draw(classes, count=200, seed=0):
    """Overlapping classes, in features of unlike units and means, of which one is constant."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    rows = rng.normal(size=(count, 6)) + 2.5 * np.eye(6)[labels]
    return (rows * [1, 20, 0.1, 1, 1, 0] + [0, 500, 3, 0, -9, 2]).astype(np.float32), labels


def camera(classes):
    """Other rows, also along the feature that the source never moves."""
    return draw(classes, 2000, seed=1)[0] + np.float32([0.5, 10, 0, 0, 1, 0.7])


def to_onnx(model, rows, path):
    skl2onnx = pytest.importorskip("skl2onnx")
    path.write_bytes(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())
    return path


def torch_head(path, classes, *, hidden=False, after=None):
    torch = pytest.importorskip("torch")
    rows, labels = draw(classes)
    fitted = LinearDiscriminantAnalysis().fit(rows, labels)
    layer = torch.nn.Linear(6, len(fitted.coef_))
    layer.weight.data, layer.bias.data = map(torch.Tensor, (fitted.coef_, fitted.intercept_))
    layer.weight.data[0, 5] = 1.0
    layer.bias.data[0] -= 2.0
    before = [torch.nn.Linear(6, 6), torch.nn.Tanh()] * hidden
    head = torch.nn.Sequential(*before, layer, *([after(torch.nn)] if after else [])).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(head, (torch.zeros(1, 6),), path, dynamo=False)
    return lambda rows: layer(torch.from_numpy(rows)).detach().numpy()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("exported", [False, True])
def test_a_linear_scikit_learn_model_keeps_its_answers(tmp_path, kind, classes, exported):
    rows, labels = draw(classes)
    mine = LINEAR[kind]().fit(rows, NAMES[labels])
    given = to_onnx(mine, rows, tmp_path / "head.onnx") if exported else mine

    model = SourceModel.fit(rows, NAMES[labels], classifier=given)

    assert np.mean(model.predict(camera(classes)) == mine.predict(camera(classes))) >= 0.999
    assert model.accuracy == pytest.approx(mine.score(rows, NAMES[labels]))
    if kind == "logistic":
        expected = mine.predict_proba(camera(classes))
        assert np.allclose(model.predict_proba(camera(classes)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("classes", "after"),
    [(4, None), (4, lambda nn: nn.Softmax(1)), (2, None), (2, lambda nn: nn.Sigmoid())],
)
def test_a_torch_layer_keeps_its_answers(tmp_path, classes, after):
    scores = torch_head(tmp_path / "head.onnx", classes, after=after)(camera(classes))

    model = SourceModel.fit(*draw(classes), classifier=tmp_path / "head.onnx")

    expected = scores[:, 0] > 0 if classes == 2 else scores.argmax(1)
    assert np.mean(model.predict(camera(classes)) == expected) >= 0.999


def test_it_calls_about_5_percent_of_new_source_rows_unknown(world, rng):
    rows, labels = world.draw(1500, rng)
    mine = LINEAR["logistic"]().fit(rows, labels)

    model = SourceModel.fit(rows, labels, classifier=mine)

    answers = Adapter(model, setting="open").predict(world.draw(3000, rng)[0])
    assert 0.025 < np.mean(answers == "unknown") < 0.1


def test_a_pipeline_fitted_on_a_frame_is_matched_by_its_columns():
    pandas = pytest.importorskip("pandas")
    rows, labels = draw(4)
    frame = pandas.DataFrame(rows, columns=list("abcdef"))
    mine = LINEAR["logistic"]().fit(frame, labels)

    model = SourceModel.fit(frame[list("fedcba")], labels, classifier=mine)

    assert np.array_equal(model.predict(frame), mine.predict(frame))


@pytest.mark.parametrize(
    "mine",
    [
        SVC(),
        KNeighborsClassifier(),
        MLPClassifier(8, max_iter=5),
        make_pipeline(MinMaxScaler(clip=True), LogisticRegression()),
    ],
)
def test_a_model_that_is_not_affine_is_refused_with_advice(mine):
    rows, labels = draw(4)

    with pytest.raises(ValueError, match=r"not affine.*last hidden layer"):
        SourceModel.fit(rows, labels, classifier=mine.fit(rows, labels))


def test_an_onnx_head_with_a_hidden_layer_is_refused_with_advice(tmp_path):
    torch_head(tmp_path / "head.onnx", 4, hidden=True)

    with pytest.raises(ValueError, match=r"not affine.*last hidden layer"):
        SourceModel.fit(*draw(4), classifier=tmp_path / "head.onnx")


def test_an_export_in_double_precision_keeps_its_probabilities(tmp_path):
    rows, labels = draw(2)
    mine = LINEAR["logistic"]().fit(rows, labels)

    given = to_onnx(mine, rows.astype(np.float64), tmp_path / "head.onnx")

    model = SourceModel.fit(rows, labels, classifier=given)
    assert np.allclose(model.predict_proba(rows), mine.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize("apart", [0, 20])
def test_a_moved_threshold_is_not_lost_silently(apart):
    rows, labels = draw(2)
    rows[:, 0] -= apart * labels
    mine = FixedThresholdClassifier(LINEAR["logistic"](), threshold=0.7).fit(rows, labels)

    with pytest.raises(ValueError, match="moved threshold"):
        SourceModel.fit(rows, labels, classifier=mine)


def test_names_for_numbered_outputs_must_be_in_their_order(tmp_path):
    rows, labels = draw(4)
    scores = torch_head(tmp_path / "head.onnx", 4)(rows)

    with pytest.raises(ValueError, match="seem to mean 'van', 'car', 'bus', 'bike', in that order"):
        SourceModel.fit(rows, NAMES[labels], classifier=tmp_path / "head.onnx")

    named = read_classifier(tmp_path / "head.onnx")._replace(names=NAMES.tolist())
    model = SourceModel.fit(rows, NAMES[labels], classifier=named)
    assert np.array_equal(model.predict(rows), NAMES[scores.argmax(1)])


def test_rows_that_do_not_fit_the_classifier_are_refused_by_their_cause():
    rows, labels = draw(4)
    mine = LINEAR["lda"]().fit(rows, labels)
    causes = {
        "takes 6 values, but the rows have 5": (rows[:, :5], labels, mine),
        "the label 4 is no class": (rows, labels + 1, mine),
        "not fitted": (rows, labels, LogisticRegression()),
        "not a list": (rows, labels, []),
        "of one width": (rows, None, {"a": [1, 2], "b": [1]}),
    }
    for cause, (features, given, classifier) in causes.items():
        with pytest.raises(ValueError, match=cause):
            SourceModel.fit(features, given, classifier=classifier)


@pytest.mark.parametrize(("name", "cause"), [("a.pkl", "is a pickle"), ("a.onnx", "not an ONNX")])
def test_a_pickle_is_never_loaded(tmp_path, name, cause):
    rows, labels = draw(2)
    (tmp_path / name).write_bytes(pickle.dumps(LINEAR["lda"]().fit(rows, labels)))

    with pytest.raises(ValueError, match=cause):
        SourceModel.fit(rows, labels, classifier=tmp_path / name)
