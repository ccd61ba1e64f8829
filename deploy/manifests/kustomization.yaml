# The chart with its default values. jobpack.yaml is generated; CONTRIBUTING.md says how.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - jobpack.yaml
