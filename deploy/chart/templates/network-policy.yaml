{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "jobpack.metadata" (dict "root" $) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "jobpack.selectorLabels" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $.Values.ports.webhook }}, protocol: TCP}]
      {{- with .webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: {{ $.Values.ports.admin }}, protocol: TCP}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports:
        {{- range .apiServerPorts }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
      {{- with .apiServerTo }}
      to: {{ toJson . }}
      {{- end }}
    # Some clusters give pods the API server's name and not its address.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
