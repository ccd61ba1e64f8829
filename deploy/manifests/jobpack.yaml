---
# Source: jobpack/templates/availability.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "jobpack"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
value: 1000000
preemptionPolicy: Never
description: Schedules jobpack ahead of the pods that it serves, without ever ending one.

---
# Source: jobpack/templates/availability.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "jobpack-controller"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  maxUnavailable: 1
  # A broken jobpack must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/instance: "jobpack"
      app.kubernetes.io/component: controller
---
# Source: jobpack/templates/availability.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "jobpack"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  maxUnavailable: 1
  # A broken jobpack must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/instance: "jobpack"
      app.kubernetes.io/component: webhook
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "jobpack-controller"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
---
# Source: jobpack/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "jobpack"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
---
# Source: jobpack/templates/certificates.yaml
# jobpack fills this in. It is listed here, with no data to revert to, so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: "jobpack-ca"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
type: Opaque

---
# Source: jobpack/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "jobpack-policies"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
data:
  jobs.yaml: |
    # yaml-language-server: $schema=schema/policy.schema.json
    #
    # The default policy, which is built into the binary: pack, protect, right-size and pace batch pods.
    apiVersion: jobpack.dev/v1
    kind: Policy
    metadata:
      name: jobs
    spec:
      match:
        # The pods of Jobs, and of every batch framework that jobpack knows.
        - owners: [Batch]
        # Any other pod joins by carrying the packing label.
        - owners: [Any]
          selector:
            matchLabels: {group: job}
      binPack: {}
      protect: {}
      rightSize:
        cpu:
          # What fits a node that the pod can run on, after its DaemonSets. While no node is known, 1500m.
          max: auto
      pace: {}

---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/status, pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # It shows that Cluster Autoscaler runs, in whichever namespace.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["zzz-jobpack"]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    resourceNames: ["jobpack-cleanup-pods"]
    verbs: [create, patch, delete]
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-rescue
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
---
# Source: jobpack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack
rules:
  - apiGroups: [""]
    resources: [namespaces, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: ["zzz-jobpack"]
    verbs: [get, list, watch, patch]
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "jobpack-controller"}
subjects:
  - {kind: ServiceAccount, name: "jobpack-controller", namespace: "jobpack-system"}
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-rescue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "jobpack-rescue"}
subjects:
  - {kind: ServiceAccount, name: "jobpack", namespace: "jobpack-system"}
---
# Source: jobpack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "jobpack"}
subjects:
  - {kind: ServiceAccount, name: "jobpack", namespace: "jobpack-system"}
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
  namespace: jobpack-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Each is made by a server-side apply, which takes patch and create.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["jobpack-learned", jobpack-cost]
    verbs: [get, update, patch, create]
  # A create cannot be granted for one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [jobpack-controller]
    verbs: [get, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    resourceNames: ["jobpack-cleanup-pods"]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: ["jobpack-cleanup-pods"]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: ["jobpack-cleanup-pods"]
    verbs: [create]
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-rescue
  namespace: jobpack-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [jobpack-controller]
    verbs: [get]
---
# Source: jobpack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack
  namespace: jobpack-system
rules:
  # A Secret that was deleted is made anew by a server-side apply, which takes patch and create.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [jobpack-ca]
    verbs: [get, list, watch, update, patch, create]
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
  namespace: jobpack-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobpack-controller"}
subjects:
  - {kind: ServiceAccount, name: "jobpack-controller", namespace: "jobpack-system"}
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-rescue
  namespace: jobpack-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobpack-rescue"}
subjects:
  - {kind: ServiceAccount, name: "jobpack", namespace: "jobpack-system"}
---
# Source: jobpack/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack
  namespace: jobpack-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "jobpack"}
subjects:
  - {kind: ServiceAccount, name: "jobpack", namespace: "jobpack-system"}

---
# Source: jobpack/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: "jobpack-controller"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/instance: "jobpack"
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: admin, protocol: TCP}

---
# Source: jobpack/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "jobpack"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  selector:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/instance: "jobpack"
    app.kubernetes.io/component: webhook
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: admin, protocol: TCP}

---
# Source: jobpack/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "jobpack-controller"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/instance: "jobpack"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: jobpack
        app.kubernetes.io/name: jobpack
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: jobpack-controller
      priorityClassName: "jobpack"
      enableServiceLinks: false
      # For the last replica to hand everything back. It usually takes under 10 s.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/capacityType
                operator: NotIn
                values:
                - SPOT
              - key: karpenter.sh/capacity-type
                operator: NotIn
                values:
                - spot
              - key: cloud.google.com/gke-spot
                operator: NotIn
                values:
                - "true"
              - key: cloud.google.com/gke-preemptible
                operator: NotIn
                values:
                - "true"
              - key: kubernetes.azure.com/scalesetpriority
                operator: NotIn
                values:
                - spot
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: group
                  operator: In
                  values:
                  - job
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: batch.kubernetes.io/job-name
                  operator: Exists
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: workflows.argoproj.io/workflow
                  operator: Exists
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jobpack
              app.kubernetes.io/instance: "jobpack"
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jobpack
              app.kubernetes.io/instance: "jobpack"
              app.kubernetes.io/component: controller
      containers:
        - name: jobpack
          image: "localhost/jobpack:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --admin-listen=:8080
            - --namespace=jobpack-system
            # An image that a policy on registries already allows.
            - "--placeholder-image=localhost/jobpack:0.1.0"
            - --start-timeout=1m
            - --release-account=jobpack-cleanup-pods
            - --learn-into=jobpack-learned
            - --protect-for=zzz-jobpack
            - --webhook-policies=/etc/jobpack/policies
            - --log-level=info
          ports:
            - {name: admin, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policies, mountPath: /etc/jobpack/policies, readOnly: true}
      volumes:
        - name: policies
          configMap:
            name: "jobpack-policies"
---
# Source: jobpack/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "jobpack"
  labels:
    app.kubernetes.io/component: webhook
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  namespace: "jobpack-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: jobpack
      app.kubernetes.io/instance: "jobpack"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: jobpack
        app.kubernetes.io/name: jobpack
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "jobpack"
      priorityClassName: "jobpack"
      # Their variables would start with JOBPACK_, as jobpack's own settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 25
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/capacityType
                operator: NotIn
                values:
                - SPOT
              - key: karpenter.sh/capacity-type
                operator: NotIn
                values:
                - spot
              - key: cloud.google.com/gke-spot
                operator: NotIn
                values:
                - "true"
              - key: cloud.google.com/gke-preemptible
                operator: NotIn
                values:
                - "true"
              - key: kubernetes.azure.com/scalesetpriority
                operator: NotIn
                values:
                - spot
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: group
                  operator: In
                  values:
                  - job
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: batch.kubernetes.io/job-name
                  operator: Exists
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchExpressions:
                - key: workflows.argoproj.io/workflow
                  operator: Exists
              namespaceSelector: {}
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jobpack
              app.kubernetes.io/instance: "jobpack"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jobpack
              app.kubernetes.io/instance: "jobpack"
              app.kubernetes.io/component: webhook
      containers:
        - name: jobpack
          image: "localhost/jobpack:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=:8443
            - --admin-listen=:8080
            - --namespace=jobpack-system
            - --policies=/etc/jobpack/policies
            - --learned=/etc/jobpack/learned
            - --tls-secret=jobpack-ca
            - --tls-host=jobpack.jobpack-system.svc
            - --tls-lifetime=2160h
            - --ca-lifetime=26280h
            - --registration=zzz-jobpack
            - --shutdown-delay=10s
            - --log-level=info
          ports:
            - {name: webhook, containerPort: 8443, protocol: TCP}
            - {name: admin, containerPort: 8080, protocol: TCP}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 384Mi
            requests:
              cpu: 250m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Shows a policy's error in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          # Whole folders, because the kubelet never updates a subPath.
          volumeMounts:
            - {name: policies, mountPath: /etc/jobpack/policies, readOnly: true}
            - {name: learned, mountPath: /etc/jobpack/learned, readOnly: true}
      volumes:
        - name: policies
          configMap:
            name: "jobpack-policies"
        - name: learned
          configMap: {name: "jobpack-learned", optional: true}

---
# Source: jobpack/templates/registration.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "zzz-jobpack"
  labels:
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/instance: "jobpack"
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: pods.jobpack.dev
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: "jobpack"
        namespace: "jobpack-system"
        path: /mutate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-public","kube-node-lease","jobpack-system"]
        - key: jobpack.dev/enabled
          operator: NotIn
          values: ["false"]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    reinvocationPolicy: IfNeeded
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
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: "jobpack"
        namespace: "jobpack-system"
        path: /mutate
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","kube-public","kube-node-lease","jobpack-system"]
        - key: jobpack.dev/enabled
          operator: NotIn
          values: ["false"]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    reinvocationPolicy: IfNeeded

---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
spec:
  matchConditions:
    - name: by-jobpack
      expression: "has(request.userInfo.username) && request.userInfo.username in [\"system:serviceaccount:jobpack-system:jobpack\",\"system:serviceaccount:jobpack-system:jobpack-controller\",\"system:serviceaccount:jobpack-system:jobpack-cleanup-pods\",\"system:serviceaccount:jobpack-system:jobpack-cleanup-pools\"]"
  # RBAC can only grant all writes to a pod. This narrows them to the ones that pacing, spot,
  # resizing and protection make.
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status, pods/resize]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    - name: isUpdate
      expression: request.operation == 'UPDATE'
    # Untyped, so that fields of any later version are compared too.
    - {name: old, expression: "dyn(request.operation == 'CREATE' ? object : oldObject)"}
    - {name: new, expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"}
    - name: oldGates
      expression: variables.old.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    - name: newGates
      expression: variables.new.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    - {name: oldNotes, expression: "variables.old.metadata.?annotations.orValue({})"}
    - {name: newNotes, expression: "variables.new.metadata.?annotations.orValue({})"}
    - name: addedNotes
      expression: variables.newNotes.filter(key, !(key in variables.oldNotes))
    - name: onlyProtects
      expression: >-
        variables.isUpdate && request.userInfo.username.endsWith('-controller')
        && !variables.old.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet', 'ReplicationController'])
        && 'jobpack.dev/protected-late' in variables.newNotes
        && variables.addedNotes.all(key, key in ['jobpack.dev/protected-late', 'jobpack.dev/own-protection',
          'cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt'])
        && variables.newNotes[?'cluster-autoscaler.kubernetes.io/safe-to-evict'].orValue('') != 'true'
        && variables.oldNotes.all(key, variables.oldNotes[?key] == variables.newNotes[?key])
        && variables.oldGates == variables.newGates && variables.old.status == variables.new.status
    - name: onlyLiftsOrRestores
      expression: >-
        variables.isUpdate && request.userInfo.username.endsWith('-controller')
        && ('jobpack.dev/policies' in variables.oldNotes || 'jobpack.dev/protected-late' in variables.oldNotes)
        && !('jobpack.dev/own-protection' in variables.oldNotes)
        && ('jobpack.dev/lifted-protection' in variables.oldNotes) != ('jobpack.dev/lifted-protection' in variables.newNotes)
        && [variables.oldNotes, variables.newNotes].all(notes, notes.all(key,
          variables.oldNotes[?key] == variables.newNotes[?key] || key == 'jobpack.dev/lifted-protection'
          || key in ['cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt']
            && !(key in variables.oldNotes && key in variables.newNotes)))
        && !(variables.addedNotes.exists(key, key.endsWith('/safe-to-evict') && variables.newNotes[key] == 'true'))
        && variables.oldGates == variables.newGates && variables.old.status == variables.new.status
    # The API server drops all else from a resize.
    - {name: isResize, expression: "request.?subResource.orValue('') == 'resize'"}
    - {name: oldContainers, expression: "variables.old.spec.containers + variables.old.spec.?initContainers.orValue([])"}
    - {name: newContainers, expression: "variables.new.spec.containers + variables.new.spec.?initContainers.orValue([])"}
    # Words such as app:cpu=100m, each as its two halves.
    - name: allowances
      expression: variables.oldNotes[?'jobpack.dev/resizable'].orValue('').split(' ').map(word, word.split('='))
    # Of a gated pod's affinity, the API server lets only that for nodes change.
    - name: mayLeaveSpot
      expression: >-
        'jobpack.dev/spot' in variables.oldNotes && 'jobpack.dev/off-spot' in variables.newNotes
        && variables.old.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
          == variables.new.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
  validations:
    - message: jobpack may create and delete only placeholder pods, which never run
      expression: "variables.isUpdate || 'jobpack.dev/placeholder' in variables.oldGates"
    - message: jobpack may write only to a pod that has its gate, or take back its nomination, or protect a job
      expression: >-
        variables.onlyProtects || variables.onlyLiftsOrRestores || variables.isResize
        || variables.oldGates.exists(name, name in ['jobpack.dev/pace', 'jobpack.dev/placeholder'])
        || ('jobpack.dev/pace' in variables.oldNotes || 'jobpack.dev/spot' in variables.oldNotes)
        && !has(variables.old.spec.nodeName)
        && has(variables.old.status.nominatedNodeName) && !has(variables.new.status.nominatedNodeName)
        && variables.old.status.?conditions == variables.new.status.?conditions
    - message: jobpack may remove only the gate jobpack.dev/pace
      expression: variables.oldGates.all(name, name == 'jobpack.dev/pace' || name in variables.newGates)
    - message: jobpack may change nothing in a pod's spec but its gate, and the preference for spot that it added
      expression: >-
        !variables.isUpdate || variables.isResize || [variables.old.spec, variables.new.spec].all(spec, spec.all(key,
          key == 'schedulingGates' || key == 'affinity' && variables.mayLeaveSpot
          || variables.old.spec[?key] == variables.new.spec[?key]))
    - message: jobpack may resize a pod only as its annotation jobpack.dev/resizable allows
      expression: >-
        !variables.isResize || variables.oldContainers.all(old, variables.newContainers.all(new,
          old.name != new.name || old.?resizePolicy == new.?resizePolicy && ['requests', 'limits'].all(side,
            ['cpu', 'memory'].all(name,
              old.?resources[?side][?name] == new.?resources[?side][?name]
              || old.?resources[?side][?name].hasValue() && new.?resources[?side][?name].hasValue()
              && variables.allowances.exists(it,
                (side == 'requests' || variables.old.status.?qosClass.orValue('') == 'Guaranteed' && !has(variables.old.spec.nodeName))
                  && it[0] == old.name + ':' + name
                  && quantity(new.resources[side][name]).compareTo(quantity(it[1])) == 0
                || name == 'memory' && it[0] == old.name + ':limit'
                  && quantity(new.resources[side][name]).isGreaterThan(quantity(old.resources[side][name]))
                  && !quantity(new.resources[side][name]).isGreaterThan(quantity(it[1])))))))
        && variables.old.spec.?resources == variables.new.spec.?resources
    - message: jobpack may change nothing in a pod's metadata but its own annotations
      expression: >-
        !variables.isUpdate || ['labels', 'ownerReferences', 'finalizers'].all(key,
          variables.old.metadata[?key] == variables.new.metadata[?key])
        && (variables.onlyProtects || variables.onlyLiftsOrRestores
          || [variables.oldNotes, variables.newNotes].all(notes, notes.all(key,
            key.startsWith('jobpack.dev/') && !(key in ['jobpack.dev/resizable', 'jobpack.dev/own-protection'])
            || variables.oldNotes[?key] == variables.newNotes[?key])))
    - message: jobpack may change nothing in a pod's status but its nomination and PodScheduled
      expression: >-
        !variables.isUpdate || variables.isResize || [variables.old.status, variables.new.status].all(status, status.all(key,
          key in ['nominatedNodeName', 'conditions'] || variables.old.status[?key] == variables.new.status[?key]))
        && variables.old.status.?conditions.orValue([]).filter(c, c.type != 'PodScheduled')
          == variables.new.status.?conditions.orValue([]).filter(c, c.type != 'PodScheduled')
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-cleanup
spec:
  matchConditions:
    - name: by-jobpack
      expression: "has(request.userInfo.username) && request.userInfo.username in [\"system:serviceaccount:jobpack-system:jobpack-controller\",\"system:serviceaccount:jobpack-system:jobpack-cleanup-pods\",\"system:serviceaccount:jobpack-system:jobpack-cleanup-pools\"]"
  # The API server lets the controller grant only rights that it has. This lets it grant them only to its
  # own cleanup accounts, which are confined as it is.
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE, UPDATE]}
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [clusterroles, clusterrolebindings, roles, rolebindings]
        operations: [CREATE, UPDATE]
  variables:
    - {name: new, expression: dyn(object)}
    - {name: before, expression: "request.operation == 'CREATE' ? dyn({}) : dyn(oldObject).metadata"}
    - {name: own, expression: "{'app.kubernetes.io/name': 'jobpack', 'app.kubernetes.io/component': 'cleanup'}"}
  validations:
    - message: jobpack may bind a role only to the cleanup account of the same name
      expression: >-
        !has(variables.new.roleRef) || variables.new.roleRef.name == variables.new.metadata.name
        && variables.new.?subjects.orValue([]).all(subject, subject.kind == 'ServiceAccount'
          && subject.name == variables.new.metadata.name
          && subject.namespace == request.userInfo.username.split(':')[2])
    # A label can aggregate a role into another, an annotation can give an account a cloud's role, and a
    # finalizer can hang a removal.
    - message: jobpack may add only its own labels to a cleanup account and its roles
      expression: >-
        variables.new.metadata.?labels.orValue({}).all(key, key in variables.own
          && variables.new.metadata.labels[key] == variables.own[key]
          || variables.new.metadata.labels[?key] == variables.before[?'labels'][?key])
        && ['annotations', 'finalizers'].all(key, variables.new.metadata[?key] == variables.before[?key])
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-controller
spec:
  policyName: "jobpack-controller"
  validationActions: [Deny]
---
# Source: jobpack/templates/pacing-rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/instance: jobpack
    app.kubernetes.io/name: jobpack
    app.kubernetes.io/version: 0.1.0
  name: jobpack-cleanup
spec:
  policyName: "jobpack-cleanup"
  validationActions: [Deny]
