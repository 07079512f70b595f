"""Composes experiment.yaml of the folder given, and prints it resolved, as JSON."""

import json
import sys

import hydra
from omegaconf import OmegaConf

with hydra.initialize_config_dir(sys.argv[1], version_base=None):
    print(json.dumps(OmegaConf.to_container(hydra.compose("experiment", sys.argv[2:]), resolve=True)))
