# yaml-language-server: $schema=../schema/policy.schema.json
#
# Use this beside the default policy, for a node group that has the label and the taint pool=jobs.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: job-group
spec:
  match:
    owners: [Batch]
  nodeSelector: {pool: jobs}
  tolerations:
    - {key: pool, value: jobs, effect: NoSchedule}
