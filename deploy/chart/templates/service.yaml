apiVersion: v1
kind: Service
metadata:
  {{- include "jobpack.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    {{- include "jobpack.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: {{ .Values.ports.admin }}, targetPort: admin, protocol: TCP}
