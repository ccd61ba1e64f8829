# All that `jobpack doctor`, `explain`, `cost` and `report` use. Bind the first role across the cluster,
# the second in jobpack's namespace, and the third in one namespace that has jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobpack-doctor
rules:
  - {apiGroups: [""], resources: [nodes, pods, namespaces, limitranges, resourcequotas], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
  # For doctor and explain only.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobpack-doctor-installation
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  # For doctor only. It uses only the certificate, but the Secret holds the keys too.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jobpack-doctor-dry-run
rules:
  # For doctor only. Kubernetes has no permission for dry runs alone.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
