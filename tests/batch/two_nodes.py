"""A Ray cluster on loopback, in a process of its own.

It prints its address. A line of input kills the second node, and the end of input ends it all.
"""

import sys

# For this script and for whatever joins its cluster.
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: loopback, and no search for a route
    "RAY_AUTH_MODE": "disabled",  # a token would be written to the home folder
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}

if __name__ == "__main__":
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage reports off, this server asks clouds' metadata addresses
    # where it is, and reports that reports are off. Tasks do not need it.
    assert Node.start_api_server
    Node.start_api_server = lambda *_, **__: None

    node = {"num_cpus": 1, "num_gpus": 1, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(enable_token_auth=False)
    cluster.add_node(**node, include_dashboard=False, no_monitor=True)
    second = cluster.add_node(**node)
    print(cluster.address, flush=True)
    if sys.stdin.readline():
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
    sys.stdin.read()
    cluster.shutdown()
