apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: lean
spec:
  policies: ../examples/lean.yaml
  cases:
    - name: a job's pod is packed and gated, as by default
      input: job.yaml
      expect:
        metadata:
          labels: {group: job}
        spec:
          schedulingGates: [name: jobpack.dev/pace]
