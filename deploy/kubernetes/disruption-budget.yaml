apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: farpool
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: farpool
