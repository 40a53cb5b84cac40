"""Writes made-up COCO labels and detections, with the mean average precision that pycocotools gives them."""

import json
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

FOLDER = Path(__file__).resolve().parent / "boxes"
# The ids have gaps, as COCO's own do. The last category has detections and no object.
CATEGORIES = {1: "person", 3: "car", 7: "train", 9: "boat"}
RANDOM = np.random.default_rng(0)


def random_box(image, largest):
    limits = np.array([image["width"], image["height"]])
    size = RANDOM.uniform(0.1, largest, 2) * limits
    return np.concatenate([RANDOM.uniform(0, limits - size), size])


def rounded(box):
    return [round(float(value), 2) for value in box]


def make_labels():
    sizes = RANDOM.integers(40, 200, (24, 2)).tolist()
    images = [{"id": n, "file_name": f"{n:02}.png", "width": w, "height": h} for n, (w, h) in enumerate(sizes)]
    annotations = []
    for image in images:
        for _ in range(RANDOM.integers(0, 7)):
            is_crowd = RANDOM.random() < 0.15
            box = rounded(random_box(image, 0.9 if is_crowd else 0.5))
            category = int(RANDOM.choice([1, 3, 7]))
            known = {"id": len(annotations) + 1, "image_id": image["id"], "category_id": category, "bbox": box}
            annotations.append(known | {"area": round(box[2] * box[3]), "iscrowd": int(is_crowd)})
    categories = [{"id": number, "name": name} for number, name in CATEGORIES.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def make_detections(labels, jitter):
    """Near misses, doubles, boxes inside crowds, strays, equal scores, and one picture with over 100 of a class."""
    found = []

    def add(image_id, category, box, least_score=0.01):
        score = round(RANDOM.uniform(least_score, 1), 2)
        found.append({"image_id": image_id, "category_id": int(category), "bbox": rounded(box), "score": score})

    for label in labels["annotations"]:
        box = np.array(label["bbox"])
        for _ in range(RANDOM.integers(0, 4)):
            near = box + RANDOM.normal(0, jitter, 4) * box[[2, 3, 2, 3]]
            add(label["image_id"], label["category_id"], near * ([1, 1, 0.4, 0.4] if label["iscrowd"] else 1), 0.3)
    for image in labels["images"]:
        add(image["id"], RANDOM.choice(list(CATEGORIES)), random_box(image, 0.5))
    crowded = labels["annotations"][0]
    for _ in range(105):
        add(crowded["image_id"], crowded["category_id"], random_box(labels["images"][crowded["image_id"]], 0.3), 0.9)
    return found


def measure(detections):
    truth = COCO(FOLDER / "labels.json")
    evaluation = COCOeval(truth, truth.loadRes([dict(found) for found in detections]), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map": evaluation.stats[0], "map50": evaluation.stats[1]}


def write(name, content):
    (FOLDER / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    made = make_labels()
    write("labels.json", made)
    for model, spread in (("before", 0.04), ("after", 0.09)):
        boxes = make_detections(made, spread)
        write(f"{model}.json", {"detections": boxes} | measure(boxes))
