"""The baseline for `fusion` and `hybrid`: DINOv2-small from transformers, with a linear probe.

Usage: stock_dinov2.py GALLERY QUERIES. It labels each query, and ranks the gallery by cosine
similarity. `stock_dinov2.py --download` only fetches the weights.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from huggingface_hub import snapshot_download
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

MODEL = "facebook/dinov2-small"
IMAGENET_MEAN, IMAGENET_STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def read_tensor(path):
    rgb = cv2.resize(cv2.imread(path, cv2.IMREAD_COLOR_RGB), (224, 224), None, 0, 0, cv2.INTER_AREA)
    pixels = (rgb.astype(np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return torch.from_numpy(pixels).permute(2, 0, 1)


@torch.inference_mode()
def compute_features(network, paths):
    """Return each image's class token, followed by its mean patch token."""
    batches = torch.utils.data.DataLoader(list(map(read_tensor, paths)), batch_size=16)
    outputs = (network(batch).last_hidden_state for batch in batches)
    return np.vstack([torch.hstack([tokens[:, 0], tokens[:, 1:].mean(1)]) for tokens in outputs])


def label_and_rank(gallery, queries):
    table = pd.read_csv(gallery / "labels.csv")
    network = AutoModel.from_pretrained(MODEL, local_files_only=True).eval()
    X_gallery = compute_features(network, [gallery / name for name in table["image"]])
    X_query = compute_features(network, sorted(queries.glob("*.png")))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    labels = probe.fit(X_gallery, table["label"]).predict(X_query)
    return labels, np.argsort(-cosine_similarity(X_query, X_gallery))[:, :10]


if __name__ == "__main__":
    if sys.argv[1:] == ["--download"]:
        snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"])
    else:
        print(*label_and_rank(*map(Path, sys.argv[1:])))
