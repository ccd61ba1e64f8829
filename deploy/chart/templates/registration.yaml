{{- define "jobpack.registration.common" -}}
admissionReviewVersions: [v1]
clientConfig:
  service:
    name: {{ include "jobpack.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
    path: /mutate
    port: {{ .Values.service.port }}
  {{- if and (eq .Values.certificates.mode "mounted") .Values.certificates.mounted.caBundle }}
  caBundle: {{ .Values.certificates.mounted.caBundle | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      {{- $always := list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace }}
      values: {{ concat $always (default (list) .Values.namespaces.exclude) | uniq | toJson }}
    - key: jobpack.dev/enabled
      {{- if eq .Values.namespaces.mode "opt-in" }}
      operator: In
      values: ["true"]
      {{- else }}
      operator: NotIn
      values: ["false"]
      {{- end }}
failurePolicy: Ignore
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
sideEffects: None
reinvocationPolicy: IfNeeded
{{- end -}}

{{- if .Values.webhook.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "jobpack.registration" . | quote }}
  labels:
    {{- include "jobpack.labels" . | nindent 4 }}
  {{- if eq .Values.certificates.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "jobpack.name" . }}
  {{- end }}
webhooks:
  - name: pods.jobpack.dev
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    {{- include "jobpack.registration.common" . | nindent 4 }}
  # Answers a dry run of a Job or CronJob with what its pods will get.
  - name: dry-runs.jobpack.dev
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      - name: dry-run-only
        expression: has(request.dryRun) && request.dryRun
    {{- include "jobpack.registration.common" . | nindent 4 }}
{{- end }}
