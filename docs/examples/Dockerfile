# The farpool image, with a tool for tasks to run.
FROM farpool
USER root
RUN apt-get update && apt-get install -y --no-install-recommends jq && rm -rf /var/lib/apt/lists/*
USER 7477:7477
