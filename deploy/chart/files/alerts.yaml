# jobpack fails open, so none of these stops a pod, and none is worth waking anyone.
groups:
  - name: jobpack
    rules:
      - alert: JobpackUnavailable
        expr: absent(jobpack_ready == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No jobpack replica is ready, so new pods are not packed, protected or sized.
          runbook: >-
            Describe jobpack's pods and read their logs. One that crashes names its bad policy, and
            one that is unready says why at /readyz. If all are ready, mend the scrape.

      - alert: JobpackFailingOpen
        # The API server makes this series at the first failure, which increase() alone would miss.
        expr: >-
          sum(
            increase(apiserver_admission_webhook_fail_open_count{name="pods.jobpack.dev"}[15m]) > 0
            or
            apiserver_admission_webhook_fail_open_count{name="pods.jobpack.dev"}
              unless last_over_time(apiserver_admission_webhook_fail_open_count{name="pods.jobpack.dev"}[1h] offset 15m)
          ) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The API server could not call jobpack, and let pods through unpatched.
          runbook: >-
            Search the API server's log for "failing open". A timeout points to a firewall or a
            NetworkPolicy between the control plane and the webhook's port, x509 to the caBundle,
            and "no endpoints" to jobpack's pods.

      - alert: JobpackReviewsFailing
        expr: sum by (reason) (increase(jobpack_reviews_total{outcome="failed"}[15m])) > 0
        for: 2m
        labels: {severity: info}
        annotations:
          summary: "jobpack could not answer some reviews ({{ $labels.reason }}), and allowed them unpatched."
          runbook: >-
            Search jobpack's log for "Allowed unpatched". For too_slow, overloaded or
            malformed_review, look for a client that is not the API server. A panic is a bug in
            jobpack; report it with the logged location.

      - alert: JobpackLoadFailing
        expr: min by (source) (jobpack_last_load_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "jobpack cannot load its {{ $labels.source }}, and goes on with what it had."
          runbook: >-
            The log's last error gives the file, the line and the cure. Mend or revert the edit
            soon: a replica cannot start on bad policies or a bad certificate, and starts without
            sizing on a bad table.

      - alert: JobpackReplicasDisagree
        expr: min by (namespace) (jobpack_config_hash) != max by (namespace) (jobpack_config_hash)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: jobpack's replicas use different policies or tables, so like pods get unlike patches.
          runbook: >-
            Find the odd replica by jobpack_config_hash. If it logs no failed reload, its kubelet
            has not updated the volume; delete the pod. Also look for a rollout that is stuck.

      - alert: JobpackCertificateExpiring
        expr: min(jobpack_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: jobpack's certificate expires within a week, and pods then go unpatched.
          runbook: >-
            If it is self-managed, search jobpack's log for "Cannot keep the certificate". With
            cert-manager, describe the Certificate. If it is mounted, renew the Secret.

      - alert: JobpackCannotReachApiServer
        expr: sum by (source) (increase(jobpack_api_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "jobpack keeps failing to read or write {{ $labels.source }}, and acts on old facts."
          runbook: >-
            jobpack's log has the API server's answer. For "forbidden", restore the chart's RBAC;
            otherwise check egress to the API server. Do not restart the pods, since new ones stay
            unready until they have read the cluster.

      - alert: JobpackSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(jobpack_review_duration_seconds_bucket[10m]))) > 0.05
        for: 15m
        labels: {severity: info}
        annotations:
          summary: One review in a hundred takes over 50 ms, which delays the creation of pods.
          runbook: >-
            Remove any CPU limit from jobpack's pods, and raise their CPU request if their nodes
            are busy.

      - alert: JobpackUsageTableStale
        expr: time() - max(jobpack_usage_updated_timestamp_seconds) > 30 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The usage table is over 30 days old, so requests may have drifted from real use.
          runbook: Check whatever writes the table, such as the log of the chart's CronJob, or run jobpack usage build.

      - alert: JobpackUsageRowsLacking
        expr: >-
          sum(increase(jobpack_usage_lookups_total{outcome="miss"}[6h]))
            / sum(increase(jobpack_usage_lookups_total[6h])) > 0.5
          and max(jobpack_usage_rows) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Most pods have no row in the usage table, so packing trusts what they ask for.
          runbook: >-
            Run jobpack preview on a few of them, which prints the workload names that it looks
            up. Add rows for those, or give the pods the label jobpack.dev/workload.
