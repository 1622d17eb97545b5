"""Picking the best values and boxes. Results have a fixed size, and end in zeros."""

from engine.graph.builder import Builder
from engine.importers import shared
from engine.importers.tflite import converts
from engine.primitives import Value
from schemas import DataType, InvalidRequestError, UnsupportedError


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


@converts("TFLite_Detection_PostProcess", gives=4, max_classes_per_detection=(1,))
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
) -> list[Value]:
    """SSD's boxes, classes, scores and count. Boxes are (y, x, height, width) until they become corners."""
    shared.require_rank(encodings, [3], "encodings")
    shared.require_rank(predictions, [3], "predictions")
    shared.require_rank(anchors, [2], "anchors")
    shared.require_positive([max_detections], "max_detections")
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
        each = max(min(detections_per_class, max_detections), 1)
        by_class = [b.reshape(column, [-1]) for column in shared.split(b, scores, 1, [1] * num_classes)]
        kept = [_suppressed(b, boxes, own, each, *thresholds) for own in by_class]
        candidates = b.concatenate([_taken(b, *pair, spare=-3e38) for pair in zip(by_class, kept, strict=True)], 0)
        order = shared.top_k(b, candidates, min(max_detections, candidates.info.size))[1]
        order = _filled_up(b, order, max_detections)
        indices = _taken(b, b.concatenate(kept, 0), order, spare=-1)
        found = b.cast(_found(b, indices), DataType.F32)
        labels = b.constant([label for label in range(num_classes) for _ in range(each)], DataType.F32)
        classes, best = (b.apply("MUL", _taken(b, x, order), found) for x in (labels, candidates))
    else:
        best, classes = (shared.reduced(b, scores, operation, [1], False) for operation in ("MAX", "ARG_MAX"))
        indices = _suppressed(b, boxes, best, max_detections, *thresholds)
        classes, best = _taken(b, classes, indices), _taken(b, best, indices)
    return [*(shared.unsqueezed(b, y, [0]) for y in (_taken(b, boxes, indices), classes, best)), _count(b, indices)]
