apiVersion: jobpack.dev/v1
kind: OffHours
metadata:
  name: staging
spec:
  nodePools: [batch]
  timeZone: Europe/Berlin
  windows:
    - {sleep: "0 19 * * MON-FRI", wake: "0 7 * * MON-FRI"}
