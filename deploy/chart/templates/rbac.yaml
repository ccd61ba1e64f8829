{{- define "jobpack.webhookClusterRules" -}}
- apiGroups: [""]
  resources: [namespaces, limitranges, resourcequotas]
  verbs: [list, watch]
{{- if eq .Values.certificates.mode "self-managed" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "jobpack.registration" . | quote }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end -}}

{{- define "jobpack.webhookRules" -}}
# A Secret that was deleted is made anew by a server-side apply, which takes patch and create.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "jobpack.name" . }}-ca]
  verbs: [get, list, watch, update, patch, create]
{{- end -}}

{{- $name := include "jobpack.name" . -}}
{{- $own := dict "root" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobpack.metadata" $own | nindent 2 }}
{{- include "jobpack.grant" (dict "root" . "account" $name "metadata" (include "jobpack.clusterMetadata" $own | fromYaml) "rules" (include "jobpack.webhookClusterRules" .)) }}
{{- if eq .Values.certificates.mode "self-managed" }}
{{- include "jobpack.grant" (dict "root" . "account" $name "metadata" (include "jobpack.metadata" $own | fromYaml) "rules" (include "jobpack.webhookRules" .)) }}
{{- end }}
