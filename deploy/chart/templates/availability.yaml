{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component, $suffix := include "jobpack.components" . | fromYaml }}
{{- $root := merge (dict "component" $component) (pick $ "Values" "Release" "Chart") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jobpack.metadata" (dict "root" $root "suffix" $suffix) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken jobpack must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobpack.selectorLabels" $root | nindent 6 }}
{{- end }}
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "jobpack.clusterMetadata" (dict "root" .) | nindent 2 }}
value: 1000000
preemptionPolicy: Never
description: Schedules jobpack ahead of the pods that it serves, without ever ending one.
{{- end }}
