{{- $name := include "jobpack.name" . -}}
{{- $certificates := .Values.certificates -}}
{{- $start := toDate "2006" "2000" -}}
{{- if (dateModify $certificates.lifetime $start).After (dateModify $certificates.caLifetime $start) }}
{{- fail "a certificate cannot outlive its CA; raise certificates.caLifetime or lower certificates.lifetime" }}
{{- end }}
{{- if eq $certificates.mode "self-managed" }}
---
# jobpack fills this in. It is listed here, with no data to revert to, so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "jobpack.metadata" (dict "root" . "suffix" "-ca") | nindent 2 }}
type: Opaque
{{- else if eq $certificates.mode "cert-manager" }}
{{- if not $certificates.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "jobpack.metadata" (dict "root" . "suffix" "-bootstrap") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "jobpack.metadata" (dict "root" . "suffix" "-issuer") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-issuer
  duration: {{ $certificates.caLifetime }}
  # The caBundle holds one CA at a time. With the same key, it trusts the old leaf and the new.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "jobpack.metadata" (dict "root" .) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-issuer}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "jobpack.metadata" (dict "root" .) | nindent 2 }}
spec:
  dnsNames: [{{ include "jobpack.host" . }}]
  secretName: {{ $name }}-tls
  duration: {{ $certificates.lifetime }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth]
  issuerRef:
    {{- default (dict "kind" "Issuer" "name" $name) $certificates.certManager.issuerRef | toYaml | nindent 4 }}
{{- end }}
