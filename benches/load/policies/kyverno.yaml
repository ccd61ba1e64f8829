# To Kyverno's advantage, the request is a constant where jobpack looks it up in a table.
# A strategic merge would drop the empty `namespaceSelector`, and one of Argo's repeated variables.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pack
spec:
  background: false
  rules:
    - name: pack
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      preconditions:
        all:
          - {key: "{{ request.object.metadata.ownerReferences[0].kind || '' }}", operator: AnyIn, value: [Job, Workflow]}
      mutate:
        patchesJson6902: |-
          - {op: add, path: /metadata/labels/group, value: job}
          - {op: add, path: /metadata/annotations/cluster-autoscaler.kubernetes.io~1safe-to-evict, value: "false"}
          - {op: add, path: /metadata/annotations/karpenter.sh~1do-not-disrupt, value: "true"}
          - op: add
            path: /spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/-
            value:
              weight: 100
              podAffinityTerm:
                labelSelector: {matchLabels: {group: job}}
                namespaceSelector: {}
                topologyKey: kubernetes.io/hostname
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: spot
spec:
  background: false
  rules:
    - name: spot
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      preconditions:
        all:
          - {key: "{{ request.object.metadata.ownerReferences[0].kind || '' }}", operator: AnyIn, value: [Job, Workflow]}
      mutate:
        patchesJson6902: |-
          - op: add
            path: /spec/tolerations/-
            value: {key: cloud.google.com/gke-spot, operator: Equal, value: "true", effect: NoSchedule}
          - op: add
            path: /spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/-
            value:
              weight: 100
              preference:
                matchExpressions: [{key: cloud.google.com/gke-spot, operator: In, values: ["true"]}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: size
spec:
  background: false
  rules:
    - name: size
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      preconditions:
        all:
          - {key: "{{ request.object.metadata.ownerReferences[0].kind || '' }}", operator: AnyIn, value: [Job, Workflow]}
      mutate:
        patchesJson6902: |-
          - {op: add, path: /spec/containers/1/resources/requests/cpu, value: 1234m}
