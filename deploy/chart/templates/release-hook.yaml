{{- /* Nothing expires a gate, so whatever removes the controller must also release the pods. By then
       the release's own roles are gone, so the Job brings its own. */}}
{{- $name := include "jobpack.name" . }}
{{- $event := "" }}
{{- if include "jobpack.hasController" . }}
{{- $event = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-controller" $name)) }}
{{- $event = "post-upgrade" }}
{{- end }}
{{- if $event }}
{{- $root := merge (dict "component" "release") (pick . "Values" "Release" "Chart") }}
{{- $own := dict "root" $root "suffix" "-release" }}
{{- $account := printf "%s-release" $name }}
{{- $hook := dict "annotations" (dict "helm.sh/hook" $event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
{{- $local := merge (include "jobpack.metadata" $own | fromYaml) $hook }}
{{- $global := omit $local "namespace" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $local | nindent 2 }}
{{- include "jobpack.grant" (dict "root" . "account" $account "metadata" $global "rules" (include "jobpack.sweepClusterRules" .)) }}
{{- include "jobpack.grant" (dict "root" . "account" $account "metadata" $local "rules" (include "jobpack.sweepRules" .)) }}
{{- include "jobpack.confinement" (dict "root" . "accounts" (list $account) "metadata" $global) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) $local | toYaml | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- merge (include "jobpack.labels" $root | fromYaml) (default (dict) .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $account | quote }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- include "jobpack.nodes" . | trim | nindent 6 }}
      containers:
        - name: jobpack
          image: {{ include "jobpack.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # The webhook goes on gating until it has seen the controller's Lease expire.
          args: [release, --all, --for=20s, "--namespace={{ .Release.Namespace }}"]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "jobpack.containerSecurityContext" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
