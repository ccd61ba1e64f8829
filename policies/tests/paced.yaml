apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: paced
spec:
  policies: ../examples/paced.yaml
  cases:
    - name: a job's pod is gated
      input: job.yaml
      expect:
        spec:
          schedulingGates: [name: jobpack.dev/pace]
