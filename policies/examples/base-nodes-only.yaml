# yaml-language-server: $schema=../schema/policy.schema.json
#
# Keep jobs off the burst nodes, which are labelled `turbo=true`. When the base nodes are full, jobs
# wait. Use this in place of the default policy, or beside it.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: base-nodes-only
spec:
  nodeAffinity:
    required:
      - {key: turbo, operator: NotIn, values: ["true"]}
  binPack: {}
  protect: {}
