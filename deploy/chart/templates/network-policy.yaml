{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $component, $suffix := include "jobpack.components" $ | fromYaml }}
{{- $root := merge (dict "component" $component) (pick $ "Values" "Release" "Chart") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "jobpack.metadata" (dict "root" $root "suffix" $suffix) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "jobpack.selectorLabels" $root | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $component "webhook" }}
    - ports: [{port: {{ $.Values.ports.webhook }}, protocol: TCP}]
      {{- with $policy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    - ports: [{port: {{ $.Values.ports.admin }}, protocol: TCP}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to: {{ toJson . }}
      {{- end }}
    # Some clusters give pods the API server's name and not its address.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
