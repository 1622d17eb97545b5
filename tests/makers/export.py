"""export.py FOLDER: exports models with their makers' tools, and saves the makers' own answers for its photos.

It runs in the environment of scripts/makers. YOLO has random weights, scaled so that it finds some boxes.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
import transformers
import ultralytics
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

NAMES = [
    "astronaut",
    "chelsea",
    "coffee",
    "rocket",
    "camera",
    "coins",
    "clock",
    "horse",
    "brick",
    "grass",
    "page",
    "moon",
]
YOLOS = {
    "yolov8n": ("yolov8n", {}),
    "yolo11n_dynamic": ("yolo11n", {"dynamic": True}),
    "yolo11n_seg": ("yolo11n-seg", {}),
    "yolo11n_nms": ("yolo11n", {"nms": True}),
    "yolo26n": ("yolo26n", {"nms": False}),
    "yolo11n_cls": ("yolo11n-cls", {}),
}


def save_photos(folder):
    """Each as it is, and a mirrored part of 16:9."""
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        pixels = getattr(skimage.data, name)()
        image = Image.fromarray(pixels).convert("RGB")
        image.save(folder / f"{name}.png")
        ImageOps.fit(ImageOps.mirror(image), (640, 360)).save(folder / f"{name}_wide.png")
    return {path.name: Image.open(path) for path in sorted(folder.glob("*.png"))}


def save_doubled(folder, photos):
    """Stretching these to 320 rounds nothing. Random RT-DETR's choice among near ties would hang on any rounding."""
    (folder / "doubled").mkdir(exist_ok=True)
    for name, image in photos.items():
        image.resize((320, 320)).resize((640, 320), Image.Resampling.NEAREST).save(folder / "doubled" / name)
    return {f"doubled/{name}": Image.open(folder / "doubled" / name) for name in photos}


def of_ultralytics(path, config, options, photos):
    kind = ultralytics.RTDETR if "rtdetr" in config else ultralytics.YOLO
    model, batch = kind(f"{config}.yaml"), torch.stack([as_tensor(x.resize((320, 320))) for x in photos.values()])
    model.model.eval()
    norms = [layer for layer in model.model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for norm in norms:
            norm.train().momentum = 1.0
            norm.weight.uniform_(0.3, 0.8)
        model.model(batch)
        for name, layer in model.model.named_modules():
            if "cv3" in name and name.endswith(".2") and isinstance(layer, torch.nn.Conv2d):
                layer.weight *= 5
                layer.bias.fill_(-3)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.move(model.export(format="onnx", imgsz=320, device="cpu", **options), path)
    exported = kind(path) if "rtdetr" in config else kind(path, task=model.task)
    return {
        name: listed(exported.predict(x, imgsz=320, conf=0.05, verbose=False)[0])
        for name, x in list(photos.items())[:8]
    }


def as_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def listed(result):
    return result.probs.data.tolist() if result.probs is not None else result.boxes.data.tolist()


def export(model, folder, inputs, outputs, size, free):
    folder.mkdir()
    shapes = {"dynamic_axes": {inputs[0]: {2: "height", 3: "width"}}} if free else {}
    example = (torch.rand(1, 3, size, size), torch.ones(1, 64, 64, dtype=torch.long))[: len(inputs)]
    names = {"input_names": inputs, "output_names": outputs}
    torch.onnx.export(model.eval(), example, folder / "model.onnx", dynamo=False, opset_version=17, **names, **shapes)


def of_transformers(folder, name, photos):
    detects = "detr" in name
    kind = transformers.AutoModelForObjectDetection if detects else transformers.AutoModelForImageClassification
    model, processor = kind.from_pretrained(name), transformers.AutoImageProcessor.from_pretrained(name)
    inputs, outputs = ["pixel_values", "pixel_mask"][: 1 + detects], ["logits", "pred_boxes"][: 1 + detects]
    export(Picked(model, outputs), folder, inputs, outputs, 224, free=detects)
    for file in "config.json", "preprocessor_config.json":
        shutil.copy(hf_hub_download(name, file), folder)
    answers = {}
    for photo, image in photos.items():
        result = model(**processor(image, return_tensors="pt"))
        if detects:
            (found,) = processor.post_process_object_detection(result, 0.05, [image.size[::-1]])
            boxes = found["boxes"].clamp(min=0).minimum(torch.tensor(image.size * 2))
            answers[photo] = torch.column_stack([boxes, found["scores"], found["labels"]]).tolist()
        else:
            answers[photo] = result.logits[0].softmax(0).tolist()
    return answers


class Picked(torch.nn.Module):
    def __init__(self, model, fields):
        super().__init__()
        self.model, self.fields = model, fields

    def forward(self, *inputs):
        result = self.model(*inputs)
        return tuple(result[field] for field in self.fields)


def of_timm(folder, name, photos):
    model = timm.create_model(name, pretrained=True)
    export(model, folder, ["pixel_values"], ["logits"], 224, free=False)
    shutil.copy(hf_hub_download(f"timm/{name}", "config.json"), folder)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return {photo: model(transform(image)[None])[0].softmax(0).tolist() for photo, image in photos.items()}


def main(folder):
    torch.manual_seed(0)
    photos, models = save_photos(folder / "photos"), folder / "models"
    models.mkdir()
    answers = {name: of_ultralytics(models / f"{name}.onnx", *how, photos) for name, how in YOLOS.items()}
    answers["rtdetr"] = of_ultralytics(models / "rtdetr.onnx", "rtdetr-l", {}, save_doubled(folder / "photos", photos))
    with torch.no_grad():
        answers["resnet18"] = of_timm(models / "resnet18", "resnet18.a1_in1k", photos)
        answers["resnet-50"] = of_transformers(models / "resnet-50", "microsoft/resnet-50", photos)
        some = {name: photos[name] for name in ("astronaut.png", "chelsea_wide.png", "coffee.png", "camera_wide.png")}
        answers["detr"] = of_transformers(models / "detr", "facebook/detr-resnet-50", some)
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
