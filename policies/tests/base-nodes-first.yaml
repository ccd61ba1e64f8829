apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: base-nodes-first
spec:
  policies: ../examples/base-nodes-first.yaml
  cases:
    - name: burst nodes are a last resort
      input: job.yaml
      expect:
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: null
              preferredDuringSchedulingIgnoredDuringExecution:
                - preference:
                    matchExpressions: [{key: turbo, operator: NotIn, values: ["true"]}]
