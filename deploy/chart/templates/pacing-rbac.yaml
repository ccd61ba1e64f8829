{{- define "jobpack.rescueRules" -}}
{{ include "jobpack.sweepRules" . }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [jobpack-controller]
  verbs: [get]
{{- end -}}

{{- define "jobpack.controllerClusterRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# It shows that Cluster Autoscaler runs, in whichever namespace.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "jobpack.registration" . | quote }}]
  verbs: [get]
- apiGroups: [metrics.k8s.io]
  resources: [pods, nodes]
  verbs: [list]
{{ include "jobpack.cleanupClusterRules" (include "jobpack.releaseAccount" .) }}
{{- end -}}

{{- define "jobpack.controllerRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
# Each is made by a server-side apply, which takes patch and create.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "jobpack.learnedConfigMap" . | quote }}, jobpack-cost]
  verbs: [get, update, patch, create]
# A create cannot be granted for one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [jobpack-controller]
  verbs: [get, update]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  resourceNames: [{{ include "jobpack.releaseAccount" . | quote }}]
  verbs: [create, patch, delete]
{{ include "jobpack.cleanupRules" (include "jobpack.releaseAccount" .) }}
{{- end -}}

{{- if .Values.controller.enabled }}
{{- $webhook := include "jobpack.name" . }}
{{- $controller := printf "%s-controller" $webhook }}
{{- $own := dict "root" . "suffix" "-controller" "labels" (dict "app.kubernetes.io/component" "controller") }}
{{- $accounts := include "jobpack.controllerAccounts" . | fromJsonArray }}
{{- $rescue := dict "root" . "suffix" "-rescue" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobpack.metadata" $own | nindent 2 }}
{{- include "jobpack.grant" (dict "root" . "account" $controller "metadata" (include "jobpack.clusterMetadata" $own | fromYaml) "rules" (include "jobpack.controllerClusterRules" .)) }}
{{- include "jobpack.grant" (dict "root" . "account" $controller "metadata" (include "jobpack.metadata" $own | fromYaml) "rules" (include "jobpack.controllerRules" .)) }}
{{- include "jobpack.grant" (dict "root" . "account" $webhook "metadata" (include "jobpack.clusterMetadata" $rescue | fromYaml) "rules" (include "jobpack.sweepClusterRules" .)) }}
{{- include "jobpack.grant" (dict "root" . "account" $webhook "metadata" (include "jobpack.metadata" $rescue | fromYaml) "rules" (include "jobpack.rescueRules" .)) }}
{{- include "jobpack.confinement" (dict "root" . "file" "files/confinement.yaml" "accounts" (prepend $accounts $webhook) "metadata" (include "jobpack.clusterMetadata" $own | fromYaml)) }}
{{- include "jobpack.confinement" (dict "root" . "file" "files/cleanup-confinement.yaml" "accounts" $accounts "metadata" (include "jobpack.clusterMetadata" (merge (dict "suffix" "-cleanup") $own) | fromYaml)) }}
{{- end }}
