import numpy as np
import pytest
from helpers import make_record, shared, write_image, write_text, xyxy
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pycocotools.mask import iou

from aqfnet_d2.boxes import find_overlaps, to_xywh
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation.coco import coco_precision, coco_results, coco_scores
from aqfnet_d2.datasets.evaluation.counting import counting_scores, level_confusion
from aqfnet_d2.datasets.evaluation.evaluator import score
from aqfnet_d2.datasets.evaluation.matching import match_greedily
from aqfnet_d2.datasets.evaluation.operating_point import operating_point
from aqfnet_d2.datasets.evaluation.visdrone import is_masked, visdrone_scores
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.detections import Detections


def found(boxes, classes=None, scores=None):
    """Boxes are x, y, w, h, by falling score."""
    scores = np.linspace(0.9, 0.1, len(boxes)) if scores is None else np.array(scores)
    return Detections(xyxy(boxes), scores, np.array(classes or [0] * len(boxes), int))


def noisy_copies(record, classes, rng, repeats=3):
    boxes = np.repeat(to_xywh(record.boxes), repeats, 0)
    boxes = abs(boxes + rng.normal(0, 0.1, boxes.shape) * np.tile(boxes[:, 2:], 2)).round(2) + [0, 0, 0.01, 0.01]
    labels = np.where(
        rng.random(len(boxes)) < 0.8, np.repeat(record.classes, repeats), rng.integers(classes, size=len(boxes))
    )
    scores = rng.random(len(boxes)).round(2)  # With ties.
    return Detections(xyxy(boxes), scores, labels).best_first()


def pycocotools_precision(truth, results):
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets = [100, 500]
    evaluation.evaluate()
    evaluation.accumulate()
    return np.where(evaluation.eval["precision"] < 0, np.nan, evaluation.eval["precision"])


def test_coco_scores_equal_pycocotools_on_a_real_file():
    path, rng = shared("data/hit-uav/annotations/val.json"), np.random.default_rng(0)
    split, truth = load_split(path, "val"), COCO(path)
    truth.dataset.setdefault("info", {})
    detections = {record.image_id: noisy_copies(record, 4, rng) for record in split.records}
    results = [row for key, image in detections.items() for row in coco_results(image, key, split.class_ids)]
    expected, ours = pycocotools_precision(truth, results), score(split, detections)
    assert ours.scores["coco_100"]["AP"] == pytest.approx(100 * np.nanmean(expected[..., 0, 0]), abs=1e-3)
    assert ours.scores["coco_500"]["AP50"] == pytest.approx(100 * np.nanmean(expected[0, ..., 0, 1]), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_coco_scores_equal_pycocotools_with_crowds_and_more_than_100_of_a_class(seed):
    rng, records, annotations = np.random.default_rng(seed), [], []
    for image_id, count in enumerate([150, 0, 12, 40]):
        boxes = np.hstack([rng.uniform(0, 500, (count, 2)), rng.uniform(4, 130, (count, 2))])
        records.append(
            make_record(boxes, rng.integers(2, size=count), crowd=rng.random(count) < 0.1, image_id=image_id)
        )
        for box, index, crowd in zip(boxes.tolist(), records[-1].classes, records[-1].crowd, strict=True):
            labels = {"category_id": int(index), "iscrowd": int(crowd), "area": box[2] * box[3], "bbox": box}
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, **labels})
    truth = COCO()
    truth.dataset = {
        "info": {},
        "annotations": annotations,
        "images": [{"id": i} for i in range(4)],
        "categories": [{"id": i} for i in range(3)],
    }
    truth.createIndex()
    detections = [noisy_copies(record, 3, rng) for record in records]
    results = [row for index, image in enumerate(detections) for row in coco_results(image, index, range(3))]
    np.testing.assert_allclose(coco_precision(records, detections, 3), pycocotools_precision(truth, results), atol=1e-9)


def test_150_perfect_boxes_score_100_at_a_cap_of_500():
    boxes = [[20 * (i % 30), 20 * (i // 30), 10, 10] for i in range(150)]
    records, detections = [make_record(boxes, [0] * 150)], [found(boxes)]
    scores = coco_scores(coco_precision(records, detections, 1), ["a"])
    assert scores["coco_500"]["AP"] == pytest.approx(100) == visdrone_scores(records, detections)["AP"]
    assert scores["coco_100"]["AP"] == pytest.approx(100 * 67 / 101)


def test_no_detections_score_0_and_no_truth_has_no_score():
    def scores(record, detections):
        return score(Split("s", "VisDrone", ["a"], [1], [record]), {0: detections}).scores

    nothing_found = scores(make_record([BOX], [0]), found([]))
    assert nothing_found["coco_100"]["AP"] == nothing_found["visdrone"]["AP"] == 0
    assert scores(make_record([], []), found([BOX]))["coco_100"] == {}


BOX, ELSEWHERE, FAR = [100, 100, 20, 20], [500, 500, 20, 20], [800, 100, 20, 20]


class TestVisDroneRules:
    """Cases worked by hand, in the order of the toolkit's rules."""

    def test_the_mask_starts_a_pixel_early_and_ends_a_pixel_late(self):
        record = make_record([], [], ignored=[[10, 10, 10, 10]])  # 0-based rows and columns 9 to 19.
        one_pixel = [[8, 12, 1, 1], [9, 12, 1, 1], [19, 12, 1, 1], [20, 12, 1, 1]]
        assert is_masked(xyxy(one_pixel), record).tolist() == [False, True, True, False]

    def test_region_values_are_raised_to_1_and_overlaps_count_once(self):
        assert is_masked(xyxy([[4, 1, 1, 1]]), make_record([], [], ignored=[[0, 0, 4, 4]])).all()
        assert not is_masked(xyxy([[16, 10, 10, 10]]), make_record([], [], ignored=[[10, 10, 10, 10]] * 2)).any()

    def test_half_masked_is_dropped_and_halves_round_up(self):
        record = make_record([], [], ignored=[[10, 10, 10, 10]])
        boxes = [[15, 10, 10, 10], [15.49, 10, 10, 10], [15.5, 10, 10, 10], [14.5, 10, 10.5, 10]]
        assert is_masked(xyxy(boxes), record).tolist() == [True, True, False, False]

    def test_the_share_is_of_the_unclipped_area(self):
        record = make_record([], [], ignored=[[900, 1, 100, 100]])
        assert is_masked(xyxy([[990, 10, 20, 10], [990, 10, 21, 10]]), record).tolist() == [True, False]

    def test_masked_truth_is_not_missed_and_a_masked_detection_is_no_false_positive(self):
        record = make_record([BOX, ELSEWHERE], [0, 0], ignored=[[480, 480, 100, 100]])
        assert visdrone_scores([record], [found([[540, 540, 20, 20], BOX])])["AP"] == pytest.approx(100)

    def test_category_11_is_not_scored_and_shields_nothing(self, tmp_path):
        write_image(tmp_path / "images" / "a.jpg")
        write_text(tmp_path / "annotations" / "a.txt", "10,10,20,20,1,1,0,0\n50,50,20,20,0,11,0,0\n")
        records = load_split(tmp_path, "val").records
        assert visdrone_scores(records, [found([[50, 50, 20, 20], [10, 10, 20, 20]])])["AP"] == pytest.approx(50)

    def test_caps_count_all_classes_together(self):
        record = make_record([BOX, ELSEWHERE], [0, 1])
        scores = visdrone_scores([record], [found([BOX, *[FAR] * 9, ELSEWHERE], [0] * 10 + [1])])
        assert [scores[f"AR{cap}"] for cap in (1, 10, 100, 500)] == pytest.approx([50, 50, 100, 100])
        assert visdrone_scores([record], [found([BOX, *[FAR] * 499, ELSEWHERE], [0] * 500 + [1])])[
            "AP"
        ] == pytest.approx(50)

    def test_an_iou_at_the_threshold_counts(self):
        scores = visdrone_scores([make_record([BOX], [0])], [found([[100, 100, 20, 15]])])
        assert (scores["AP"], scores["AP75"]) == pytest.approx((60, 100))

    def test_the_later_truth_wins_a_tie(self):
        left, right = [96, 100, 20, 20], [104, 100, 20, 20]  # Each has an IoU of 2/3 with BOX, and 3/7 with the other.
        for truth, expected in (([left, right], 100), ([right, left], 50)):
            assert visdrone_scores([make_record(truth, [0, 0])], [found([BOX, left])])["AP50"] == pytest.approx(
                expected
            )

    def test_ap_is_the_exact_area_under_the_envelope(self):
        record = make_record([BOX, ELSEWHERE, FAR, [0, 900, 9, 9]], [0] * 4)
        scores = visdrone_scores([record], [found([BOX, BOX, ELSEWHERE, FAR])])
        assert (scores["AP"], scores["AR500"]) == pytest.approx((100 * (1 + 0.75 + 0.75) / 4, 75))

    def test_classes_weigh_as_many_as_the_images_that_have_them(self):
        records = [make_record([BOX, ELSEWHERE, FAR], [0, 1, 1]), make_record([BOX], [0]), make_record([BOX], [0])]
        assert visdrone_scores(records, [found([BOX])] * 3)["AP"] == pytest.approx(75)


whole_boxes = st.lists(
    st.tuples(st.integers(0, 30), st.integers(0, 30), st.integers(1, 16), st.integers(1, 16)), max_size=12
)


@given(whole_boxes, whole_boxes)
def test_masking_equals_counting_pixels(regions, boxes):
    mask = np.zeros((30, 36), bool)
    for x, y, w, h in np.maximum(np.reshape(regions, (-1, 4)), 1).astype(int):
        mask[y - 1 : y + h, x - 1 : x + w] = True
    raised = np.maximum(np.reshape(boxes, (-1, 4)), 1).astype(int)
    expected = [mask[y : y + h, x : x + w].sum() >= w * h / 2 for x, y, w, h in raised]
    assert is_masked(xyxy(boxes), make_record([], [], ignored=regions, size=(36, 30))).tolist() == expected


@given(whole_boxes, whole_boxes)
def test_matching_in_rounds_equals_matching_one_by_one(detections, truths):
    expected = []
    for detection in detections:
        best, threshold = -1, 0.05
        for index, truth in enumerate(truths):
            if index not in expected and (overlap := iou([list(detection)], [list(truth)], [0])[0, 0]) >= threshold:
                best, threshold = index, overlap
        expected.append(best)
    assert match_greedily(find_overlaps([xyxy(detections)], [xyxy(truths)], 0.05), len(detections)).tolist() == expected


def test_the_best_threshold_and_the_confusion_matrix():
    record = make_record([BOX, ELSEWHERE, FAR, [0, 900, 9, 9]], [0, 0, 1, 1], ignored=[[300, 300, 50, 50]])
    boxes = [[310, 310, 9, 9], BOX, BOX, ELSEWHERE, FAR, [700, 700, 9, 9]]  # BOX is one query under two classes.
    point = operating_point([record], [found(boxes, [0, 0, 1, 1, 1, 0], [0.95, 0.9, 0.8, 0.7, 0.605, 0.395])], 2)
    assert point.scores() == pytest.approx({"threshold": 0.5, "F1": 400 / 7, "precision": 200 / 3, "recall": 50})
    assert point.confusion.tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 0]]


def test_ccm_reliability():
    confusion = level_confusion([10, 11, 150, 151], [0, 0, 3, 1], [10, 60, 150])
    assert counting_scores(confusion, [300, 330, 360, 400]) == pytest.approx(
        {
            "accuracy": 25,
            "adjacent_accuracy": 75,
            "under_allocation": 50,
            "over_allocation": 25,
            "query_MAE": (30 + 40 + 70) / 4,
            "query_RMSE": ((900 + 1600 + 4900) / 4) ** 0.5,
        }
    )
