"""Has Hydra compose each case on stdin, a line of JSON: [folder, config, overrides]. Prints a line of JSON for each."""

import json
import sys
import warnings

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict


def compose(folder, name, overrides):
    with hydra.initialize_config_dir(folder, version_base="1.1"):
        config = hydra.compose(name, overrides, return_hydra_config=True)
    HydraConfig.instance().set_config(config)
    # As Hydra does before it calls the program.
    config = config.copy()
    with open_dict(config):
        del config["hydra"]
    return OmegaConf.to_container(config, resolve=True)


warnings.simplefilter("ignore")
for line in sys.stdin:
    try:
        answer = {"values": compose(*json.loads(line))}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer))
