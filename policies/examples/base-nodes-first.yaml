# yaml-language-server: $schema=../schema/policy.schema.json
#
# Fill the base nodes, and use the burst nodes, labelled `turbo=true`, only as a last resort. Use this
# in place of the default policy, or beside it.
#
# It needs a taint on the burst nodes, best set in their node group:
#
#   kubectl taint nodes -l turbo=true turbo=true:PreferNoSchedule
#
# Without the taint, packing outweighs the preference: once a job runs on a burst node, the next
# ones follow it there. Do not tolerate the taint. Paced pods need none.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: base-nodes-first
  annotations:
    jobpack.dev/accept-warnings: packing-overrides-preference
spec:
  nodeAffinity:
    preferred:
      - weight: 100
        preference:
          matchExpressions:
            - {key: turbo, operator: NotIn, values: ["true"]}
  binPack: {}
  protect: {}
