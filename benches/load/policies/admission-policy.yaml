# The cheapest form that does the job: one policy and one constant patch, which fits only pods that
# have labels, annotations and tolerations, no affinity, and `main` for their second container.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: jobs
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {contender: MutatingAdmissionPolicy}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: batch-pod
      expression: has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind in ['Job', 'Workflow'])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          [
            JSONPatch{op: "add", path: "/metadata/labels/group", value: "job"},
            JSONPatch{op: "add", path: "/metadata/annotations/cluster-autoscaler.kubernetes.io~1safe-to-evict", value: "false"},
            JSONPatch{op: "add", path: "/metadata/annotations/karpenter.sh~1do-not-disrupt", value: "true"},
            JSONPatch{op: "add", path: "/spec/tolerations/-", value: {
              "key": "cloud.google.com/gke-spot", "operator": "Equal", "value": "true", "effect": "NoSchedule"
            }},
            JSONPatch{op: "add", path: "/spec/affinity", value: {
              "nodeAffinity": dyn({"preferredDuringSchedulingIgnoredDuringExecution": [{
                "weight": dyn(100),
                "preference": dyn({"matchExpressions": [
                  {"key": dyn("cloud.google.com/gke-spot"), "operator": dyn("In"), "values": dyn(["true"])}
                ]})
              }]}),
              "podAffinity": dyn({"preferredDuringSchedulingIgnoredDuringExecution": [{
                "weight": dyn(100),
                "podAffinityTerm": dyn({
                  "labelSelector": dyn({"matchLabels": {"group": "job"}}),
                  "namespaceSelector": dyn({}),
                  "topologyKey": dyn("kubernetes.io/hostname")
                })
              }]})
            }},
            JSONPatch{op: "add", path: "/spec/containers/1/resources/requests/cpu", value: "1234m"}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: jobs
spec:
  policyName: jobs
