apiVersion: v1
kind: Namespace
metadata:
  name: jobpack-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
