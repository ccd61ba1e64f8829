apiVersion: jobpack.dev/v1
kind: Test
metadata:
  name: job-group
spec:
  policies: ../examples/job-group.yaml
  cases:
    - name: a job's pod goes to the group
      input: job.yaml
      expect:
        spec:
          nodeSelector: {pool: jobs}
