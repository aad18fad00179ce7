apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: farpool
resources:
  - namespace.yaml
  - client-config.yaml
  - service.yaml
  - statefulset.yaml
  - disruption-budget.yaml
labels:
  - pairs:
      app.kubernetes.io/name: farpool
    includeSelectors: true
images:
  - name: farpool
    newName: farpool # where you pushed the image
    newTag: 0.1.0
