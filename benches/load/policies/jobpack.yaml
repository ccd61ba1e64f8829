# The mutations that every contender makes. The other files here say the same in their languages.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: pack
spec:
  binPack: {}
  protect: {}
---
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: spot
spec:
  spot: {provider: gke, mode: prefer}
---
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: size
spec:
  rightSize:
    cpu: {max: 4}
