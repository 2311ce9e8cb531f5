"""Example answers for the OpenAPI page, with their lists and grids cut short."""

FRAME_RESULT = {
    "model": "cholec-small@3f9a1c",
    "width": 854,
    "height": 480,
    "in_body": True,
    "tools": [
        {"name": "Grasper", "probability": 0.98, "present": True},
        {"name": "Bipolar", "probability": 0.01, "present": False},
    ],
    "boxes": [{"tool": "Grasper", "score": 0.91, "xyxy": [201.0, 171.5, 256.0, 230.2]}],
    "heatmaps": [{"tool": "Grasper", "grid": [[0.0, 0.12], [0.85, 1.0]]}],
    "phase": {
        "name": "CalotTriangleDissection",
        "probability": 0.8,
        "probabilities": {"Preparation": 0.1, "CalotTriangleDissection": 0.8},
    },
    "timings_ms": {
        "decode": 1.1,
        "queue": 0.1,
        "inference": 12.5,
        "attention": 0.2,
        "masking": 0.1,
        "boxes": 0.1,
        "phase": 0.3,
        "total": 14.5,
    },
}
