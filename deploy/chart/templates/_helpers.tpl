{{/* Short enough for every suffix that is added to it. */}}
{{- define "jobpack.name" -}}
{{- $own := ternary .Release.Name (printf "%s-jobpack" .Release.Name) (contains "jobpack" .Release.Name) -}}
{{- default $own .Values.fullnameOverride | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "jobpack.registration" -}}
{{ default (printf "zzz-%s" (include "jobpack.name" .)) .Values.webhook.name }}
{{- end -}}

{{- define "jobpack.host" -}}
{{ include "jobpack.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "jobpack.selectorLabels" -}}
app.kubernetes.io/name: jobpack
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end -}}

{{- define "jobpack.labels" -}}
{{ include "jobpack.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Takes the root, and optionally a suffix for the name and more labels. */}}
{{- define "jobpack.clusterMetadata" -}}
name: {{ printf "%s%s" (include "jobpack.name" .root) (default "" .suffix) | quote }}
labels:
  {{- merge (dict) (default (dict) .labels) (include "jobpack.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- end -}}

{{- define "jobpack.metadata" -}}
{{ include "jobpack.clusterMetadata" . }}
namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- define "jobpack.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end }}
{{- end -}}
{{- end -}}

{{/* A ConfigMap's data and Helm's record of values both hold UTF-8 only. */}}
{{- define "jobpack.mustBeText" -}}
{{- if contains "\x00" .content -}}
{{- fail (printf "%s is gzipped or in UTF-16; save it as plain UTF-8, or put it in a ConfigMap of your own with `kubectl create configmap --from-file`" .name) -}}
{{- end -}}
{{- end -}}
