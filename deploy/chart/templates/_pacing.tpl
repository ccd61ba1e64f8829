{{/* Empty unless the controller is on. The values of an earlier release have no `controller`. */}}
{{- define "jobpack.hasController" -}}
{{ if (.Values.controller).enabled }}true{{ end }}
{{- end -}}

{{/* What it takes to release pods with no plan: rules for the cluster, and for jobpack's namespace. */}}
{{- define "jobpack.sweepClusterRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch]
{{- end -}}

{{- define "jobpack.sweepRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
{{- end -}}
