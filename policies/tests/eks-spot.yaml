apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: eks-spot
spec:
  policies: ../examples/eks-spot.yaml
  cases:
    - name: a job tolerates spot, requires the stateless groups and prefers spot
      input: job.yaml
      expect:
        spec:
          tolerations:
            - {key: spotInstance, operator: Equal, value: "true", effect: PreferNoSchedule}
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: nodegroup-type, operator: In, values: [stateless]}]
              preferredDuringSchedulingIgnoredDuringExecution:
                - preference:
                    matchExpressions: [{key: eks.amazonaws.com/capacityType, operator: In, values: [SPOT]}]
