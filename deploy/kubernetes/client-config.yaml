# The clients' environment; use it with envFrom. It lists every replica by its own name, because the
# Service's name omits a pod that is being replaced. A client that does not know of a replica cannot
# look up idempotency keys or handles there.
apiVersion: v1
kind: ConfigMap
metadata:
  name: farpool-client
data:
  FARPOOL_SERVER: "farpool-0.farpool.farpool.svc:7477,\
    farpool-1.farpool.farpool.svc:7477,\
    farpool-2.farpool.farpool.svc:7477"
