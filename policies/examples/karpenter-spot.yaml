# yaml-language-server: $schema=../schema/policy.schema.json
#
# Karpenter: jobs whose pods are labelled `retryable: "true"` go to spot. The others are protected
# and kept off it. Use this in place of the default policy.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: retryable-jobs
  annotations:
    # When spot runs out, these jobs fall back to on-demand nodes and then gather there.
    jobpack.dev/accept-warnings: packing-overrides-preference
spec:
  match:
    selector:
      matchLabels: {retryable: "true"}
  # No protection: a reclaim ignores it, and it would stall Karpenter's drain. A reclaim counts
  # against the Job's backoffLimit, so leave room there.
  spot:
    provider: karpenter
    mode: prefer
  # A group of their own, so that the protected jobs do not draw them onto on-demand nodes.
  binPack:
    label: {group: retryable-job}
  rightSize:
    cpu: {max: 1500m}
---
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: run-once-jobs
spec:
  exclude:
    selector:
      matchLabels: {retryable: "true"}
  spot:
    provider: karpenter
    mode: avoid
  binPack: {}
  protect: {}
  rightSize:
    cpu: {max: 1500m}
