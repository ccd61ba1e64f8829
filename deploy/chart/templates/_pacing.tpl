{{/* What it takes to release pods with no plan: rules for the cluster, and for jobpack's namespace. */}}
{{- define "jobpack.sweepClusterRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch]
- apiGroups: [""]
  resources: [pods/resize]
  verbs: [patch]
{{- end -}}

{{- define "jobpack.sweepRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
{{- end -}}
