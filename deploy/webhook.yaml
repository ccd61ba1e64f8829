# Registers a jobpack that runs without the chart. Both entries need the `caBundle` of the server's
# certificate; certs/README.md shows how.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of these names. If others inject sidecars, choose one that sorts last.
  name: jobpack
  labels:
    app.kubernetes.io/name: jobpack
webhooks:
  - name: pods.jobpack.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: jobpack, namespace: jobpack-system, path: /mutate, port: 443}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, jobpack-system]
        - key: jobpack.dev/enabled
          operator: NotIn
          values: ["false"]
    # While jobpack is away, pods are created unpatched, each at most this much later.
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    # So that containers which a later webhook injects are sized too.
    reinvocationPolicy: IfNeeded

  # A dry run of a Job or CronJob creates no pod. This entry answers it with warnings that say what
  # its pods will get. Real writes never reach jobpack.
  - name: dry-runs.jobpack.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: jobpack, namespace: jobpack-system, path: /mutate, port: 443}
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs, cronjobs]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      - name: dry-run-only
        expression: has(request.dryRun) && request.dryRun
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, jobpack-system]
        - key: jobpack.dev/enabled
          operator: NotIn
          values: ["false"]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    reinvocationPolicy: IfNeeded
