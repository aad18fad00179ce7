"""Measurements of the peer systems, each with its fastest known settings."""

from environment import CPU_COUNT, Environment, Sample
from rows import Measurement


def measure_nats(worker: str, client: str, window: int) -> Measurement:
    def measure(environment: Environment) -> Sample:
        jetstream = ["--jetstream", "--store_dir", environment.directory
                     ] if client == "jetstream" else []
        environment.start_server("/usr/sbin/nats-server", "--addr", "127.0.0.1", "--port",
                                 environment.port, *jetstream)
        environment.start_driver("nats", worker, window=window)
        return environment.run_driver("nats", client, window=window)
    return measure


def measure_grpc(client: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_driver("grpc", "serve")
        return environment.run_driver("grpc", client)
    return measure


def measure_gearman(client: str, window: int) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_server("/usr/sbin/gearmand", "--listen", "127.0.0.1", "--port",
                                 environment.port, "--threads", 0, "--log-file", "stderr",
                                 "--config-file", "/dev/null")
        for _ in range(min(window, 2 * CPU_COUNT)):
            environment.start_driver("gearman", "worker")
        return environment.run_driver("gearman", client, window=window)
    return measure


def measure_redis(worker: str, client: str) -> Measurement:
    def measure(environment: Environment) -> Sample:
        environment.start_server("redis-server", "--bind", "127.0.0.1", "--port", environment.port,
                                 "--save", "", "--appendonly", "yes", "--appendfsync", "always",
                                 "--auto-aof-rewrite-percentage", 0)
        environment.start_driver("redis", worker, window=1000)
        return environment.run_driver("redis", client, window=1000)
    return measure


def measure_beanstalkd(environment: Environment) -> Sample:
    environment.start_server("beanstalkd", "-l", "127.0.0.1", "-p", environment.port, "-b",
                             environment.directory, "-f", 0)
    environment.start_driver("beanstalkd", "worker")
    return environment.run_driver("beanstalkd", "queue", window=100)
