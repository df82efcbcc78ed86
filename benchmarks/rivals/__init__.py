"""OpenLCM, another tool of this kind, kept offline. It needs Python 3.12 and the packages in requirements.txt."""

import os
from importlib.metadata import distribution

# Set before it is imported. LiteLLM ships its price list and tiktoken's vocabulary, so neither is fetched.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["TIKTOKEN_CACHE_DIR"] = str(distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers"))
