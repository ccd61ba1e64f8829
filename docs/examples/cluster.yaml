# A small cluster, cut down from what `kubectl get nodes,pods,pdb -A -o yaml` prints.
apiVersion: v1
kind: List
items:
  - kind: Node
    metadata: {name: base-1, labels: {eks.amazonaws.com/nodegroup: base}}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "58"}
      conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-12-21T09:20:00Z"}]
  - kind: Node
    metadata: {name: base-2, labels: {eks.amazonaws.com/nodegroup: base}}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "58"}
      conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-12-21T09:20:00Z"}]
  - kind: Node
    metadata: {name: jobs-1, labels: {eks.amazonaws.com/nodegroup: jobs}}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "58"}
      conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-12-21T09:20:00Z"}]
  - kind: Node
    metadata: {name: jobs-2, labels: {eks.amazonaws.com/nodegroup: jobs}}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "58"}
      conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-12-21T09:20:00Z"}]
  - kind: Node
    metadata: {name: jobs-3, labels: {eks.amazonaws.com/nodegroup: jobs}}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "58"}
      conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-12-21T09:20:00Z"}]
  - kind: Pod
    metadata:
      namespace: shop
      name: api-1
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api}]
    spec: {nodeName: base-1, containers: [{name: app, resources: {requests: {cpu: 1500m}}}]}
    status: {phase: Running, startTime: "2026-12-18T10:00:00Z"}
  - kind: Pod
    metadata:
      namespace: shop
      name: api-2
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api}]
    spec: {nodeName: base-1, containers: [{name: app, resources: {requests: {cpu: 1500m}}}]}
    status: {phase: Running, startTime: "2026-12-18T10:00:00Z"}
  - kind: Pod
    metadata:
      namespace: shop
      name: db-0
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db}]
      labels: {app: db}
    spec: {nodeName: base-2, containers: [{name: app, resources: {requests: {cpu: 500m}}}]}
    status: {phase: Running, startTime: "2026-12-14T08:20:00Z"}
  - kind: Pod
    metadata:
      namespace: data
      name: etl-extract-11
      ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: etl}]
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec: {nodeName: jobs-1, restartPolicy: Never, containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
    status: {phase: Running, startTime: "2026-12-21T09:02:00Z"}
  - kind: Pod
    metadata:
      namespace: data
      name: etl-extract-12
      ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: etl}]
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec: {nodeName: jobs-1, restartPolicy: Never, containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
    status: {phase: Running, startTime: "2026-12-21T09:02:00Z"}
  - kind: Pod
    metadata:
      namespace: reports
      name: nightly-rollup-x7k2p
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: nightly-rollup}]
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec: {nodeName: jobs-1, restartPolicy: Never, containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
    status: {phase: Running, startTime: "2026-12-21T09:11:00Z"}
  - kind: Pod
    metadata:
      namespace: data
      name: backfill-q9w4z
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: backfill}]
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    spec: {nodeName: jobs-2, restartPolicy: Never, containers: [{name: app, resources: {requests: {cpu: 250m}}}]}
    status: {phase: Running, startTime: "2026-12-19T02:00:00Z"}
  - kind: Pod
    metadata:
      namespace: shop
      name: mailer-1
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: mailer}]
    spec: {nodeName: jobs-3, containers: [{name: app, resources: {requests: {cpu: 250m}}}]}
    status: {phase: Running, startTime: "2026-12-21T09:05:00Z"}
  - kind: PodDisruptionBudget
    apiVersion: policy/v1
    metadata: {namespace: shop, name: db}
    spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
    status: {disruptionsAllowed: 0}
