"""Picking the best values and boxes. Results have a fixed size, and end in zeros."""

import math

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts
from engine.primitives import Value
from schemas import InvalidRequestError, UnsupportedError


def _filled_up(b: Builder, indices: Value, count: int) -> Value:
    """`count` indices, of which the spare ones are −1."""
    return b("pad", indices, pad_list=[(0, count - indices.info.size)], value=-1)


def _suppressed(b: Builder, boxes: Value, scores: Value, most: int, overlap: float, least: float) -> Value:
    kept = b("non_max_suppression", boxes, scores, iou_threshold=overlap, score_threshold=least, max_output_size=most)
    return _filled_up(b, kept, most)


def _taken(b: Builder, x: Value, indices: Value, spare: float = 0) -> Value:
    """−1 names the last entry, so that is made the spare one."""
    return b("gather", b("pad", x, pad_list=[(0, 1)] + [(0, 0)] * (x.info.rank - 1), value=spare), indices)


def _found(b: Builder, indices: Value) -> Value:
    """0 for a spare index, and 1 for any other."""
    return b.apply("MIN", b.apply("ADD", indices, 1), 1)


def _count(b: Builder, indices: Value) -> Value:
    return shared.reduced(b, _found(b, indices), "SUM", [0], True)


@converts("TOPK_V2", gives=2)
def top_k(b: Builder, x: Value, k: int) -> list[Value]:
    return shared.top_k(b, x, k)


@converts("NON_MAX_SUPPRESSION_V4", gives=2)
def non_max_suppression(
    b: Builder, boxes: Value, scores: Value, most: int, overlap: float, least: float
) -> list[Value]:
    kept = _suppressed(b, shared.ordered_corners(b, boxes), scores, most, overlap, shared.just_over(least))
    return [b.apply("MAX", kept, 0), b.reshape(_count(b, kept), [])]


@converts("TFLite_Detection_PostProcess", gives=4)
def ssd_post_processing(
    b: Builder,
    encodings: Value,
    predictions: Value,
    anchors: Value,
    *,
    max_detections: int,
    num_classes: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    use_regular_nms: bool = False,
    detections_per_class: int = 100,
    max_classes_per_detection: int = 1,
) -> list[Value]:
    """SSD's boxes, classes, scores and count. Boxes are (y, x, height, width) until they become corners."""
    shared.require_rank(encodings, [3], "encodings")
    shared.require_rank(predictions, [3], "predictions")
    shared.require_rank(anchors, [2], "anchors")
    shared.require_positive([max_detections], "max_detections")
    shared.require_positive([max_classes_per_detection], "max_classes_per_detection")
    if not 0 < num_classes <= predictions.info.shape[2]:
        raise InvalidRequestError(f"expected 1 to {predictions.info.shape[2]}, got {num_classes}", "num_classes")
    if encodings.info.shape[0] != 1:
        raise UnsupportedError(f"expected a batch of 1, got {encodings.info.shape[0]}")
    encodings = b.slice(shared.squeezed(b, encodings, [0]), {1: slice(4)})
    shifts, growths = shared.split(b, b.apply("DIV", encodings, [y_scale, x_scale, h_scale, w_scale]), 1, [2, 2])
    centres, sizes = shared.split(b, anchors, 1, [2, 2])
    centres = b.apply("ADD", b.apply("MUL", shifts, sizes), centres)
    boxes = shared.corner_boxes(b, centres, b.apply("MUL", b.activate(growths, "EXP"), sizes))
    scores = b.slice(shared.squeezed(b, predictions, [0]), {1: slice(-num_classes, None)})  # Without the background.
    thresholds = nms_iou_threshold, nms_score_threshold

    if use_regular_nms:
        indices, classes, best = _of_each_class(b, boxes, scores, max_detections, detections_per_class, *thresholds)
        count = _count(b, indices)
    else:
        if max_classes_per_detection == 1:  # Two reductions are quicker than a ranking.
            best, classes = (shared.reduced(b, scores, operation, [1], True) for operation in ("MAX", "ARG_MAX"))
        else:
            best, classes = shared.top_k(b, scores, min(max_classes_per_detection, num_classes))
        kept = _suppressed(b, boxes, b.reshape(b.slice(best, {1: slice(1)}), [-1]), max_detections, *thresholds)
        # A box has a place for each of its classes, and those that it lacks stay spare.
        count, copies = (
            _count(b, kept),
            b("broadcast_to", b.reshape(kept, [-1, 1]), shape=[max_detections, best.info.shape[1]]),
        )
        spare = [(0, 0), (0, max_classes_per_detection - best.info.shape[1])]
        indices = b.reshape(b("pad", copies, pad_list=spare, value=-1), [-1])
        classes, best = (b.reshape(b("pad", _taken(b, x, kept), pad_list=spare), [-1]) for x in (classes, best))
    places = max_detections * max_classes_per_detection
    results = (shared.of_length(b, y, 0, places) for y in (_taken(b, boxes, indices), classes, best))
    return [*(shared.unsqueezed(b, y, [0]) for y in results), count]


def _of_each_class(
    b: Builder, boxes: Value, scores: Value, most: int, most_of_a_class: int, overlap: float, least: float
) -> list[Value]:
    """The boxes' indices, classes and scores, best first. Each class is thinned by itself."""
    by_class = b.permute(scores, [1, 0])
    how = {"iou_threshold": overlap, "score_threshold": least, "max_output_size": max(min(most_of_a_class, most), 1)}
    pairs = b("non_max_suppression", boxes, by_class, **how)
    labels, kept = (b.reshape(column, [-1]) for column in shared.split(b, pairs, 1, [1, 1]))
    is_kept = b.compare("GREATER_EQUAL", kept, 0)
    candidates = b("gather_nd", by_class, pairs)
    order = shared.top_k(b, b.select(is_kept, candidates, -math.inf), min(most, candidates.info.size))[1]
    order = _filled_up(b, order, most)
    return [
        _taken(b, kept, order, spare=-1),
        *(_taken(b, b.select(is_kept, x, 0), order) for x in (labels, candidates)),
    ]
