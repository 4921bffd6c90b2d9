"""Every loss against PyTorch, eager and compiled, and what each refuses."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import autograd
import nn
from autograd import Value
from autograd.graph import order, scopes_of

rng = np.random.default_rng(0)
REAL, CLASS = rng.normal(size=(5, 3)), np.array([0, 2, 1, 1, 2])
BITS = rng.integers(0, 2, (5, 3)).astype(float)
SIGNS, ONE_HOT = 2 * BITS - 1, np.eye(3)[CLASS]


def logistic(z, y):
    return F.binary_cross_entropy_with_logits(z, (y > 0).double())


def margin(z, y):
    return F.margin_ranking_loss(z, 0 * z, torch.where(y > 0, 1, -1), margin=1)


def of_softmax(z, y):
    return nn.nll(nn.softmax(z), y)


def of_sigmoid(z, y):
    return nn.binary_cross_entropy(autograd.sigmoid(z), y)


def of_tanh(z, y):
    return nn.binary_cross_entropy((autograd.tanh(z / 2) + 1) / 2, y)


CASES = [
    (nn.mse, F.mse_loss, REAL),
    (nn.sse, lambda z, y: F.mse_loss(z, y, reduction="sum"), REAL),
    *(
        (loss, F.cross_entropy, y)
        for loss in (nn.cross_entropy, of_softmax)
        for y in (CLASS, ONE_HOT, 0.7 * ONE_HOT + 0.1)
    ),
    *(
        (loss, logistic, y)
        for loss in (nn.binary_cross_entropy_with_logits, of_sigmoid, of_tanh)
        for y in (BITS, SIGNS)
    ),
    (nn.hinge, margin, BITS),
    (nn.hinge, margin, SIGNS),
    (nn.cosine_similarity, lambda z, y: F.cosine_similarity(z, y, 0), REAL),
    (nn.cosine_loss, lambda z, y: F.cosine_embedding_loss(z, y, torch.tensor(1)), REAL),
    (lambda z, y: nn.l2(z), lambda z, y: z.square().sum(), REAL),
]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("ours", "theirs", "y"), CASES)
def test_matches_pytorch(ours, theirs, y, compiled):
    X = np.random.default_rng(1).normal(size=(5, 3))
    w = np.array([nn.Parameter(v) for v in (0.5, -1.5, 2.0)])
    tensor = torch.tensor([0.5, -1.5, 2.0], dtype=torch.float64, requires_grad=True)
    rows = list(zip(X, y, strict=True))
    expected = sum(theirs(tensor * torch.tensor(x), torch.tensor(t)) for x, t in rows) / 5
    expected.backward()
    if compiled:
        value = autograd.compile(lambda x, t: ours(w * x, t), list(w))(X, y)
    else:
        loss = sum(ours(w * x, t) for x, t in rows) / 5
        loss.backward()
        value = loss.data
    assert value == pytest.approx(expected.item(), rel=1e-10)
    np.testing.assert_allclose([p.grad for p in w], tensor.grad, rtol=1e-10)


def test_a_class_for_each_time_step_is_averaged():
    expected = F.cross_entropy(torch.tensor(REAL), torch.tensor(CLASS)).item()
    for y in CLASS, CLASS[:, None], ONE_HOT:
        assert nn.cross_entropy(REAL, y) == pytest.approx(expected, rel=1e-12)


@pytest.mark.filterwarnings("error")
def test_extreme_scores_stay_finite():
    z = [Value(1000), Value(0)]
    loss = nn.cross_entropy(z, 1)
    loss.backward()
    assert (loss.data, z[0].grad, z[1].grad) == (1000, 1, -1)
    assert nn.binary_cross_entropy_with_logits(Value(-1000), 1).data == 1000
    assert nn.nll([Value(0), Value(1)], [0, 1]).data == 0
    assert nn.binary_cross_entropy(Value(1), 1).data == 0
    assert nn.cosine_similarity([0, 0], [1, 2]) == 0


def test_checks_leave_no_nodes_in_an_eager_graph():
    p = Value(0.3, label="p")
    assert str(autograd.formula(nn.binary_cross_entropy(p, 1))) == "-log(p)"


@pytest.mark.parametrize(
    ("loss", "output", "good", "bad", "message"),
    [
        (nn.cross_entropy, [1, 2, 3], 0, 3, "class 3 is out of range"),
        (nn.cross_entropy, [1, 2, 3], 0, -1, "class -1 is out of range"),
        (nn.nll, [0.5, 0.5], 0, 0.5, "class 0.5 is out of range"),
        (nn.cross_entropy, [1, 2], [0, 1], [1, 1], r"sums to 1, but got \[1, 1\]"),
        (nn.nll, [0.5, 0.5], [0, 1], [2, -1], "no negative entry"),
        (nn.hinge, [1], 1, 2, "label must be.*got 2"),
        (nn.binary_cross_entropy, [0.5], 0, 0.5, "label must be.*got 0.5"),
        (nn.binary_cross_entropy_with_logits, [1], -1, -2, "label must be.*got -2"),
        (lambda z, y: nn.binary_cross_entropy(z[0] * y, 1), [1], 0.5, 2, "from 0 to 1, but got 2"),
        (lambda z, y: nn.nll([z[0], z[1] * y], 0), [1, 1], 0, -3, "from 0 to 1, but got -3"),
    ],
)
def test_bad_data_is_refused(loss, output, good, bad, message):
    z = [nn.Parameter(v) for v in output]
    for target in bad, np.vectorize(Value)(bad):
        with pytest.raises(ValueError, match=message):
            loss(z, target)
    step = autograd.compile(lambda x, y: loss(z, y), z)
    assert np.isfinite(step([0, 0], [good, good]))
    with pytest.raises(ValueError):
        step([0, 0, 0], [good, good, bad])


@pytest.mark.parametrize(
    "squash",
    [
        lambda v: v.exp() / (1 + v.exp()),
        lambda v: v.exp() / (v.exp() + (-v).exp()),
        lambda v: v.exp() / 2,
    ],
)
def test_scores_that_only_look_like_a_softmax_are_accepted(squash):
    scores = [squash(Value(1)), squash(Value(2))]
    expected = F.cross_entropy(torch.tensor([s.data for s in scores]), torch.tensor(0))
    assert nn.cross_entropy(scores, 0).data == pytest.approx(expected.item())


@pytest.mark.parametrize(
    "loss",
    [nn.sse, nn.mse, nn.cross_entropy, nn.nll, nn.hinge, nn.cosine_loss, nn.binary_cross_entropy],
)
def test_a_loss_is_one_scope(loss):
    inner = [node for node in order(loss([Value(0.2), Value(0.8)], [0, 1])) if node.op]
    [outermost] = {scopes_of(node)[0] for node in inner}
    assert (outermost.name, outermost.kind) == (loss.__name__, "loss")


def test_the_wrong_kind_of_output_is_refused():
    z = [Value(1), Value(2)]
    exps = [v.exp() for v in z]
    for probabilities in nn.softmax(z), [e / sum(exps) for e in exps], np.exp(z) / np.exp(z).sum():
        with pytest.raises(ValueError, match="softmax's output"):
            nn.cross_entropy(probabilities, 0)
    with pytest.raises(ValueError, match="binary_cross_entropy_with_logits"):
        nn.cross_entropy(z[0], 0)
    with pytest.raises(ValueError, match=r"\(2,\).*\(1,\)"):
        nn.mse(z, 1)
    with pytest.raises(ValueError, match=r"target of shape \(3,\)"):
        nn.cross_entropy(z, [0, 0, 1])
