# yaml-language-server: $schema=../schema/policy.schema.json
#
# Use this in place of the default policy, for jobs that ask for far more than they use. It also lowers
# requests, once enough whole runs have been seen. It never lowers a limit.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: lean
spec:
  match:
    - owners: [Batch]
    - owners: [Any]
      selector:
        matchLabels: {group: job}
  binPack: {}
  protect: {}
  rightSize:
    cpu: {max: auto, direction: both}
    memory: {max: auto, direction: both}
  pace: {}
