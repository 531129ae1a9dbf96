"""D-FINE's loss written plainly, one output, image and pair at a time, to check the stacked one against."""

import math
from collections import Counter, defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_convert, box_iou, generalized_box_iou

OUTWARD = [3 ** (i / 15) - 1 for i in range(1, 16)] + [4.0]
BINS = [-value for value in reversed(OUTWARD)] + [0.0] + OUTWARD


def corners(boxes):
    return box_convert(torch.cat([boxes[..., :2], boxes[..., 2:].clamp(min=0)], -1).reshape(-1, 4), "cxcywh", "xyxy")


def match(predictions, targets):
    """For each output, a dict from (image, query) to the object's index in `targets`."""
    matchings = []
    for logits, boxes in zip(predictions.logits.detach(), predictions.boxes.detach(), strict=True):
        pairs, start = {}, 0
        for image, count in enumerate(targets.counts):
            queries = int(predictions.active[image].sum())
            truth, ours = torch.from_numpy(targets.boxes[start : start + count]), boxes[image, :queries]
            p = logits[image, :queries].sigmoid()[:, targets.classes[start : start + count]]
            focal = -0.25 * (1 - p) ** 2 * p.log() + 0.75 * p**2 * (1 - p).log()
            cost = (
                2 * focal + 5 * torch.cdist(ours, truth, p=1) - 2 * generalized_box_iou(corners(ours), corners(truth))
            )
            pairs |= {(image, q): start + t for q, t in zip(*linear_sum_assignment(cost), strict=True)}
            start += count
        matchings.append(pairs)
    return matchings


def go_union(matchings):
    votes = defaultdict(Counter)
    for pairs in matchings:
        for query, target in pairs.items():
            votes[query][target] += 1
    return {query: min(count, key=lambda target: (-count[target], target)) for query, count in votes.items()}


def losses(predictions, targets, matchings, union, objects, balance):
    truth, layers = torch.from_numpy(targets.boxes), len(predictions.edge_logits)
    queries = [tuple(query) for query in predictions.active.nonzero().tolist()]
    total = dict.fromkeys(["vfl", "l1", "giou", "fgl", "ddf"], 0.0)
    for output, (logits, boxes) in enumerate(zip(predictions.logits, predictions.boxes, strict=True)):
        divergences = {True: [], False: []}
        for query in queries:
            target, weight = torch.zeros_like(logits[query]), 0.75 * logits[query].detach().sigmoid() ** 2
            if (own := matchings[output].get(query)) is not None:
                quality = box_iou(corners(boxes[query]), corners(truth[own])).item()
                target[targets.classes[own]] = weight[targets.classes[own]] = quality
            total["vfl"] += F.binary_cross_entropy_with_logits(logits[query], target, weight, reduction="sum") / objects

            quality = predictions.logits[layers - 1][query].sigmoid().max().item()
            if query in union:
                box = truth[union[query]]
                quality = box_iou(corners(boxes[query]), corners(box)).item()
                total["l1"] += 5 * (boxes[query] - box).abs().sum() / len(union)
                total["giou"] += 2 * (1 - generalized_box_iou(corners(boxes[query]), corners(box))[0, 0]) / len(union)
                if output < layers:
                    edges = edge_loss(predictions.edge_logits[output][query], predictions.reference[query], box)
                    total["fgl"] += 0.15 * quality * edges / len(union)
            if output < layers - 1:
                student, teacher = predictions.edge_logits[output][query], predictions.edge_logits[-1][query].detach()
                divergence = F.kl_div((student / 5).log_softmax(1), (teacher / 5).softmax(1), reduction="batchmean")
                divergences[query in union].append(quality * 25 * divergence)
        for paired, values in divergences.items():
            if values:
                total["ddf"] += 1.5 * balance[paired] * sum(values) / len(values)
    return total


def edge_loss(edge_logits, reference, box):
    x, y, width, height = reference.tolist()
    left, top, right, bottom = corners(box)[0].tolist()
    reaches = [(x - left) / width, (y - top) / height, (right - x) / width, (bottom - y) / height]
    loss = 0
    for logits, reach in zip(edge_logits, reaches, strict=True):
        place = np.interp((reach - 0.5) * 4, BINS, range(33))
        lower = min(math.floor(place), 31)
        loss -= (lower + 1 - place) * logits.log_softmax(0)[lower] + (place - lower) * logits.log_softmax(0)[lower + 1]
    return loss


def group_balance(paired, active):
    roots = {True: paired**0.5, False: (active - paired) ** 0.5}
    return {key: root / sum(roots.values()) for key, root in roots.items()}
