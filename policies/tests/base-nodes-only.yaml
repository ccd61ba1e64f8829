apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: base-nodes-only
spec:
  policies: ../examples/base-nodes-only.yaml
  cases:
    - name: burst nodes are forbidden
      input: job.yaml
      expect:
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: turbo, operator: NotIn, values: ["true"]}]
