"""Reads a CSV of frames, and the COCO boxes beside it."""

import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from lapsight.training.frames import BoxLabels, LabelledFrame, LabelledFrames

CHOLEC80_PHASES = [
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
]


def read_frame_table(table: Path) -> LabelledFrames:
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    tools = list(rows[0])[4:]
    coco = json.loads(table.with_name(f"{table.stem}-boxes.json").read_bytes())
    tool_of = {category["id"]: tools.index(category["name"]) for category in coco["categories"]}
    drawn = defaultdict(list)
    for annotation in coco["annotations"]:
        drawn[annotation["image_id"]].append(annotation)
    boxes = {}
    for image in coco["images"]:
        xyxy = np.array([a["bbox"] for a in drawn[image["id"]]], np.float32).reshape(-1, 4)
        xyxy[:, 2:] += xyxy[:, :2]
        xyxy /= np.array([image["width"], image["height"]] * 2, np.float32)
        classes = np.array([tool_of[a["category_id"]] for a in drawn[image["id"]]], np.int64)
        boxes[image["file_name"]] = BoxLabels(xyxy, classes)
    frames = [
        LabelledFrame(
            table.parent / row["path"],
            row["video"],
            int(row["frame"]),
            CHOLEC80_PHASES.index(row["phase"]),
            np.array([row[tool] == "1" for tool in tools]),
            boxes.get(row["path"]),
        )
        for row in rows
    ]
    return LabelledFrames(tools, CHOLEC80_PHASES, frames)
