# yaml-language-server: $schema=../schema/policy.schema.json
#
# Airflow and Spark pods have no Job or Workflow for an owner, so they are found by their labels.
# Use this beside the default policy. To size them, give their pods a `jobpack.dev/workload` label or
# annotation that names a row of the usage table.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: airflow-tasks
spec:
  match:
    # Pods of the KubernetesExecutor.
    - owners: [Any]
      selector:
        matchExpressions:
          - {key: airflow-worker, operator: Exists}
    # Pods of the KubernetesPodOperator.
    - owners: [Any]
      selector:
        matchLabels: {kubernetes_pod_operator: "True"}
  binPack: {}
  protect: {}
  rightSize:
    cpu: {max: 1500m}
---
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: spark-drivers
spec:
  match:
    owners: [Any]
    selector:
      matchLabels: {spark-role: driver}
  binPack: {}
  protect: {}
---
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: spark-executors
spec:
  match:
    owners: [Any]
    selector:
      matchLabels: {spark-role: executor}
  # Spark replaces a lost executor, so these go unprotected. They need a group of their own for
  # that: the default policy protects every pod that is labelled `group: job`.
  binPack:
    label: {group: spark-executor}
