apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-rollup
  namespace: reports
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: app
              image: rollup:1.4
              resources:
                requests: {cpu: 100m}
