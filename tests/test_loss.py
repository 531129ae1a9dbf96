import numpy as np
import pytest
import reference_loss as reference
import torch
from helpers import random_images, random_targets, stirred, tiny_model, training_input
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, generalized_box_iou

from aqfnet_d2.modeling import Denoising
from aqfnet_d2.modeling.boxes import iou_and_giou, to_corners
from aqfnet_d2.modeling.decoder.fdr import BINS, EdgeBins
from aqfnet_d2.modeling.losses.assignment import go_union


@pytest.fixture(scope="module")
def model():
    model = stirred(tiny_model("model.decoder.layers=3")).train()
    model.detector.adaptive.ccm.classifier.bias.data[1] += 5  # Below the largest budget, so some queries are masked.
    return model


def forward(model, targets):
    noised, denoised = model.criterion.noise(targets, 3, np.random.default_rng(0))
    return model.detector(random_images(len(targets.counts)), noised), denoised


def losses_of(model, outputs, targets, denoised):
    return model.criterion(outputs, model.criterion.supervise(outputs, targets, denoised))


@pytest.mark.parametrize("counts", [[5, 0, 3], [40, 1]])
def test_every_term_and_its_gradient_equal_the_looped_reference(model, counts):
    targets = random_targets(counts)
    outputs, denoised = forward(model, targets)
    ours = losses_of(model, outputs, targets, denoised)

    matchings = reference.match(outputs.ordinary, targets)
    union = reference.go_union(matchings)
    balance = reference.group_balance(len(union), int(outputs.ordinary.active.sum()))
    expected = reference.losses(outputs.ordinary, targets, matchings, union, sum(counts), balance)
    index_of = {tuple(box): index for index, box in enumerate(targets.boxes.tolist())}
    known = {
        (b, q): index_of[tuple(denoised.paired_boxes[b, q].tolist())] for b, q in denoised.paired.nonzero().tolist()
    }
    noised = reference.losses(outputs.denoised, targets, [known] * 4, known, len(known), balance)
    expected |= {f"{name}_dn": value for name, value in noised.items()}
    levels = torch.tensor([(count > 10) + (count > 60) + (count > 150) for count in counts])
    expected["count"] = torch.nn.functional.cross_entropy(outputs.level_logits, levels)

    assert {k: v.item() for k, v in ours.items()} == pytest.approx(
        {f"loss_{k}": v.item() for k, v in expected.items()}, rel=2e-4
    )
    weights = list(model.detector.decoder.parameters())
    gradients = [torch.autograd.grad(sum(terms.values()), weights, retain_graph=True) for terms in (ours, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_masked_queries_change_no_match_and_no_loss(model):
    targets = random_targets([30, 4])
    outputs, denoised = forward(model, targets)

    def scrambled(predictions):
        masked = ~predictions.active
        assert masked.any()
        fields = {name: getattr(predictions, name).clone() for name in ("logits", "boxes", "edge_logits")}
        for tensor in fields.values():
            tensor[:, masked] = torch.rand_like(tensor[:, masked])
        return predictions._replace(**fields)

    other = outputs._replace(ordinary=scrambled(outputs.ordinary), denoised=scrambled(outputs.denoised))
    matches = model.criterion.matcher(outputs.ordinary, targets)
    assert (matches == model.criterion.matcher(other.ordinary, targets)).all()
    assert (matches[:, ~outputs.ordinary.active] == -1).all()
    torch.testing.assert_close(losses_of(model, other, targets, denoised), losses_of(model, outputs, targets, denoised))


def test_ordinary_queries_and_the_matcher_do_not_see_denoising(model):
    with_noise, _ = forward(model, random_targets([4, 2]))
    without = model.detector(random_images(2))
    torch.testing.assert_close(with_noise.ordinary, without.ordinary, atol=1e-4, rtol=1e-4)


def test_denoising_groups_do_not_see_each_other(model):
    noised, _ = model.criterion.noise(random_targets([4, 2]), 3, np.random.default_rng(0))
    first = noised.groups == 1
    moved = noised._replace(boxes=torch.where(first[..., None], noised.boxes, 0.3))
    before, after = (model.detector(random_images(2), queries).denoised.logits for queries in (noised, moved))
    torch.testing.assert_close(before[:, first], after[:, first])
    assert not torch.allclose(before[:, noised.groups == 2], after[:, noised.groups == 2])


@given(st.lists(st.integers(0, 150), min_size=1, max_size=4))
def test_denoising_fills_a_fixed_budget_with_each_images_own_objects(counts):
    targets = random_targets(counts)
    queries, assignment = Denoising(budget=100)(targets, 3, np.random.default_rng(0))
    size = min(max(*counts, 1), 100)
    assert queries.boxes.shape == (len(counts), 200, 4)
    assert assignment.paired.sum(1).tolist() == [min(count, size) * (100 // size) for count in counts]
    assert not assignment.paired[:, 100:].any() and ((queries.groups > 0) == (queries.classes < 3)).all()
    for image, own in enumerate(np.split(targets.boxes, np.cumsum(counts)[:-1])):
        group = assignment.paired_boxes[image][assignment.paired[image] & (queries.groups[image] == 1)]
        assert len(set(map(tuple, group.tolist())) & set(map(tuple, own.tolist()))) == min(counts[image], size)
    shift = (to_corners(queries.boxes) - to_corners(assignment.paired_boxes)).abs()
    assert (shift <= assignment.paired_boxes[..., 2:].repeat(1, 1, 2) / 2 + 1e-6)[assignment.paired].all()


def test_go_union_takes_the_most_frequent_object_and_the_lowest_of_a_tie():
    matches = np.array([[7, 5, -1, -1], [7, 2, -1, -1], [1, -1, 4, -1]])[:, None]
    assert go_union(matches).tolist() == [[7, 2, 4, -1]]


@pytest.mark.parametrize(
    "batch",
    [
        [([], []), ([], [])],
        [([[10.0, 10, 10, 30]], [1]), ([[5.0, 5, 20, 20]], [0])],
        [([[5.0, 5, 20, 20]], [2])],
    ],
    ids=["no boxes", "a zero-width box", "one image"],
)
def test_awkward_batches_give_finite_losses_and_use_every_parameter(batch):
    model = tiny_model().train()
    losses = model([training_input(*labels, seed=index) for index, labels in enumerate(batch)])
    assert len(losses) == 11 and all(loss.isfinite() for loss in losses.values())
    sum(losses.values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("counts", [[902], [500] * 4])
def test_more_objects_than_queries_match_every_query_with_costs_linear_in_boxes(model, counts):
    targets = random_targets(counts)
    outputs, denoised = forward(model, targets)
    images = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    costs = model.criterion.matcher.costs(outputs.ordinary, *map(torch.from_numpy, targets[:2]), images)
    assert costs.shape == (5, sum(counts), 32) and outputs.denoised.boxes.shape[2] == 24
    assert ((model.criterion.matcher(outputs.ordinary, targets) >= 0) == outputs.ordinary.active.numpy()).all()
    assert all(loss.isfinite() for loss in losses_of(model, outputs, targets, denoised).values())


boxes = st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(-0.1, 1), st.floats(-0.1, 1))
solid_boxes = st.tuples(st.floats(0, 1), st.floats(0, 1), st.floats(0.001, 1), st.floats(0.001, 1))


@given(boxes, solid_boxes)
def test_iou_and_giou_equal_torchvisions(first, second):
    first, second = (torch.tensor([box], dtype=torch.float64) for box in (first, second))
    expected = [function(to_corners(first), to_corners(second))[0] for function in (box_iou, generalized_box_iou)]
    torch.testing.assert_close(list(iou_and_giou(first, second)), expected, check_dtype=False, atol=1e-6, rtol=0)


@given(st.tuples(*[st.floats(-0.1, 0.1)] * 2, *[st.floats(0.05, 0.3)] * 2))
def test_edge_bins_decode_what_they_encode(offset):
    bins, reference_box = EdgeBins(), torch.tensor([0.5, 0.5, 0.25, 0.25])
    box = torch.tensor(offset) + torch.tensor([0.5, 0.5, 0, 0])
    lower, fraction = bins.encode(box, reference_box)
    two_hot = torch.lerp(torch.eye(BINS)[lower], torch.eye(BINS)[lower + 1], fraction[:, None])
    torch.testing.assert_close(bins.decode(two_hot, reference_box), box)
