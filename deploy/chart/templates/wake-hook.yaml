{{- /* The last controller to stop wakes the pools. This is for one that was dead by then. */}}
{{- $event := "" }}
{{- if .Values.offHours.enabled }}
{{- $event = "post-delete" }}
{{- else if and .Release.IsUpgrade (lookup "v1" "ConfigMap" .Release.Namespace "jobpack-off-hours") }}
{{- /* Before, because an upgrade that fails halfway loses the ConfigMap that tells its retry to wake
       them. After, because the controller may have begun a sleep in between. */}}
{{- $event = "pre-upgrade,post-upgrade" }}
{{- end }}
{{- if $event }}
{{- $hook := dict "name" "wake" "event" $event "args" (list "wake" "--all" (printf "--namespace=%s" .Release.Namespace)) "confinement" "files/off-hours-confinement.yaml" "cleanupAccount" (include "jobpack.wakeAccount" .) }}
{{- $rules := dict "clusterRules" (include "jobpack.wakeClusterRules" .) "rules" (include "jobpack.wakeRules" .) }}
{{- include "jobpack.hook" (dict "root" . "hook" (merge $hook $rules)) }}
{{- end }}
