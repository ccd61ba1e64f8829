{{- if .Values.serviceMonitor.enabled }}
{{- range $component, $suffix := include "jobpack.components" . | fromYaml }}
{{- $root := merge (dict "component" $component) (pick $ "Values" "Release" "Chart") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "jobpack.metadata" (dict "root" $root "suffix" $suffix "labels" $.Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "jobpack.selectorLabels" $root | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $.Values.serviceMonitor.interval }}}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "jobpack.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobpack.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  jobpack.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
