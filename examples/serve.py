"""Serves the example's face detector, which it fetches the first time. Its arguments go to `opserve serve`."""

import os
import sys

from get_face_model import ANCHORS, MODELS, fetch

if not ANCHORS.exists():
    fetch()
os.execlp("opserve", "opserve", "serve", "--models", MODELS, *sys.argv[1:])
