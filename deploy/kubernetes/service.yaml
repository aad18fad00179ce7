apiVersion: v1
kind: Service
metadata:
  name: farpool
spec:
  # Headless, so that each replica has a DNS name; client-config.yaml lists them.
  clusterIP: None
  # A replica that is draining or has a full disk refuses new tasks, but still resolves its handles.
  publishNotReadyAddresses: true
  ports:
    - name: farpool
      port: 7477
    - name: http
      port: 7478
