"""OUTPUT_DIR CONFIG [OVERRIDE...]: prints what Hydra would give the program, resolved, as JSON."""

import json
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

output, path, *overrides = sys.argv[1:]
# A project's own choices for these may need plugins.
overrides += ["hydra/job_logging=default", "hydra/hydra_logging=default", f"hydra.runtime.output_dir={output}"]
with hydra.initialize_config_dir(str(Path(path).parent), version_base=None):
    config = hydra.compose(Path(path).stem, overrides, return_hydra_config=True)
HydraConfig.instance().set_config(config)
config = config.copy()
with open_dict(config):
    del config["hydra"]
print(json.dumps(OmegaConf.to_container(config, resolve=True)))
