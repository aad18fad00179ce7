"""Reads the Compose file and the Kubernetes manifests."""

import yaml
from harness import ROOT


def load_manifest(name):
    return yaml.safe_load((ROOT / "deploy" / f"{name}.yaml").read_text())


def get_client_servers():
    """Returns the addresses that the Kubernetes manifests give to clients."""
    return load_manifest("kubernetes/client-config")["data"]["FARPOOL_SERVER"].split(",")
