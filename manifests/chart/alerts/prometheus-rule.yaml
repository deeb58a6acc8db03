# Each install has a namespace of its own, and alerts only for that. Helm or kustomize fills it in.
# When the server fails, nothing is deleted, and Leases are still created. Only the brake has a deadline.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  groups:
    - name: kubectl-lease
      rules:
        - alert: KubectlLeaseBrakeEngaged
          expr: max by (namespace) (kubectl_lease_brake_engaged{namespace="$(INSTALL_NAMESPACE)"}) > 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: Many heartbeats fell silent together, and what they keep alive goes when the hold ends.
            description: Fix the clients' route to the API server. "kubectl lease reaper status -A" shows the time left, and "kubectl lease reaper pause" gives you more.
        - alert: KubectlLeaseReaperImpaired
          expr: max by (namespace) (kubectl_lease_reaper_problems{namespace="$(INSTALL_NAMESPACE)"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The reaper cannot list or delete what it must.
            description: '"kubectl lease doctor" names the missing right or namespace.'
        - alert: KubectlLeaseReapsRefused
          expr: max by (namespace) (kubectl_lease_pods_refused{namespace="$(INSTALL_NAMESPACE)"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The API server refuses to remove a pod, a Lease or a Namespace.
            description: '"kubectl lease reaper status -A" gives the reason, such as a disruption budget.'
        # In these three, Prometheus has renamed the subject's own label `namespace` to `exported_namespace`.
        - alert: KubectlLeaseExpiringSoon
          expr: max by (namespace, exported_namespace, kind, name) (kubectl_lease_expiry_timestamp_seconds{namespace="$(INSTALL_NAMESPACE)"} - time() < kubectl_lease_ttl_seconds{namespace="$(INSTALL_NAMESPACE)"} / 5)
          labels:
            severity: info
          annotations:
            summary: '{{ $labels.kind }} {{ $labels.name }} goes soon, unless it is renewed.'
            description: '"kubectl lease reaper status -n {{ $labels.exported_namespace }}" says when. "kubectl lease renew" gives it more time, and "kubectl lease keep" saves it.'
        - alert: KubectlLeaseNamespaceStuck
          expr: max by (namespace, exported_namespace, cause, name) (kubectl_lease_namespace_stuck{namespace="$(INSTALL_NAMESPACE)", cause=~"api|webhook|finalizer|content|unknown"})
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'Namespace {{ $labels.exported_namespace }} is stuck terminating: {{ $labels.cause }} {{ $labels.name }}'
            description: '"kubectl lease doctor" gives the remedy. An API that is unavailable holds up every Namespace.'
        - alert: KubectlLeaseNamespaceWillNeverGo
          expr: max by (namespace, exported_namespace, cause) (kubectl_lease_namespace_stuck{namespace="$(INSTALL_NAMESPACE)", cause!~"api|webhook|finalizer|content|unknown"})
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: 'Namespace {{ $labels.exported_namespace }} was armed, and will never go: {{ $labels.cause }}'
            description: '"kubectl lease doctor" says how to arm it again, or to keep it.'
        - alert: KubectlLeaseReapingPaused
          expr: max by (namespace) (kubectl_lease_reaping_paused{namespace="$(INSTALL_NAMESPACE)"}) > 0
          for: 24h
          labels:
            severity: info
          annotations:
            summary: Reaping has been paused for a day.
            description: '"kubectl lease reaper status -A" says by whom, and until when.'
        - alert: KubectlLeaseDryRun
          expr: max by (namespace) (kubectl_lease_dry_run{namespace="$(INSTALL_NAMESPACE)"}) == 1
          for: 24h
          labels:
            severity: info
          annotations:
            summary: A server has run with --dry-run for a day.
            description: It deletes nothing until that flag is removed.
        - alert: KubectlLeaseNoLeader
          expr: max by (namespace) (kubectl_lease_leader{namespace="$(INSTALL_NAMESPACE)"}) == 0 or absent(kubectl_lease_leader{namespace="$(INSTALL_NAMESPACE)"})
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica is reaping.
            description: What is abandoned stays until one is. Run "kubectl lease doctor".
        - alert: KubectlLeaseReapingHeld
          expr: sum by (namespace) (increase(kubectl_lease_reaping_holds_total{namespace="$(INSTALL_NAMESPACE)"}[5m])) > 0 or max by (namespace) (kubectl_lease_reaping_held{namespace="$(INSTALL_NAMESPACE)"}) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Reaping keeps being put off.
            description: The leader's writes fail or take over a second. Check the API server, etcd and the leader's CPU.
        - alert: KubectlLeaseReapsFailing
          expr: sum by (namespace) (increase(kubectl_lease_reap_failures_total{namespace="$(INSTALL_NAMESPACE)",cause="error"}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The reaper cannot remove a pod, a Lease or a Namespace.
            description: The leader's log names it, and the error.
        - alert: KubectlLeaseReapsLate
          expr: histogram_quantile(0.9, sum by (namespace, le) (rate(kubectl_lease_reap_lag_seconds_bucket{namespace="$(INSTALL_NAMESPACE)"}[10m]))) > 10
          for: 15m
          labels:
            severity: info
          annotations:
            summary: Deletions come more than 10 s after their deadline.
            description: A disruption budget or --max-reaps-per-second may be holding them back.
        - alert: KubectlLeaseWatchesFailing
          expr: sum by (namespace, resource) (increase(kubectl_lease_watch_failures_total{namespace="$(INSTALL_NAMESPACE)"}[5m])) > 5
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The server cannot watch {{ $labels.resource }}.
            description: Check its RBAC, and any proxy between it and the API server.
        - alert: KubectlLeaseAdmissionsFailing
          expr: sum by (namespace) (increase(kubectl_lease_admissions_total{namespace="$(INSTALL_NAMESPACE)",outcome="error"}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Leases are admitted unstamped.
            description: The webhook cannot read pods or namespaces in time. Its log has the error.
        - alert: KubectlLeaseCertificateExpiring
          expr: (kubectl_lease_certificate_expiry_timestamp_seconds{namespace="$(INSTALL_NAMESPACE)"} > 0) - time() < 7 * 86400
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: The webhook's certificate expires within a week.
            description: It should have been renewed by now. Check the server's log, or whatever issues --tls-cert.
