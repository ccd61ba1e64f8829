{{/* A Job that cleans up after the controller. The release's own roles may be gone by then, so it brings
     its own. Takes the root, and a `hook` with a name, an event, rules, clusterRules, the file that
     confines them, jobpack's args, and the name of the controller's cleanup account. */}}
{{- define "jobpack.hook" -}}
{{- $hook := .hook }}
{{- with .root }}
{{- $root := merge (dict "component" $hook.name) (pick . "Values" "Release" "Chart") }}
{{- $own := dict "root" $root "suffix" (printf "-%s" $hook.name) }}
{{- $account := printf "%s-%s" (include "jobpack.name" .) $hook.name }}
{{- $marks := dict "annotations" (dict "helm.sh/hook" $hook.event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
{{- $local := merge (include "jobpack.metadata" $own | fromYaml) $marks }}
{{- $global := omit $local "namespace" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $local | nindent 2 }}
{{- include "jobpack.grant" (dict "root" . "account" $account "metadata" $global "rules" $hook.clusterRules) }}
{{- include "jobpack.grant" (dict "root" . "account" $account "metadata" $local "rules" $hook.rules) }}
{{- include "jobpack.confinement" (dict "root" . "file" $hook.confinement "accounts" (list $account) "metadata" $global) }}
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
          args: {{ toJson $hook.args }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "jobpack.containerSecurityContext" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- /* A controller that was killed leaves its cleanup account behind. Helm replaces that with these, and
       then deletes them. Rendered manifests, for which a lookup finds nothing, must not have them. */}}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "view" }}
{{- $leftover := merge (dict "name" $hook.cleanupAccount "annotations" (dict "helm.sh/hook-weight" "2")) (deepCopy $local) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $leftover | nindent 2 }}
{{- range list $leftover (omit $leftover "namespace") }}
{{- include "jobpack.grant" (dict "root" $.root "account" $hook.cleanupAccount "metadata" . "rules" "[]") }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
