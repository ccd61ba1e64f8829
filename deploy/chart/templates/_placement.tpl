{{- define "jobpack.offSpot" -}}
requiredDuringSchedulingIgnoredDuringExecution:
  nodeSelectorTerms:
    - matchExpressions:
        - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
        - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
        - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
        - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
        - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
{{- end -}}

{{- define "jobpack.nodes" -}}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") (default (dict) .Values.nodeSelector) | toYaml | nindent 2 }}
{{- $affinity := deepCopy (default (dict) .Values.affinity) }}
{{- if and .Values.avoidSpot (not $affinity.nodeAffinity) }}
{{- $_ := set $affinity "nodeAffinity" (include "jobpack.offSpot" . | fromYaml) }}
{{- end }}
{{- with $affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "jobpack.placement" -}}
{{ include "jobpack.nodes" . }}
topologySpreadConstraints:
  {{- with .Values.topologySpreadConstraints }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- range $key, $unmet := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
  {{- /* Unlike anti-affinity, this lets a one-node cluster run both, and a rolling update surge. */}}
  - topologyKey: {{ $key }}
    whenUnsatisfiable: {{ $unmet }}
    maxSkew: 1
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "jobpack.selectorLabels" $ | nindent 8 }}
  {{- end }}
  {{- end }}
{{- end -}}
