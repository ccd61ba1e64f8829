{{- /* The last controller to stop releases the pods. This is for one that was dead by then. */}}
{{- $name := include "jobpack.name" . }}
{{- $event := "" }}
{{- if .Values.controller.enabled }}
{{- $event = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-controller" $name)) }}
{{- $event = "post-upgrade" }}
{{- end }}
{{- if $event }}
{{- /* The webhook goes on gating until it has seen the controller's Lease expire. */}}
{{- $hook := dict "name" "release" "event" $event "args" (list "release" "--all" "--for=20s" (printf "--jobpack-namespace=%s" .Release.Namespace)) "confinement" "files/confinement.yaml" "cleanupAccount" (include "jobpack.releaseAccount" .) }}
{{- $rules := dict "clusterRules" (include "jobpack.sweepClusterRules" .) "rules" (include "jobpack.sweepRules" .) }}
{{- include "jobpack.hook" (dict "root" . "hook" (merge $hook $rules)) }}
{{- end }}
